package conformance

// The cases about proving, showing and passing on ownership.

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/lock/lock"
)

func fencesRise(e *env) {
	handles := []*lock.Handle{e.handle(long), e.handle(long), e.handle(long)}
	var last atomic.Uint64
	e.together(len(handles), func(i int) error {
		for range 15 {
			err := handles[i].Do(e.ctx, func(ctx context.Context) error {
				fence, err := lock.Fence(ctx)
				if err != nil {
					return err
				}
				if before := last.Swap(fence); fence <= before {
					return fmt.Errorf("fence %d came after %d", fence, before)
				}
				again, err := handles[i].Fence(ctx)
				if err == nil && again != fence {
					return fmt.Errorf("one acquisition had the fences %d and %d", fence, again)
				}
				return err
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func inspectNamesTheHolder(e *env) {
	holder, onlooker := e.handle(long), e.newLocker()
	free := func() {
		if h, held, err := onlooker.Inspect(e.ctx, e.name); held || err != nil {
			e.Fatalf("Inspect on a free lock = %v, %v, %v", h, held, err)
		}
	}
	free()
	e.take(holder)
	h, held, err := onlooker.Inspect(e.ctx, e.name)
	e.must("Inspect", err)
	// A store may know only a bound, such as that for a frozen holder.
	if !held || h.PID != os.Getpid() || h.Host == "" || h.NoExpiry || h.TTL < long/2 || h.TTL > 2*long+e.slack {
		e.Fatalf("Inspect = %#v, %v; want this process, with about %v left", h, held, long)
	}
	e.unlock(holder)
	free()
}

func forceUnlockTellsTheHolder(e *env) {
	l, operator, waiter := e.newLocker(), e.newLocker(), e.warm(long)
	e.must("ForceUnlock on a free lock", operator.ForceUnlock(e.ctx, e.name))
	bystander := l.Mutex(e.name+"-bystander", long)
	e.take(bystander)
	j := e.startDo(e.ctx, l.Mutex(e.name, long))
	wait := e.start(func() error { return waiter.Lock(e.ctx) })
	time.Sleep(settle)

	e.must("ForceUnlock", operator.ForceUnlock(e.ctx, e.name))
	e.await("the holder to be told", j.ctx.Done())
	e.fails("the cause of fn's cancellation", context.Cause(j.ctx), lock.ErrNotHeld)
	e.must("Lock", wait())
	e.fails("Do", j.finish(), lock.ErrNotHeld)
	e.busy(l.Mutex(e.name, long))
	e.unlock(waiter)
	e.unlock(bystander)
}

func resume(e *env) {
	web, worker, rival := e.handle(2*short), e.newLocker(), e.handle(long)
	e.take(web)
	token := web.Token()
	h, err := worker.Resume(e.ctx, e.name, token, long)
	if errors.Is(err, errors.ErrUnsupported) { // the contract allows it, if nothing is disturbed
		e.busy(rival)
		e.unlock(web)
		return
	}
	e.must("Resume", err)
	_, err = worker.Resume(e.ctx, e.name, "not-"+token, long)
	e.fails("Resume with a wrong token", err, lock.ErrNotHeld)
	_, err = worker.Resume(e.ctx, e.name+"-other", token, long)
	e.fails("Resume with another lock's token", err, lock.ErrNotHeld)

	// The first holder can neither shorten the new lease, nor end it by lapsing.
	e.must("Extend by the first holder", web.Extend(e.ctx))
	time.Sleep(2*short + e.slack + settle)
	e.fails("Unlock by the lapsed first holder", web.Unlock(e.ctx), lock.ErrNotHeld)
	e.busy(web)
	e.busy(rival)
	e.must("Extend", h.Extend(e.ctx))
	e.unlock(h)
	_, err = worker.Resume(e.ctx, e.name, token, long)
	e.fails("Resume after Unlock", err, lock.ErrNotHeld)
	e.take(web)
	e.unlock(web)
}
