package conformance

// The cases about taking, keeping and losing a lock through a lock.Handle.

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/lock/lock"
)

func oneHolderInOneProcess(e *env) {
	l := e.newLocker()
	shared := l.Mutex(e.name, long)
	e.contend([]lock.Mutex{shared, shared, shared, l.Mutex(e.name, long), l.Mutex(e.name, long), l.Mutex(e.name, long)})
}

func errorIsNeverBusy(e *env) {
	l := e.newLocker()
	for i := range 50 {
		h := l.Mutex(fmt.Sprint(e.name, i), long)
		ctx, cancel := context.WithTimeout(e.ctx, time.Duration(i*i)*time.Microsecond)
		ok, err := h.TryLock(ctx)
		cancel()
		if ok {
			e.unlock(h)
		} else {
			e.fails("a hurried TryLock on a free lock", err, context.DeadlineExceeded)
		}
	}
	if e.newUnreachable == nil {
		return
	}
	dead := e.newUnreachable()
	ctx, cancel := context.WithTimeout(e.ctx, short)
	defer cancel()
	e.together(3, func(i int) (err error) {
		var got bool
		switch h := dead.Mutex(fmt.Sprint(e.name, i), long); i {
		case 0:
			got, err = h.TryLock(ctx)
		case 1:
			err = h.Lock(ctx)
		default:
			got, err = dead.Once(ctx, e.name, tick(0), nothing)
		}
		if got || err == nil || errors.Is(err, lock.ErrBusy) {
			return fmt.Errorf("%s on a dead store = %v, %w", []string{"TryLock", "Lock", "Once"}[i], got, err)
		}
		return nil
	})
}

func tokensAreFresh(e *env) {
	h := e.handle(long)
	seen := map[string]bool{}
	for range 20 {
		e.take(h)
		if token := h.Token(); len(token) < 22 || seen[token] {
			e.Fatalf("the token %q is too short for 128 bits, or was used before", token)
		}
		seen[h.Token()] = true
		e.unlock(h)
	}
	if token := h.Token(); token != "" {
		e.Fatalf("Token after Unlock = %q", token)
	}
}

func lapsedHolderCannotExtendOrFence(e *env) {
	l := e.newLocker()
	first, successor := l.Mutex(e.name, short), l.Mutex(e.name, long)
	e.take(first)
	e.takeAfterExpiry(successor)
	e.fails("Extend after the lease", first.Extend(e.ctx), lock.ErrNotHeld)
	_, err := first.Fence(e.ctx)
	e.fails("Fence after the lease", err, lock.ErrNotHeld)
	e.notHeld("a holder whose lease lapsed", first)
	e.busy(first)
	e.unlock(successor)
}

func eachAcquisitionEndsWithUnlock(e *env) {
	h := e.handle(short)
	e.take(h)
	e.await("Lost", h.Lost())
	_, err := h.TryLock(e.ctx)
	e.fails("TryLock before the lapsed lease's Unlock", err, lock.ErrNotHeld)

	locked := make(chan struct{})
	wait := e.start(func() error {
		defer close(locked)
		return h.Lock(e.ctx)
	})
	time.Sleep(settle)
	if closed(locked) {
		e.Fatalf("Lock returned %v before the lapsed lease's Unlock", wait())
	}
	e.fails("Unlock after the lease", h.Unlock(e.ctx), lock.ErrNotHeld)
	e.must("Lock", wait())
	e.unlock(h)
}

func extendRestoresTheTTL(e *env) {
	// With slack, a lease that was never extended could pass for one that was.
	holder, rival := e.handle(2*short), e.handle(long)
	e.take(holder)
	var asked time.Time
	for until := time.Now().Add(e.slack + short); time.Now().Before(until); {
		time.Sleep(short / 2)
		asked = time.Now()
		e.must("Extend", holder.Extend(e.ctx))
	}
	e.takeBy(rival, time.Now().Add(2*short+e.slack))
	e.notBefore(asked, 2*short)
	e.unlock(rival)
}

func doRenewsUntilFnReturns(e *env) {
	rival := e.handle(long)
	ctx, cancel := context.WithCancel(e.ctx)
	defer cancel()
	j := e.startDo(ctx, e.handle(2*short))
	cancel()
	e.await("fn's context to be cancelled", j.ctx.Done())
	for until := time.Now().Add(3*short + e.slack); time.Now().Before(until); time.Sleep(50 * time.Millisecond) {
		if ran, err := rival.TryDo(e.ctx, nothing); ran || err != nil {
			e.Fatalf("TryDo while another's fn runs = %v, %v", ran, err)
		}
	}
	e.must("Do", j.finish())
	e.take(rival)
	e.unlock(rival)
}

func doReleasesOnErrorAndPanic(e *env) {
	h, rival := e.handle(long), e.handle(long)
	boom := errors.New("boom")
	ran, err := h.TryDo(e.ctx, func(context.Context) error { return boom })
	if !ran || !errors.Is(err, boom) {
		e.Fatalf("TryDo = %v, %v; want true and fn's error", ran, err)
	}
	e.take(rival)
	e.unlock(rival)

	if !panics(func() { _ = h.Do(e.ctx, func(context.Context) error { panic(boom) }) }) {
		e.Fatalf("Do swallowed fn's panic")
	}
	e.take(rival)
	e.unlock(rival)
}

func panics(f func()) (did bool) {
	defer func() { did = recover() != nil }()
	f()
	return false
}

func holderHearsFirst(e *env) {
	holder, rival := e.handle(short), e.handle(long)
	if !closed(holder.Lost()) {
		e.Fatalf("Lost is open with nothing held")
	}
	e.take(holder)
	e.takeAfterExpiry(rival)
	if !closed(holder.Lost()) {
		e.Fatalf("a rival has the lock, and Lost is still open")
	}

	lost := rival.Lost()
	if closed(lost) {
		e.Fatalf("Lost is closed on a fresh lease")
	}
	e.unlock(rival)
	if !closed(lost) {
		e.Fatalf("Lost is open after Unlock")
	}
}

func cancelledAcquiresAreCleanedUp(e *env) {
	l, rival := e.newLocker(), e.handle(long)
	bystander := l.Mutex(e.name+"-bystander", long)
	e.take(bystander)
	h := l.Mutex(e.name, long)
	for i := range 200 {
		ctx, cancel := context.WithTimeout(e.ctx, time.Duration(i%50*(i%50))*time.Microsecond)
		ok, err := h.TryLock(ctx)
		cancel()
		if ok {
			e.unlock(h)
		} else {
			e.fails("a hurried TryLock after others, on a free lock,", err, context.DeadlineExceeded)
		}
	}
	e.takeBy(rival, time.Now())
	e.unlock(rival)
	e.unlock(bystander)
}

func cancelledUnlockStillReleases(e *env) {
	holder, rival := e.handle(long), e.handle(long)
	e.take(holder)
	e.must("Unlock with a cancelled context", holder.Unlock(e.cancelled()))
	e.take(rival)
	e.unlock(rival)
}

func limits(e *env) {
	l := e.newLocker()
	for _, h := range []*lock.Handle{
		l.Mutex("", long), l.Mutex(strings.Repeat("x", lock.MaxNameLen+1), long),
		l.Mutex(e.name, 0), l.Mutex(e.name, -long), l.Mutex(e.name, lock.MinTTL-1), l.Mutex(e.name, lock.MaxTTL+1),
	} {
		_, err := h.TryLock(e.ctx)
		e.fails("TryLock out of range", err, lock.ErrInvalid)
		e.fails("Lock out of range", h.Lock(e.ctx), lock.ErrInvalid)
	}

	longest := l.Mutex(e.name, lock.MaxTTL)
	e.take(longest)
	if left, err := longest.TTL(e.ctx); left < lock.MaxTTL*9/10 || left > lock.MaxTTL || err != nil {
		e.Fatalf("TTL of the longest lease = %v, %v", left, err)
	}
	e.unlock(longest)

	// A busy machine may take longer than the shortest lease to answer.
	for ok := false; !ok; {
		var err error
		if ok, err = l.Mutex(e.name, lock.MinTTL).TryLock(e.ctx); errors.Is(err, lock.ErrInvalid) || e.ctx.Err() != nil {
			e.Fatalf("TryLock for the shortest lease: %v", err)
		}
	}
	e.takeBy(longest, time.Now().Add(e.slack))
	e.unlock(longest)
}

func closeEndsEverything(e *env) {
	l, other := e.newLocker(), e.newLocker()
	plain, rival := l.Mutex(e.name+"-plain", long), other.Mutex(e.name, long)
	e.take(plain)
	j := e.startDo(e.ctx, l.Mutex(e.name, 2*short))
	waiter := e.start(func() error { return l.Mutex(e.name, long).Lock(e.ctx) })
	time.Sleep(settle)

	done := make(chan struct{})
	closeErr := e.start(func() error {
		defer close(done)
		return l.Close()
	})
	e.fails("a waiter", waiter(), lock.ErrClosed)
	e.await("Lost", plain.Lost())
	e.await("fn's context to be cancelled", j.ctx.Done())
	_, err := l.Mutex(e.name, long).TryLock(e.ctx)
	e.fails("TryLock after Close", err, lock.ErrClosed)

	time.Sleep(2*short + settle) // the lease lives on renewals now
	if closed(done) {
		e.Fatalf("Close returned while fn was running")
	}
	e.busy(rival)
	e.fails("Do", j.finish(), lock.ErrClosed)
	e.must("Close", closeErr())
	e.take(rival)
	e.unlock(rival)
}
