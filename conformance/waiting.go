package conformance

// The cases about waiting for a lock.

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/lock/lock"
)

// notice is how long a waiter may take to find a lock free.
const notice = 250 * time.Millisecond

func timedOutWaitIsBusy(e *env) {
	holder, waiter := e.handle(long), e.warm(long)
	e.take(holder)
	ctx, cancel := context.WithTimeout(e.ctx, short)
	defer cancel()
	began := time.Now()
	e.fails("Lock behind a holder", waiter.Lock(ctx), lock.ErrBusy, context.DeadlineExceeded)
	e.within("a Lock with a deadline", began, short)
	e.unlock(holder)
}

// warm is handle, on a Locker that has connected already.
func (e *env) warm(ttl time.Duration) *lock.Handle {
	e.Helper()
	l := e.newLocker()
	h := l.Mutex(e.name+"-warm", max(ttl, short))
	e.take(h)
	e.unlock(h)
	return l.Mutex(e.name, ttl)
}

func winnerStartsWithAFullLease(e *env) {
	holder, waiter, rival := e.handle(long), e.handle(short), e.handle(long)
	e.take(holder)
	wait := e.start(func() error { return waiter.Lock(e.ctx) })
	time.Sleep(2*short + short/2)
	freed := time.Now()
	e.unlock(holder)
	e.must("Lock", wait())
	if left, err := waiter.TTL(e.ctx); left < short*9/10-time.Since(freed) || err != nil {
		e.Fatalf("TTL after a long wait = %v, %v; want nearly %v", left, err, short)
	}
	e.takeAfterExpiry(rival)
	e.notBefore(freed, short)
	e.unlock(rival)
}

func lockersAreServedInOrder(e *env) {
	e.servedInOrder(func() *lock.Handle { return e.warm(long) })
}

func goroutinesAreServedInOrder(e *env) {
	l := e.newLocker()
	e.servedInOrder(func() *lock.Handle { return l.Mutex(e.name, long) })
}

func (e *env) servedInOrder(newWaiter func() *lock.Handle) {
	e.Helper()
	holder := e.handle(long)
	e.take(holder)
	var (
		mu     sync.Mutex
		served []int
		waits  []func() error
	)
	for i := range 6 {
		h := newWaiter()
		waits = append(waits, e.start(func() error {
			return h.Do(e.ctx, func(context.Context) error {
				mu.Lock()
				defer mu.Unlock()
				served = append(served, i)
				return nil
			})
		}))
		time.Sleep(settle - 30*time.Millisecond) // so that pollers would come round in another order
	}
	e.unlock(holder)
	for _, wait := range waits {
		e.must("Do", wait())
	}
	if !slices.IsSorted(served) {
		e.Fatalf("waiters were served in the order %v", served)
	}
}

func silentExpiryIsNoticed(e *env) {
	waiter := e.warm(long)
	e.take(e.handle(short))
	began := time.Now()
	e.must("Lock", waiter.Lock(e.ctx))
	e.within("waiting out a lease", began, short+e.slack+notice)
	e.unlock(waiter)
}

func cancelledWaiterDelaysNobody(e *env) {
	holder, quitter, waiter := e.handle(long), e.warm(long), e.warm(long)
	e.take(holder)
	ctx, cancel := context.WithCancel(e.ctx)
	defer cancel()
	quit := e.start(func() error { return quitter.Lock(ctx) })
	time.Sleep(settle)
	wait := e.start(func() error { return waiter.Lock(e.ctx) })
	time.Sleep(settle)

	began := time.Now()
	cancel()
	e.fails("a cancelled Lock", quit(), context.Canceled)
	e.unlock(holder)
	e.must("Lock", wait())
	e.within("a hand-over past a cancelled waiter", began, notice)
	e.unlock(waiter)
}
