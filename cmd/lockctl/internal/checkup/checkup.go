// Package checkup finds the settings of a store that endanger locks.
package checkup

import (
	"context"
	"slices"

	"github.com/lock/lock/internal/storeurl"
)

// A Report is what was found. Its text may come from the server.
type Report struct {
	Version string
	Risks   []Risk
}

// A Risk is a setting that endangers locks, and what to do about it.
type Risk struct{ What, Fix string }

// Examine reads the store's settings, and changes none. What it can't read is a risk too.
func Examine(ctx context.Context, store storeurl.Store) Report {
	var (
		r   Report
		err error
	)
	switch s := store.(type) {
	case *storeurl.Redis:
		err = r.redis(ctx, s)
	case *storeurl.Etcd:
		err = r.etcd(ctx, s)
	case *storeurl.Postgres:
		err = r.postgres(ctx, s)
	}
	if err != nil {
		r.warnIf(true, "not all settings could be read: "+err.Error(), "run doctor as a user who may read them")
	}
	return r
}

func (r *Report) warnIf(found bool, what, fix string) {
	if risk := (Risk{what, fix}); found && !slices.Contains(r.Risks, risk) {
		r.Risks = append(r.Risks, risk)
	}
}
