package faults

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lock/lock"
)

const (
	shortTTL = 3 * time.Second // for a trial that may have to wait it out
	longTTL  = time.Minute     // for one that must not be helped by it

	deadStoreLimit = 10 * time.Second // rule 9, for a call with no deadline
	recovery       = 10 * time.Second // to reconnect and clean up, once the network has healed
)

func TestAimedFaults(t *testing.T) {
	onEachBackend(t, func(t *testing.T, s store) {
		var (
			rival   = s.open(t, direct)
			slots   = make(chan struct{}, 64)
			running sync.WaitGroup
			fired   atomic.Int64
		)
		for n := range *trials {
			for _, op := range operations {
				if op.name == "Resume" && s.Backend == onPostgres {
					continue // unsupported there, without a request
				}
				for _, f := range allFaults {
					slots <- struct{}{}
					running.Go(func() {
						defer func() { <-slots }()
						t.Run(fmt.Sprintf("%s/%s/%d", op.name, f, n), func(t *testing.T) {
							tr := newTrial(t, s, rival, f, n)
							op.try(tr)
							tr.awaitFault()
							fired.Add(1)
						})
					})
				}
			}
		}
		running.Wait()
		t.Logf("%d faults fired and were survived", fired.Load())
	})
}

// A trial is one fault, aimed at one operation of the subject's. The rival is
// another Locker, whose network is sound.
type trial struct {
	*testing.T
	store          store
	subject, rival *lock.Locker
	network        *network
	fault          fault
	n              int // which of the repeats, which differ in their details
	name           string
	ttl            time.Duration
	began          time.Time // no lease of the trial's is older
	fired          <-chan struct{}
}

func newTrial(t *testing.T, s store, rival *lock.Locker, f fault, n int) *trial {
	tr := &trial{T: t, store: s, rival: rival, fault: f, n: n, name: rand.Text(), ttl: longTTL}
	tr.subject, tr.network = s.openFaulty(t)
	if f == requestLate {
		tr.ttl = shortTTL // a request that is later than its clean-up may hold the name (rule 8)
	}
	tr.began = time.Now()
	return tr
}

// aim sets the fault for the first request that matches.
func (tr *trial) aim(matches func([]byte) bool) {
	// Latency adds up over a renewal's packets, and a renewal has a third of the TTL.
	delay := time.Duration(10+tr.n*3%60) * time.Millisecond
	if tr.fault == requestLate {
		delay *= 8
	}
	tr.fired = tr.network.arm(trap{fault: tr.fault, matches: matches, delay: delay, arrives: tr.n%3 != 0})
}

func (tr *trial) aimAtLock() { tr.aim(tr.store.Backend.about(tr.name)) }

// step matches one request of an operation that takes several, after skipping some.
// The repeats of a trial go through them in turn.
func (tr *trial) step(skip int, steps map[backend]int) func([]byte) bool {
	about := tr.store.Backend.about(tr.name)
	skip += tr.n / 4 % steps[tr.store.Backend]
	return func(request []byte) bool {
		if about(request) {
			skip--
		}
		return skip < 0
	}
}

func (tr *trial) awaitFault() {
	tr.Helper()
	tr.await("the fault to fire", tr.fired, recovery)
}

func (tr *trial) await(what string, signal <-chan struct{}, limit time.Duration) {
	tr.Helper()
	select {
	case <-signal:
	case <-time.After(limit + leeway):
		tr.Fatalf("still waiting for %s after %v", what, limit+leeway)
	}
}

// patient reports whether the trial's call has a context that never ends. The others
// are cancelled at different times after the fault has fired.
func (tr *trial) patient() bool { return tr.n%4 == 0 }

// call makes the call that the fault is aimed at. It must return within tidy of its
// context's end (rule 9), and never take a failure for a holder (rule 2).
func (tr *trial) call(tidy time.Duration, f func(context.Context) error) error {
	tr.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	var err error
	returned := make(chan struct{})
	go func() {
		defer close(returned)
		err = f(ctx)
	}()
	tr.awaitFault()
	if tr.patient() {
		tr.await("a call with no deadline to return", returned, deadStoreLimit)
		return err
	}
	select {
	case <-returned:
	case <-time.After([]time.Duration{1: 0, 2: 50 * time.Millisecond, 3: 400 * time.Millisecond}[tr.n%4]):
		cancel()
		tr.await("a cancelled call to return", returned, tidy+50*time.Millisecond)
	}
	return err
}

// judge checks the error of a call that would have succeeded but for the fault.
func (tr *trial) judge(err error) {
	tr.Helper()
	switch {
	case err == nil:
	case errors.Is(err, lock.ErrBusy):
		tr.Fatalf("false busy: %v", err)
	case errors.Is(err, lock.ErrNotHeld):
		if !tr.mayBeLost() {
			tr.Fatalf("false not held: %v", err)
		}
	case errors.Is(err, context.Canceled) && !tr.patient():
	case !tr.fault.silent():
		tr.Fatalf("the call didn't ride out one failed request: %v", err)
	}
}

// mayBeLost reports whether the subject can have lost its lock through no fault of
// the library's.
func (tr *trial) mayBeLost() bool {
	return tr.mayBeDropped() || time.Since(tr.began) > reliable(tr.ttl)
}

// mayBeDropped is rule 12. The driver gives up a connection that is silent for long.
func (tr *trial) mayBeDropped() bool {
	return tr.store.Backend.dropsWithConnection() && (tr.fault.breaks() || tr.fault.silent() && tr.patient())
}

// reliable is the part of a TTL in which a lease never lapses.
func reliable(ttl time.Duration) time.Duration { return ttl * 9 / 10 }

// take has l take the trial's lock, which is free.
func (tr *trial) take(l *lock.Locker, ttl time.Duration) *lock.Handle {
	tr.Helper()
	h := tr.warmMutex(l, ttl)
	must(tr.T, tr.tryLock(h))
	return h
}

// warmMutex has l connect first, which on a busy machine could use up a short lease.
func (tr *trial) warmMutex(l *lock.Locker, ttl time.Duration) *lock.Handle {
	tr.Helper()
	if ttl == shortTTL {
		other := l.Mutex(rand.Text(), longTTL)
		must(tr.T, errors.Join(tr.tryLock(other), other.Unlock(tr.Context())))
	}
	return l.Mutex(tr.name, ttl)
}

func (tr *trial) tryLock(h *lock.Handle) error { return tryLock(tr.Context(), h) }

// tryLock gives ErrBusy for false.
func tryLock(ctx context.Context, h *lock.Handle) error {
	ok, err := h.TryLock(ctx)
	if !ok && err == nil {
		return lock.ErrBusy
	}
	return err
}

// heardFirst checks h at a moment when a rival is in (rule 7).
func (tr *trial) heardFirst(h *lock.Handle) {
	tr.Helper()
	if tr.mayBeDropped() && !tr.fault.silent() {
		tr.await("the holder to hear that its connection broke", h.Lost(), 0)
	} else if !closed(h.Lost()) {
		tr.Fatal("two holders: the rival is in, and the subject has not heard")
	}
}

// finish ends a trial in which the subject may hold h, which may be nil. Nobody else
// gets in while it does, and afterwards the lock comes free and both can use it.
func (tr *trial) finish(h *lock.Handle) {
	tr.Helper()
	next := tr.rival.Mutex(tr.name, longTTL)
	in := tr.tryLock(next) == nil
	if h != nil {
		if in {
			tr.heardFirst(h)
		}
		if tr.fault != requestLate { // which is at its worst after the release
			tr.network.heal()
		}
		if err := h.Unlock(tr.Context()); errors.Is(err, lock.ErrNotHeld) {
			tr.judge(err)
		}
	}
	tr.network.heal()
	if !in {
		eventually(tr.T, tr.freeWithin(), "the lock is free", func() error { return tr.tryLock(next) })
	}
	if err := next.Unlock(tr.Context()); err != nil {
		tr.Fatalf("the next holder was disturbed: %v", err)
	}
	// Not at once: the rival's release may have gone to a waiter that is being cleaned up.
	again := tr.subject.Mutex(tr.name, tr.ttl)
	eventually(tr.T, recovery, "the subject can lock again", func() error { return tr.tryLock(again) })
	must(tr.T, again.Unlock(tr.Context()))
}

// freeWithin is how long an unwanted lock may last once the network has healed.
func (tr *trial) freeWithin() time.Duration {
	return min(tr.ttl+tr.store.Backend.slack(tr.ttl), recovery) + leeway
}
