package lock_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lock/lock"
	"github.com/lock/lock/driver"
)

func TestRetriedAcquireRecognisesItsOwnToken(t *testing.T) {
	inWorld(t, func(w *world) {
		w.net.next("Acquire", loseReply)
		w.is(w.take(w.locker, time.Minute).Unlock(w.ctx))
	})
}

func TestAbandonedAcquireIsReleasedThroughAnOutage(t *testing.T) {
	inWorld(t, func(w *world) {
		w.net.next("Acquire", hangAfterSending)
		w.net.next("Release", slices.Repeat([]fault{loseRequest}, 10)...)
		_, err := w.locker.Mutex("a", time.Hour).TryLock(w.timeout(time.Second))
		w.is(err, context.DeadlineExceeded)
		w.wantHeld(true)
		time.Sleep(10 * time.Second)
		w.wantHeld(false)
	})
}

func TestOwnAbandonedAcquireIsNotBusy(t *testing.T) {
	inWorld(t, func(w *world) {
		w.net.next("Acquire", hangAfterSending)
		w.net.next("Release", loseRequest)
		_, err := w.locker.Mutex("a", time.Hour).TryLock(w.timeout(time.Second))
		w.is(err, context.DeadlineExceeded)
		w.wantHeld(true)
		w.take(w.locker, time.Hour)
	})
}

func TestGrantThatArrivesAfterItsLeaseIsNotAWin(t *testing.T) {
	inWorld(t, func(w *world) {
		w.net.next("Acquire", delayReply(2*time.Second))
		late := background(func() error {
			if ok, err := w.locker.Mutex("a", time.Second).TryLock(w.ctx); ok || err != nil {
				return fmt.Errorf("TryLock = %v, %w; but the rival has the lock", ok, err)
			}
			return nil
		})
		time.Sleep(time.Second)
		w.take(w.rival, time.Minute)
		w.is(<-late)
	})
}

func TestLeaseRunsFromWhenItsRequestWasSent(t *testing.T) {
	inWorld(t, func(w *world) {
		w.net.next("Acquire", delayReply(600*time.Millisecond))
		<-w.take(w.locker, time.Second).Lost()
		w.wantHeld(true)
	})
}

func TestExtendConfirmedTooLateRevivesNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		h := w.take(w.locker, time.Second)
		time.Sleep(900 * time.Millisecond)
		w.net.next("Extend", delayReply(200*time.Millisecond))
		w.is(h.Extend(w.ctx), lock.ErrNotHeld)
		w.is(h.Unlock(w.ctx), lock.ErrNotHeld)
		w.wantHeld(false)
	})
}

func TestReleaseWhoseReplyIsLostCountsAsReleased(t *testing.T) {
	inWorld(t, func(w *world) {
		h := w.take(w.locker, time.Minute)
		w.net.next("Release", loseReply)
		w.is(h.Unlock(w.ctx))
	})
}

func TestFailedUnlockGoesOnInTheBackground(t *testing.T) {
	inWorld(t, func(w *world) {
		h := w.take(w.locker, time.Hour)
		w.store.Fail(errNetwork)
		w.is(h.Unlock(w.ctx), errNetwork)
		time.Sleep(time.Minute)
		w.store.Fail(nil)
		time.Sleep(time.Second)
		w.wantHeld(false)
	})
}

func TestCallsToADeadStoreEndInTime(t *testing.T) {
	inWorld(t, func(w *world) {
		h := w.take(w.locker, time.Hour)
		for _, method := range []string{"Acquire", "Extend", "Release"} {
			w.net.next(method, slices.Repeat([]fault{hangAfterSending}, 10)...)
		}
		began := time.Now()
		_, err := w.locker.Mutex("b", time.Hour).TryLock(w.ctx)
		if w.is(err, errNetwork); time.Since(began) > 10*time.Second || errors.Is(err, context.DeadlineExceeded) {
			w.Errorf("TryLock took %v to give %v", time.Since(began), err)
		}
		began = time.Now()
		if w.is(h.Unlock(w.timeout(0)), context.DeadlineExceeded); time.Since(began) != time.Second {
			w.Errorf("Unlock with an ended context took %v", time.Since(began))
		}
	})
}

func TestRecheckFindsALockDroppedWithNoNotice(t *testing.T) {
	inWorld(t, func(w *world) {
		h := w.take(w.locker, time.Hour)
		_, err := w.net.Driver.Release(w.ctx, driver.Claim{Key: driver.Key{Name: "a"}, Token: h.Token()})
		w.is(err)
		began := time.Now()
		w.net.listener.Recheck()
		if <-h.Lost(); time.Since(began) > 0 {
			w.Errorf("the holder heard after %v", time.Since(began))
		}
	})
}

func TestLockEvictedWhileItsGrantIsInFlightIsNotAWin(t *testing.T) {
	inWorld(t, func(w *world) {
		w.net.next("Acquire", func(ctx context.Context, send func()) error {
			send()
			return w.rival.ForceUnlock(ctx, "a")
		})
		if ok, err := w.locker.Mutex("a", time.Hour).TryLock(w.ctx); ok || err == nil {
			w.Errorf("TryLock = %v, %v; want an error", ok, err)
		}
	})
}

func TestResumeInTheSameLockerTellsBothHandlesOfALoss(t *testing.T) {
	inWorld(t, func(w *world) {
		first := w.take(w.locker, time.Hour)
		second, err := w.locker.Resume(w.ctx, "a", first.Token(), time.Hour)
		w.is(err)
		_, err = w.locker.Resume(w.ctx, "a", "", time.Hour)
		w.is(err, lock.ErrInvalid)

		began := time.Now()
		w.is(w.rival.ForceUnlock(w.ctx, "a"))
		<-first.Lost()
		if <-second.Lost(); time.Since(began) > 0 {
			w.Errorf("the holders heard after %v", time.Since(began))
		}
	})
}

func TestCloseLeavesAPlainLeaseToRunOut(t *testing.T) {
	inWorld(t, func(w *world) {
		h := w.take(w.locker, time.Hour)
		began := time.Now()
		if w.is(w.locker.Close()); time.Since(began) > 0 {
			w.Errorf("Close took %v", time.Since(began))
		}
		w.is(h.Unlock(w.ctx), lock.ErrClosed, lock.ErrNotHeld)
		w.wantHeld(true)
	})
}

func TestWaitRidesOutAShortOutageButNotALongOne(t *testing.T) {
	for outage, want := range map[time.Duration][]error{5 * time.Second: nil, time.Minute: {errNetwork}} {
		inWorld(t, func(w *world) {
			w.take(w.rival, 20*time.Second)
			waiter := background(func() error { return w.locker.Mutex("a", time.Hour).Lock(w.ctx) })
			w.net.next("Queue", slices.Repeat([]fault{loseRequest}, int(outage/driver.Heartbeat))...)
			w.is(<-waiter, want...)
		})
	}
}

func TestWaitThatTimesOutInAnOutageIsNotBusy(t *testing.T) {
	inWorld(t, func(w *world) {
		w.take(w.rival, time.Hour)
		w.net.next("Queue", slices.Repeat([]fault{loseRequest}, 100)...)
		err := w.locker.Mutex("a", time.Hour).Lock(w.timeout(time.Second + time.Millisecond))
		if w.is(err, errNetwork, context.DeadlineExceeded); errors.Is(err, lock.ErrBusy) {
			w.Errorf("Lock = %v", err)
		}
	})
}

func TestErrorsAndHoldersAreSafeToPrint(t *testing.T) {
	inWorld(t, func(w *world) {
		err := w.locker.Mutex("\x1b[2J"+strings.Repeat("x", 1<<20), time.Hour).Lock(w.ctx)
		for _, text := range []string{err.Error(), lock.Holder{Foreign: "\x1b[2J", NoExpiry: true}.String()} {
			if strings.Contains(text, "\x1b") || !strings.Contains(text, `\x1b[2J`) || len(text) > 300 {
				w.Errorf("got %q", text)
			}
		}
	})
}

// Whatever the network does, no two callers believe at once that they hold the lock,
// and it is free when they have all finished.
func TestRandomFaultsNeverGiveTwoHolders(t *testing.T) {
	for seed := range uint64(100) {
		inWorld(t, func(w *world) {
			random := rand.New(rand.NewPCG(seed, 0))
			faults := []fault{delayReply(0), delayReply(0), delayReply(0), delayReply(400 * time.Millisecond), delayReply(3 * time.Second), loseRequest, loseReply, hangAfterSending}
			for _, method := range []string{"Acquire", "Queue", "Extend", "Release"} {
				plan := make([]fault, 30)
				for i := range plan {
					plan[i] = faults[random.IntN(len(faults))]
				}
				w.net.next(method, plan...)
			}
			var (
				callers sync.WaitGroup
				holder  atomic.Pointer[context.Context]
			)
			shared := w.locker.Mutex("a", time.Second)
			for i, h := range []*lock.Handle{shared, shared, w.locker.Mutex("a", time.Second), w.rival.Mutex("a", time.Second)} {
				random := rand.New(rand.NewPCG(seed, uint64(i+1)))
				callers.Go(func() {
					for range 20 {
						ctx, cancel := context.WithTimeout(w.ctx, time.Duration(random.IntN(4000))*time.Millisecond)
						_ = h.Do(ctx, func(ctx context.Context) error {
							if last := holder.Swap(&ctx); last != nil && lock.TimeLeft(*last) > 0 {
								w.Errorf("seed %d: two holders", seed)
							}
							time.Sleep(time.Duration(random.IntN(1500)) * time.Millisecond)
							return nil
						})
						cancel()
					}
				})
			}
			callers.Wait()
			time.Sleep(2 * driver.Timeout)
			synctest.Wait()
			w.wantHeld(false)
		})
	}
}

func TestOwnFirstTryExpiringDuringTheRetryIsNotBusy(t *testing.T) {
	inWorld(t, func(w *world) {
		w.net.next("Acquire", loseReply, delayReply(time.Second))
		w.take(w.locker, time.Second)
	})
}

func TestWinningThroughAHandleShowsThatItsLastLeaseWasDropped(t *testing.T) {
	inWorld(t, func(w *world) {
		h := w.take(w.locker, time.Hour)
		_, err := w.net.Driver.Release(w.ctx, driver.Claim{Key: driver.Key{Name: "a"}, Token: h.Token()})
		w.is(err)
		w.net.next("Acquire", slices.Repeat([]fault{delayReply(time.Millisecond)}, 2000)...) // lets time pass if Lock spins
		w.is(h.Lock(w.timeout(time.Second)), lock.ErrBusy)
		select {
		case <-h.Lost():
		default:
			w.Error("the holder was not told")
		}
	})
}

func TestWholeLineRidesOutAnOutageOrFailsTogether(t *testing.T) {
	for outage, want := range map[time.Duration][]error{2 * time.Second: nil, 10 * time.Second: {errNetwork}} {
		inWorld(t, func(w *world) {
			w.take(w.rival, 20*time.Second)
			first := background(func() error { return w.locker.Mutex("a", time.Hour).Lock(w.timeout(time.Second)) })
			var rest []<-chan error
			for range 3 {
				rest = append(rest, background(func() error { return w.locker.Mutex("a", time.Hour).Do(w.ctx, work(0)) }))
			}
			w.store.Fail(errNetwork)
			time.Sleep(outage)
			w.store.Fail(nil)
			w.is(<-first, context.DeadlineExceeded)
			for _, waiter := range rest {
				w.is(<-waiter, want...)
			}
		})
	}
}
