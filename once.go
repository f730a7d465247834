package lock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lock/lock/driver"
)

// OnceOption changes how [Locker.Once] runs a job.
type OnceOption func(*attempt)

// AllowOverlap lets a tick run while an earlier run of the job is still going.
func AllowOverlap() OnceOption { return func(a *attempt) { a.overlap = true } }

// RunTTL sets the TTL of the lock that a run holds and renews, which is how long
// a dead server's run blocks later ticks. The default is 30 seconds.
func RunTTL(ttl time.Duration) OnceOption { return func(a *attempt) { a.ttl = ttl } }

// Once runs fn unless this tick of the job has been taken, by any server. ran says
// whether fn was called here. A store that can't be reached is an error, never a
// quiet skip.
//
// tick is the instant that the run was scheduled for, which every server must agree
// on: time.Now() would defeat it. Package schedule works it out from a cron
// expression. A tick older than all of the last 32 is refused with [ErrInvalid],
// because whether it ran is no longer known.
//
// A tick runs at most once: it is not repeated if fn fails or its server dies. A
// tick that comes while an earlier run is still going is skipped, and recorded so,
// unless [AllowOverlap] is given. fn runs under a renewed lock, as in [Handle.Do].
func (l *Locker) Once(ctx context.Context, job string, tick time.Time, fn func(context.Context) error, opts ...OnceOption) (ran bool, err error) {
	a := &attempt{locker: l, job: job, tick: tick, ttl: 30 * time.Second, id: newID("")}
	for _, opt := range opts {
		opt(a)
	}
	began := time.Now()
	ran, err = true, errPanicked // unless run returns
	defer func() {
		event := Event{Kind: EventTickSkipped, Name: job, Tick: tick, Start: began, Err: err}
		if ran {
			event.Kind = EventTickRan
		}
		l.emit(ctx, event)
	}()
	return a.run(ctx, fn)
}

var errPanicked = errors.New("the job panicked")

// An attempt is one server's try at one tick. It takes a private lock, named by
// its id, and then adds the tick to the job's record with that id. So a run is
// alive exactly while its lock is held, and no attempt ever blocks another.
type attempt struct {
	locker  *Locker
	job     string
	tick    time.Time
	id      string
	ttl     time.Duration
	overlap bool
}

func (a *attempt) run(ctx context.Context, fn func(context.Context) error) (ran bool, err error) {
	l := a.locker
	if err := cmp.Or(a.check(fn), l.check(ctx, a.job)); err != nil {
		return false, a.fail(err)
	}
	// All servers but one stop here, having written nothing.
	var taken bool
	err = l.update(ctx, retry, a.job, func(_ context.Context, r *record) (write bool, err error) {
		taken, err = r.has(a.tick.UnixNano())
		return false, err
	})
	if taken || err != nil {
		return false, a.fail(err)
	}

	h := &Handle{locker: l, name: a.job, key: driver.Key{Name: a.id, Run: true}, ttl: a.ttl}
	ls, err := h.try(ctx, renewed)
	if ls == nil {
		return false, a.fail(cmp.Or(err, ErrBusy))
	}
	_, err = h.run(ctx, ls, func(ctx context.Context) error {
		if won, err := a.claim(ctx); !won || err != nil {
			ls.hurried.Store(err != nil)
			return a.fail(err)
		}
		ran = true
		return a.call(ctx, ls, fn)
	})
	return ran, err
}

func (a *attempt) check(fn func(context.Context) error) error {
	if fn == nil {
		return errNoFunc
	}
	if !time.Unix(0, a.tick.UnixNano()).Equal(a.tick) {
		return fmt.Errorf("%w: a tick is the scheduled time, in the years 1678 to 2261, not %v", ErrInvalid, a.tick)
	}
	return checkTTL(a.ttl)
}

func (a *attempt) fail(err error) error { return opError("run job", a.job, err) }

// claim adds the tick to the record, and reports whether it is this attempt's to run.
func (a *attempt) claim(ctx context.Context) (won bool, err error) {
	err = a.locker.update(ctx, retry, a.job, func(ctx context.Context, r *record) (write bool, err error) {
		// Our own entry means a lost reply. Write it again, to have it confirmed.
		if won = r.find(a.id) != nil; won {
			return true, nil
		}
		if taken, err := r.has(a.tick.UnixNano()); taken || err != nil {
			return false, err
		}
		alive, err := a.locker.markDead(ctx, r)
		if err != nil {
			return false, err
		}
		e := entry{Tick: a.tick.UnixNano(), Start: time.Now().UnixNano(), Outcome: Skipped}
		e.Host, e.PID = parseLabel(driver.Label())
		if won = alive == 0 || a.overlap; won {
			e.Outcome, e.ID = Running, a.id
		} else {
			e.End = e.Start
		}
		r.add(e)
		return true, nil
	})
	return won, err
}

// call runs fn and records how it ended, while the lock is still held.
func (a *attempt) call(ctx context.Context, ls *lease, fn func(context.Context) error) (err error) {
	outcome, message := Failed, "the goroutine exited"
	defer func() {
		panicked := recover()
		if panicked != nil {
			message = fmt.Sprint("panic: ", panicked)
		} else if lost := ls.interruption(); lost != nil {
			outcome, message = Interrupted, lost.Error()
		}
		if endErr := a.recordEnd(ctx, outcome, message); endErr != nil {
			ls.hurried.Store(true)
			err = errors.Join(err, opError("record the end of job", a.job, endErr))
		}
		if panicked != nil {
			panic(panicked)
		}
	}()
	if err = fn(ctx); err != nil {
		message = err.Error()
	} else {
		outcome, message = Succeeded, ""
	}
	return err
}

func (a *attempt) recordEnd(ctx context.Context, outcome Outcome, message string) error {
	end := time.Now().UnixNano()
	return a.locker.update(ctx, insist, a.job, func(_ context.Context, r *record) (write bool, err error) {
		e := r.find(a.id)
		if e != nil {
			e.ID, e.End, e.Outcome, e.Message = "", end, outcome, clip(message)
		}
		return e != nil, nil
	})
}
