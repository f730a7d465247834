// Package sleep is time.Sleep that a context can cut short.
package sleep

import (
	"context"
	"time"
)

// For reports whether ctx lasted for d.
func For(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
