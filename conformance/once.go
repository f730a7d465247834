package conformance

// The cases about running a job once for each tick.

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/lock/lock"
)

func tick(n int) time.Time { return time.Date(2030, time.March, 1, 0, n, 0, 0, time.UTC) }

// jobs returns a Locker, and has it forget the case's job afterwards, since
// records never expire.
func (e *env) jobs() *lock.Locker {
	l := e.newLocker()
	e.Cleanup(func() { _ = l.Forget(context.Background(), e.name) })
	return l
}

// once offers a tick of the case's job, and checks whether it ran.
func (e *env) once(l *lock.Locker, at time.Time, want bool, opts ...lock.OnceOption) {
	e.Helper()
	if ran, err := l.Once(e.ctx, e.name, at, nothing, opts...); ran != want || err != nil {
		e.Fatalf("Once(%v) = %v, %v; want %v, nil", at, ran, err, want)
	}
}

// outcomes checks the job's record, newest first, and returns it.
func (e *env) outcomes(l *lock.Locker, want ...lock.Outcome) []lock.Run {
	e.Helper()
	runs, err := l.Runs(e.ctx, e.name)
	e.must("Runs", err)
	if !slices.EqualFunc(runs, want, func(r lock.Run, o lock.Outcome) bool { return r.Outcome == o }) {
		e.Fatalf("Runs = %+v, want the outcomes %v", runs, want)
	}
	return runs
}

func eachTickRunsOnce(e *env) {
	servers := []*lock.Locker{e.jobs(), e.newLocker(), e.newLocker()}
	var lastFence atomic.Uint64
	for n := range 10 {
		var calls, wins atomic.Int32
		e.together(2*len(servers), func(i int) error {
			at := tick(n).In(time.FixedZone("", i*3600))
			ran, err := servers[i%len(servers)].Once(e.ctx, e.name, at, func(ctx context.Context) error {
				calls.Add(1)
				fence, err := lock.Fence(ctx)
				if before := lastFence.Swap(fence); err == nil && fence <= before {
					return fmt.Errorf("fence %d came after %d", fence, before)
				}
				return err
			})
			if ran {
				wins.Add(1)
			}
			return err
		})
		if calls.Load() != 1 || wins.Load() != 1 {
			e.Fatalf("tick %d ran %d times, and %d servers said that they ran it", n, calls.Load(), wins.Load())
		}
		e.once(servers[0], tick(max(n-1, 0)), false) // a server that is late
	}
}

func runsAreRecorded(e *env) {
	l, onlooker := e.jobs(), e.newLocker()
	e.outcomes(onlooker)
	began := time.Now()
	e.once(l, tick(0), true)
	boom := errors.New(strings.Repeat("坏", 5000))
	_, err := l.Once(e.ctx, e.name, tick(1), func(context.Context) error { return boom })
	e.fails("Once", err, boom)
	if !panics(func() { _, _ = l.Once(e.ctx, e.name, tick(2), func(context.Context) error { panic("oh no") }) }) {
		e.Fatalf("Once swallowed fn's panic")
	}
	e.once(l, tick(1), false) // a failed tick is not run again

	runs := e.outcomes(onlooker, lock.Failed, lock.Failed, lock.Succeeded)
	if !strings.Contains(runs[0].Message, "oh no") || !strings.HasPrefix(runs[1].Message, "坏") || len(runs[1].Message) > 256 {
		e.Fatalf("the failures were recorded as %q and %q", runs[0].Message, runs[1].Message)
	}
	if r := runs[2]; !r.Tick.Equal(tick(0)) || r.PID != os.Getpid() || r.Host == "" || r.Start.Before(began.Add(-time.Second)) || r.End.Before(r.Start) {
		e.Fatalf("the first run was recorded as %+v", r)
	}

	e.must("Forget", onlooker.Forget(e.ctx, e.name))
	e.outcomes(l)
	e.once(l, tick(0), true)
}

func runsDoNotOverlap(e *env) {
	l, other := e.jobs(), e.newLocker()
	j := e.startJob(func(fn func(context.Context) error) error {
		_, err := l.Once(e.ctx, e.name, tick(0), fn)
		return err
	})
	e.once(other, tick(1), false)
	e.once(other, tick(2), true, lock.AllowOverlap())
	e.outcomes(other, lock.Succeeded, lock.Skipped, lock.Running)
	for n := 3; n <= 100; n++ { // long enough for the record to turn over
		e.once(other, tick(n), false)
	}
	e.must("Forget", other.Forget(e.ctx, e.name))
	e.once(other, tick(101), false)

	e.must("Once", j.finish())
	e.once(other, tick(101), false)
	e.once(other, tick(102), true)
	e.outcomes(other, lock.Succeeded, lock.Skipped, lock.Succeeded)
}

func oddTicksBlockNothing(e *env) {
	l := e.jobs()
	e.once(l, tick(0).AddDate(1, 0, 0), true)
	for n := 2; n < 40; n++ {
		e.once(l, tick(n), true)
		if n == 20 {
			e.once(l, tick(1), true) // late, but nobody had taken it
		}
	}
	// These have left the record, while the late tick before them has not.
	e.once(l, tick(2), false)
	e.once(l, tick(0).AddDate(1, 0, 0), false)

	_, err := l.Once(e.ctx, e.name, tick(0), nothing)
	e.fails("Once for a tick older than the record", err, lock.ErrInvalid)
}

func jobsNeverInterfere(e *env) {
	l := e.newLocker()
	namesake := l.Mutex(e.name, long)
	e.take(namesake)
	names := awkwardNames(e.name)
	for _, name := range names {
		if ran, err := l.Once(e.ctx, name, tick(0), nothing); !ran || err != nil {
			e.Fatalf("Once(%.80q) after other jobs = %v, %v", name, ran, err)
		}
	}
	for _, name := range names {
		e.must("Forget", l.Forget(e.ctx, name))
	}
	e.unlock(namesake)
}
