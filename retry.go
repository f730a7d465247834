package lock

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lock/lock/driver"
	"github.com/lock/lock/internal/sleep"
)

const (
	// patience is how long a call goes on trying a store that keeps failing.
	patience = driver.Timeout + time.Second

	// grace is how long tidying up may go on for a caller who has left.
	grace = time.Second
)

// retryPauses covers a broken connection or a lost reply, not an outage.
var retryPauses = [...]time.Duration{0, 20 * time.Millisecond, 200 * time.Millisecond}

// final reports whether trying again at once is pointless.
func final(err error) bool {
	for _, kind := range [...]error{ErrNotHeld, ErrInvalid, ErrUnsafe, ErrClosed, errors.ErrUnsupported, errDroppedAtOnce} {
		if errors.Is(err, kind) {
			return true
		}
	}
	return driver.IsRefused(err)
}

// retry calls try until it succeeds, a few times at most. The first try gets ctx
// as it is, which keeps timers off the usual path.
func retry(ctx context.Context, try func(context.Context) error) error {
	return retrySince(ctx, time.Now(), try)
}

// retrySince is for callers that have just read the clock, which is not free.
func retrySince(ctx context.Context, began time.Time, try func(context.Context) error) error {
	err := try(ctx)
	if err == nil {
		return nil
	}
	limit, cancel := context.WithDeadline(ctx, began.Add(patience))
	defer cancel()
	for _, pause := range retryPauses {
		if final(err) || !sleep.For(limit, pause) {
			break
		}
		next := try(limit)
		if next == nil {
			return nil
		}
		if limit.Err() == nil { // else the earlier error says more
			err = next
		}
	}
	return withContextError(ctx, err)
}

// insist is retry for tidying up: if ctx ends, it goes on until grace has passed.
func insist(ctx context.Context, try func(context.Context) error) error {
	began := time.Now()
	if ctx.Err() == nil {
		if err := retrySince(ctx, began, try); err == nil || ctx.Err() == nil || time.Since(began) >= grace {
			return err
		}
	}
	detached, cancel := context.WithDeadline(context.WithoutCancel(ctx), began.Add(grace))
	defer cancel()
	return withContextError(ctx, retry(detached, try))
}

// withContextError makes a non-nil err match the error of ctx, if that has ended.
func withContextError(ctx context.Context, err error) error {
	if err == nil || ctx.Err() == nil || errors.Is(err, ctx.Err()) {
		return err
	}
	return fmt.Errorf("%w: %w", ctx.Err(), err)
}
