package lock_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/lock/lock"
)

func TestRenewalIsRetriedInsideTheTTL(t *testing.T) {
	for name, faults := range map[string][]fault{
		"refused": slices.Repeat([]fault{loseRequest}, 10),
		"hanging": {hangAfterSending},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.net.next("Extend", faults...)
				w.is(w.locker.Mutex("a", 3*time.Second).Do(w.ctx, work(time.Hour)))
			})
		})
	}
}

func TestCutOffFunctionIsCancelledBeforeTheStoreFreesTheLock(t *testing.T) {
	inWorld(t, func(w *world) {
		w.net.next("Extend", slices.Repeat([]fault{loseRequest}, 100)...)
		err := w.locker.Mutex("a", 3*time.Second).Do(w.ctx, func(ctx context.Context) error {
			<-ctx.Done()
			w.is(context.Cause(ctx), lock.ErrNotHeld, errNetwork)
			w.wantHeld(true)
			return nil
		})
		w.is(err, lock.ErrNotHeld)
	})
}

func TestRenewalsStuckOnOneShardDoNotStarveTheRest(t *testing.T) {
	inWorld(t, func(w *world) {
		const stuck = 2000 // more than there are workers
		w.net.next("Extend", slices.Repeat([]fault{hangAfterSending}, stuck)...)
		var holders sync.WaitGroup
		for i := range stuck {
			holders.Go(func() { _ = w.locker.Mutex(fmt.Sprint(i), 30*time.Second).Do(w.ctx, work(15*time.Second)) })
		}
		time.Sleep(11 * time.Second)
		w.net.next("Extend")
		w.is(w.locker.Mutex("a", time.Second).Do(w.ctx, work(5*time.Second)))
		holders.Wait()
	})
}

func TestUnlockInsideDoLeavesTheNextAcquisitionAlone(t *testing.T) {
	inWorld(t, func(w *world) {
		h := w.locker.Mutex("a", time.Hour)
		w.is(h.Do(w.ctx, func(context.Context) error {
			w.is(h.Unlock(w.ctx))
			return h.Lock(w.ctx)
		}), lock.ErrNotHeld)
		w.is(h.Unlock(w.ctx))
	})
}

func TestTimeLeftStaysAboveHalfWhileRenewalsWork(t *testing.T) {
	inWorld(t, func(w *world) {
		w.is(w.locker.Mutex("a", time.Second).Do(w.ctx, func(ctx context.Context) error {
			for range 500 {
				if left := lock.TimeLeft(ctx); left <= time.Second/2 || left > time.Second {
					return fmt.Errorf("TimeLeft = %v", left)
				}
				time.Sleep(7 * time.Millisecond)
			}
			return nil
		}))
	})
}

func TestMisuseIsAnError(t *testing.T) {
	inWorld(t, func(w *world) {
		h := w.locker.Mutex("a", time.Hour)
		w.is(h.Do(w.ctx, nil), lock.ErrInvalid)
		_, err := h.TryDo(w.ctx, nil)
		w.is(err, lock.ErrInvalid)
		_, err = w.locker.Once(w.ctx, "a", time.Now(), nil)
		w.is(err, lock.ErrInvalid)
		_, err = w.locker.Once(w.ctx, "a", time.Time{}, work(0))
		w.is(err, lock.ErrInvalid)
		_, err = w.locker.Once(w.ctx, "a", time.Now(), work(0), lock.RunTTL(30))
		w.is(err, lock.ErrInvalid)
		_, err = lock.Fence(w.ctx)
		w.is(err, lock.ErrNotHeld)
		if left := lock.TimeLeft(w.ctx); left != 0 {
			w.Errorf("TimeLeft under no lock = %v", left)
		}
	})
}

func TestSlowRenewalsStillCount(t *testing.T) {
	inWorld(t, func(w *world) {
		w.net.next("Extend", slices.Repeat([]fault{func(ctx context.Context, send func()) error {
			send()
			_ = work(1300 * time.Millisecond)(ctx)
			return ctx.Err()
		}}, 100)...)
		w.is(w.locker.Mutex("a", 3*time.Second).Do(w.ctx, work(time.Minute)))
	})
}
