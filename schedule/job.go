package schedule

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/lock/lock"
)

// Job is work to be done once for each tick, by whichever server is first.
type Job struct {
	// Name identifies the job in the store, as in [lock.Locker.Runs].
	Name string

	// Schedule must be the same on every server.
	Schedule Schedule

	// Func does the work for a tick. Its context is cancelled if the run's lock
	// is lost. A panic is recovered and becomes the run's error.
	Func func(ctx context.Context, tick time.Time) error

	// Options are passed to [lock.Locker.Once], such as [lock.AllowOverlap].
	Options []lock.OnceOption
}

const (
	// maxOffset is under the 15 minutes by which the closest time zones differ.
	maxOffset = 10 * time.Minute

	// firePatience is how long Fire goes on trying a store that fails.
	firePatience = 30 * time.Second
)

// Fire runs the job for the tick nearest to now, unless a server has taken that
// tick. It is for another scheduler to call, on the same schedule. ran says whether
// Func was called here. A store that fails is tried for 30 seconds.
//
// A call more than 10 minutes from any tick is [lock.ErrInvalid]: the other
// scheduler most likely has another time zone.
func (j Job) Fire(ctx context.Context, locker *lock.Locker) (ran bool, err error) {
	if err := j.check(locker); err != nil {
		return false, err
	}
	now := time.Now()
	tick := j.Schedule.Nearest(now)
	if off := now.Sub(tick).Abs(); off > maxOffset {
		return false, j.errorAt(tick, fmt.Errorf("%w: fired %v away from this, the nearest tick; give the scheduler the job's schedule and time zone",
			lock.ErrInvalid, off.Round(time.Second)))
	}
	for failures := 0; ; failures++ {
		ran, err = j.once(ctx, locker, tick, func() {})
		if ran || !curable(err) || time.Since(now) >= firePatience {
			return ran, err
		}
		if !sleep(ctx, backoff(failures), nil) {
			return false, errors.Join(err, ctx.Err())
		}
	}
}

func (j Job) check(locker *lock.Locker) error {
	var fault string
	switch {
	case len(j.Name) == 0 || len(j.Name) > lock.MaxNameLen:
		fault = fmt.Sprintf("Name has 1 to %d bytes, not %d", lock.MaxNameLen, len(j.Name))
	case j.Schedule == nil:
		fault = "Schedule is nil"
	case j.Func == nil:
		fault = "Func is nil"
	case locker == nil:
		fault = "the Locker is nil"
	default:
		return nil
	}
	return j.invalid(fault)
}

func (j Job) invalid(fault string) error {
	return fmt.Errorf("schedule: job %.100q: %w: %s", j.Name, lock.ErrInvalid, fault)
}

func (j Job) errorAt(tick time.Time, err error) error {
	return fmt.Errorf("schedule: job %.100q, tick %s: %w", j.Name, tick.Format(time.RFC3339Nano), err)
}

// once makes one attempt at tick, and calls won just before Func.
func (j Job) once(ctx context.Context, locker *lock.Locker, tick time.Time, won func()) (ran bool, err error) {
	var stack []byte // for the caller, but too long for the job's record
	ran, err = locker.Once(ctx, j.Name, tick, func(ctx context.Context) (err error) {
		defer func() {
			if p := recover(); p != nil {
				err, stack = fmt.Errorf("panic: %v", p), debug.Stack()
			}
		}()
		won()
		return j.Func(ctx, tick)
	}, j.Options...)
	if stack != nil {
		err = fmt.Errorf("%w\n\n%s", err, stack)
	}
	if err != nil {
		err = j.errorAt(tick, err)
	}
	return ran, err
}

// curable reports whether a tick that failed to start with err may yet start.
func curable(err error) bool {
	return err != nil && !errors.Is(err, lock.ErrInvalid) && !errors.Is(err, lock.ErrClosed) && !errors.Is(err, errors.ErrUnsupported)
}

func backoff(failures int) time.Duration { return 100 * time.Millisecond << min(failures, 5) }

// sleep waits for d, or until wake is closed, and reports whether ctx has lasted.
func sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) bool {
	select {
	case <-time.After(d):
	case <-wake:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
