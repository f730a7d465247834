package lock

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/lock/lock/driver"
)

// Outcome is how a run of a job stands.
type Outcome string

// The outcomes of a run.
const (
	Running     Outcome = "running"
	Succeeded   Outcome = "succeeded"
	Failed      Outcome = "failed"      // it returned an error, or panicked
	Skipped     Outcome = "skipped"     // it would have overlapped an earlier run
	Interrupted Outcome = "interrupted" // its server died, lost the lock or closed its Locker
)

// Run is what became of one tick of a job. Times are in UTC; Start and End are by
// the clock of the server that took the tick.
type Run struct {
	Tick    time.Time
	Host    string
	PID     int
	Start   time.Time
	End     time.Time // zero while running, and if the server never reported back
	Outcome Outcome
	Message string // why it failed or was interrupted, cut to 256 bytes
}

// Runs returns the job's last 32 runs, and any older ones that are still going,
// newest tick first.
func (l *Locker) Runs(ctx context.Context, job string) ([]Run, error) {
	var r *record
	err := l.check(ctx, job)
	if err == nil {
		err = retry(ctx, func(ctx context.Context) (err error) {
			r, err = l.snapshot(ctx, job)
			return err
		})
	}
	if err != nil {
		return nil, opError("list the runs of", job, err)
	}
	var runs []Run
	for _, e := range r.Runs {
		runs = append(runs, e.export())
	}
	slices.SortFunc(runs, func(a, b Run) int { return b.Tick.Compare(a.Tick) })
	return runs, nil
}

// snapshot loads a record and marks its dead runs, without writing it.
func (l *Locker) snapshot(ctx context.Context, job string) (*record, error) {
	_, before, err := l.load(ctx, job)
	if err != nil {
		return nil, err
	}
	if _, err := l.markDead(ctx, before); err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(before.Runs, entry.unreported) {
		return before, nil
	}
	// A run whose lock was free may just have ended well, which it records first.
	_, after, err := l.load(ctx, job)
	if err != nil {
		return nil, err
	}
	for _, e := range before.Runs {
		if same := after.find(e.ID); e.unreported() && same != nil {
			same.Outcome = Interrupted
		}
	}
	return after, nil
}

// Forget clears a job's record, so that its past ticks could run again. Use it
// for a job that is retired, or whose record a wrong clock has filled with future
// ticks. Runs that are still going stay, so that nothing overlaps them.
func (l *Locker) Forget(ctx context.Context, job string) error {
	err := l.check(ctx, job)
	if err == nil {
		err = retry(ctx, func(ctx context.Context) error { return l.forget(ctx, job) })
	}
	return opError("forget", job, err)
}

func (l *Locker) forget(ctx context.Context, job string) error {
	for {
		stored, r, err := l.load(ctx, job)
		if errors.Is(err, errDamaged) {
			r, err = new(record), nil
		}
		if err != nil || len(stored) == 0 {
			return err
		}
		if _, err := l.markDead(ctx, r); err != nil {
			return err
		}
		kept := record{Runs: slices.DeleteFunc(r.Runs, entry.over)}
		if done, err := l.driver.Swap(ctx, job, stored, kept.encode()); done || err != nil {
			return err
		}
	}
}

func (l *Locker) load(ctx context.Context, job string) (stored []byte, r *record, err error) {
	if stored, err = l.driver.Load(ctx, job); err != nil {
		return nil, nil, err
	}
	r, err = decodeRecord(stored)
	return stored, r, err
}

// update changes a job's record by compare-and-swap, so change may be called many
// times, and may meet its own earlier write. persist is retry or insist.
func (l *Locker) update(
	ctx context.Context,
	persist func(context.Context, func(context.Context) error) error,
	job string,
	change func(context.Context, *record) (write bool, err error),
) error {
	return persist(ctx, func(ctx context.Context) error {
		for {
			stored, r, err := l.load(ctx, job)
			if err != nil {
				return err
			}
			if write, err := change(ctx, r); !write || err != nil {
				return err
			}
			if done, err := l.driver.Swap(ctx, job, stored, r.encode()); done || err != nil {
				return err
			}
		}
	})
}

// markDead marks as interrupted the runs whose lock is free, and counts the others.
func (l *Locker) markDead(ctx context.Context, r *record) (alive int, err error) {
	for i, e := range r.Runs {
		if e.over() {
			continue
		}
		_, held, err := l.driver.Inspect(ctx, driver.Key{Name: e.ID, Run: true})
		switch {
		case err != nil:
			return 0, err
		case held:
			alive++
		default:
			r.Runs[i].Outcome = Interrupted
		}
	}
	return alive, nil
}
