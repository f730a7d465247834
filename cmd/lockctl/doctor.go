package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/lock/lock"
	"github.com/lock/lock/driver"
	"github.com/lock/lock/internal/storeurl"
)

func (a *app) doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Check that the store works and is safe for locks",
		Long: `Connect, take and release a lock, and list each setting that endangers locks, with its fix.
Exit 69 if the store is unreachable or unsafe, and 0 if there are only warnings.`,
		Example:           "  lockctl doctor --url redis://redis.internal",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			store, err := a.store()
			if err != nil {
				return err
			}
			return storeError(new(report).examine(cmd.Context(), store))
		},
	}
}

// A report prints findings as they are made.
type report struct{ warnings int }

func (r *report) line(label, format string, args ...any) {
	fmt.Printf("%-11s %s\n", label+":", clean(fmt.Sprintf(format, args...)))
}

func (r *report) warn(problem, fix string) {
	r.warnings++
	r.line("warning", "%s", problem)
	r.line("  fix", "%s", fix)
}

func (r *report) examine(ctx context.Context, store storeurl.Store) error {
	if err := r.settings(ctx, store); err != nil {
		return err
	}
	err := withLocker(ctx, store, func(locker *lock.Locker) error {
		mutex := locker.Mutex("lockctl-doctor-"+rand.Text(), 30*time.Second)
		ran, err := mutex.TryDo(ctx, func(context.Context) error { return nil })
		if err == nil && !ran {
			err = errors.New("the store says that a lock with a random name is held")
		}
		return err
	})
	if err != nil {
		return err
	}
	r.line("lock", "taken and released")
	if r.warnings == 0 {
		r.line("settings", "none endangers locks")
	}
	return nil
}

func (r *report) settings(ctx context.Context, store storeurl.Store) error {
	ctx, cancel := context.WithTimeout(ctx, driver.Timeout)
	defer cancel()
	switch store := store.(type) {
	case *storeurl.Redis:
		return r.redis(ctx, store)
	case *storeurl.Etcd:
		return r.etcd(ctx, store)
	case *storeurl.Postgres:
		return r.postgres(ctx, store)
	}
	return nil
}

// server prints the store's version, and the median time of some pings.
func (r *report) server(version string, ping func() error) error {
	r.line("store", "%s", version)
	var times [5]time.Duration
	for i := range times {
		began := time.Now()
		if err := ping(); err != nil {
			return fmt.Errorf("ping: %w", err)
		}
		times[i] = time.Since(began)
	}
	slices.Sort(times[:])
	r.line("round trip", "%v", times[len(times)/2].Round(time.Microsecond))
	return nil
}
