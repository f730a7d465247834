package schedule

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/lock/lock"
)

// ErrMissed is reported by [Job.Run] for ticks that this server got to too late.
// Another server may have run them: [lock.Locker.Runs] tells.
var ErrMissed = errors.New("missed")

const (
	// A tick is given up when it is older than maxDelay, or maxBehind later ones
	// are due. That is well inside the 32 ticks that a job's record remembers.
	maxDelay  = time.Hour
	maxBehind = 16

	// Timers don't follow the wall clock when it is stepped or the machine
	// sleeps, so it is read again this often.
	maxSleep = 10 * time.Second
)

// Run tries each tick from now on, until ctx ends. That also cancels the context
// of any running Func, and Run returns nil once they have all returned. It returns
// an error if the job is invalid, or at the first tick after locker is closed.
//
// Nothing else stops it. An error or panic from Func, a failure of the store and
// [ErrMissed] go to onError, which must not be nil and gets one call at a time.
//
// Ticks that are held up, because the store failed, the machine slept or its clock
// was stepped, are made up in order: the last 16 at most, and up to an hour late.
func (j Job) Run(ctx context.Context, locker *lock.Locker, onError func(error)) error {
	return j.run(ctx, locker, onError, func() time.Time { return time.Now().Round(0) })
}

func (j Job) run(ctx context.Context, locker *lock.Locker, onError func(error), wall func() time.Time) error {
	if err := j.check(locker); err != nil {
		return err
	}
	if onError == nil {
		return j.invalid("onError is nil, so failures would go unseen")
	}
	r := &runner{job: j, locker: locker, onError: onError, wall: wall, now: wall(), read: time.Now()}
	r.next = j.Schedule.Next(r.now)
	defer r.running.Wait()
	return r.loop(ctx)
}

// A runner claims ticks one at a time and in order. Only the runs are concurrent.
type runner struct {
	job     Job
	locker  *lock.Locker
	running sync.WaitGroup

	reporting sync.Mutex
	onError   func(error)

	wall func() time.Time
	now  time.Time   // the last reading of wall
	read time.Time   // when that was, on the monotonic clock
	due  []time.Time // ticks that have come and are not yet settled
	next time.Time   // the first tick after those

	turnsEnd time.Time // see giveWay; zero unless ticks are overdue
}

func (r *runner) loop(ctx context.Context) error {
	for failures := 0; ctx.Err() == nil; {
		r.readClock()
		if len(r.due) == 0 {
			failures, r.turnsEnd = 0, time.Time{}
			sleep(ctx, min(r.next.Sub(r.now), maxSleep), nil)
			continue
		}
		ended, err := r.start(ctx, r.due[0])
		switch {
		case errors.Is(err, lock.ErrClosed):
			return err
		case ctx.Err() != nil:
			return nil
		case curable(err):
			if failures == 0 {
				r.report(fmt.Errorf("%w (will try again)", err))
			}
			sleep(ctx, backoff(failures), nil)
			failures++
			continue
		case err != nil:
			r.report(err)
		}
		r.due, failures = r.due[1:], 0
		r.giveWay(ctx, ended)
	}
	return nil
}

// giveWay has overdue ticks take turns, or they would be skipped for overlapping
// each other. That ends when a punctual tick comes, so that no lag is for good.
func (r *runner) giveWay(ctx context.Context, ended <-chan struct{}) {
	if r.readClock(); len(r.due) == 0 {
		return
	}
	if r.turnsEnd.IsZero() {
		r.turnsEnd = time.Now().Add(r.next.Sub(r.now))
	}
	sleep(ctx, time.Until(r.turnsEnd), ended)
}

// start returns as soon as Func is running for tick, or is known not to be.
func (r *runner) start(ctx context.Context, tick time.Time) (ended <-chan struct{}, err error) {
	verdict, done := make(chan error, 1), make(chan struct{})
	r.running.Go(func() {
		defer close(done)
		ran, err := r.job.once(ctx, r.locker, tick, func() { verdict <- nil })
		if !ran {
			verdict <- err
		} else if err != nil {
			r.report(err)
		}
	})
	return done, <-verdict
}

// readClock adds to due the ticks that have come, and gives up those it must.
func (r *runner) readClock() {
	schedule, before, elapsed := r.job.Schedule, r.now, time.Since(r.read)
	r.now, r.read = r.wall(), time.Now()
	if r.now.Before(before) {
		// The clock was ahead, maybe by years. Follow it back: Once refuses repeats.
		r.next = schedule.Next(r.now.Add(-elapsed))
		r.due = slices.DeleteFunc(r.due, func(tick time.Time) bool { return !tick.Before(r.next) })
	}

	first, horizon := r.next, r.now.Add(-maxDelay)
	if len(r.due) > 0 {
		first = r.due[0]
	}
	if r.next.Before(horizon) {
		r.next = schedule.Next(horizon)
	}
	for ; !r.next.After(r.now); r.next = schedule.Next(r.next) {
		r.due = append(r.due[max(0, len(r.due)+1-maxBehind):], r.next)
	}
	r.due = slices.DeleteFunc(r.due, horizon.After)

	resume := r.next
	if len(r.due) > 0 {
		resume = r.due[0]
	}
	if resume.After(first) {
		r.report(r.job.errorAt(first, fmt.Errorf("%w by %v on this server, which goes on from %s",
			ErrMissed, r.now.Sub(first).Round(time.Millisecond), resume.Format(time.RFC3339Nano))))
	}
}

func (r *runner) report(err error) {
	r.reporting.Lock()
	defer r.reporting.Unlock()
	r.onError(err)
}
