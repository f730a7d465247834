package lock_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/lock/lock"
)

func minute(n int) time.Time { return time.Unix(int64(n)*60, 0) }

func (w *world) once(l *lock.Locker, tick time.Time, want bool) {
	w.Helper()
	if ran, err := l.Once(w.ctx, "job", tick, work(0)); ran != want || err != nil {
		w.Fatalf("Once(%v) = %v, %v; want %v", tick, ran, err, want)
	}
}

func (w *world) outcomes(want ...lock.Outcome) {
	w.Helper()
	runs, err := w.rival.Runs(w.ctx, "job")
	if w.is(err); !slices.EqualFunc(runs, want, func(r lock.Run, o lock.Outcome) bool { return r.Outcome == o }) {
		w.Fatalf("Runs = %+v, want %v", runs, want)
	}
}

func (w *world) plant(record string) {
	w.Helper()
	stored, err := w.net.Load(w.ctx, "job")
	w.is(err)
	_, err = w.net.Swap(w.ctx, "job", stored, []byte(record))
	w.is(err)
}

func TestLostRepliesStillGiveExactlyOneRun(t *testing.T) {
	inWorld(t, func(w *world) {
		w.net.next("Swap", loseReply, loseRequest, delayReply(0), loseReply)
		w.once(w.locker, minute(1), true)
		w.once(w.rival, minute(1), false)
		w.outcomes(lock.Succeeded)
	})
}

func TestRunThatLosesItsLockIsInterrupted(t *testing.T) {
	inWorld(t, func(w *world) {
		w.net.next("Extend", slices.Repeat([]fault{loseRequest}, 100)...)
		done := background(func() error {
			_, err := w.locker.Once(w.ctx, "job", minute(1), func(context.Context) error {
				time.Sleep(time.Minute) // as if frozen
				return nil
			})
			return err
		})
		w.outcomes(lock.Running)
		time.Sleep(30 * time.Second)
		w.outcomes(lock.Interrupted)
		w.once(w.rival, minute(1), false)
		w.once(w.rival, minute(2), true)
		w.is(<-done, lock.ErrNotHeld)
		w.outcomes(lock.Succeeded, lock.Interrupted)
	})
}

func TestCancelledRunStillRecordsItsEnd(t *testing.T) {
	inWorld(t, func(w *world) {
		_, err := w.locker.Once(w.timeout(time.Minute), "job", minute(1), func(ctx context.Context) error {
			<-ctx.Done()
			return ctx.Err()
		})
		w.is(err, context.DeadlineExceeded)
		w.outcomes(lock.Failed)
	})
}

func TestServerWithAWrongClockNeverBlocksTheOthers(t *testing.T) {
	inWorld(t, func(w *world) {
		for n := range 300 {
			w.once(w.rival, minute(n).AddDate(1, 0, 0), true)
			w.once(w.locker, minute(n), true)
		}
	})
}

func TestForgetClearsARecordFilledByAWrongClock(t *testing.T) {
	inWorld(t, func(w *world) {
		for n := range 40 {
			w.once(w.rival, minute(n).AddDate(1, 0, 0), true)
		}
		_, err := w.locker.Once(w.ctx, "job", minute(1), work(0))
		w.is(err, lock.ErrInvalid)
		w.is(w.locker.Forget(w.ctx, "job"))
		w.once(w.locker, minute(1), true)
	})
}

func TestFormatOneStillOpens(t *testing.T) {
	inWorld(t, func(w *world) {
		w.plant(`{"v":1,"runs":[` +
			`{"tick":240000000000,"host":"web-1","pid":7,"start":241000000000,"end":242000000000,"outcome":"failed","message":"boom"},` +
			`{"tick":300000000000,"id":"00ff","host":"web-2","pid":8,"start":301000000000,"outcome":"running"}` +
			`],"spent":[180000000000],"floor":60000000000,"ahead":[600000000000,720000000000]}`)
		runs, err := w.locker.Runs(w.ctx, "job")
		at := func(s int64) time.Time { return time.Unix(s, 0).UTC() }
		want := []lock.Run{
			{Tick: at(300), Host: "web-2", PID: 8, Start: at(301), Outcome: lock.Interrupted},
			{Tick: at(240), Host: "web-1", PID: 7, Start: at(241), End: at(242), Outcome: lock.Failed, Message: "boom"},
		}
		if w.is(err); !slices.Equal(runs, want) {
			w.Errorf("Runs = %+v", runs)
		}
		for _, unknown := range []time.Time{minute(1), minute(11)} {
			_, err = w.locker.Once(w.ctx, "job", unknown, work(0))
			w.is(err, lock.ErrInvalid)
		}
		w.once(w.locker, minute(2), true)
		w.once(w.locker, minute(3), false)
	})
}

func TestNewerFormatIsRefusedAndKept(t *testing.T) {
	inWorld(t, func(w *world) {
		const newer = `{"runs":{"of":"another shape"},"v":2}`
		w.plant(newer)
		_, err := w.locker.Once(w.ctx, "job", minute(1), work(0))
		w.is(err, errors.ErrUnsupported)
		_, err = w.locker.Runs(w.ctx, "job")
		w.is(err, errors.ErrUnsupported)
		w.is(w.locker.Forget(w.ctx, "job"), errors.ErrUnsupported)
		if stored, _ := w.net.Load(w.ctx, "job"); string(stored) != newer {
			w.Errorf("the record became %s", stored)
		}
	})
}

func TestDamagedRecordIsAnErrorUntilForgotten(t *testing.T) {
	inWorld(t, func(w *world) {
		w.plant("{")
		if ran, err := w.locker.Once(w.ctx, "job", minute(1), work(0)); ran || err == nil {
			w.Errorf("Once = %v, %v", ran, err)
		}
		w.is(w.locker.Forget(w.ctx, "job"))
		w.once(w.locker, minute(1), true)
	})
}

func TestOnceWaitsForADeadStoreOnlyOnce(t *testing.T) {
	dead := slices.Repeat([]fault{hang}, 10)
	for _, swaps := range [][]fault{dead, append([]fault{delayReply(0)}, dead...)} { // at the claim, and at the end
		inWorld(t, func(w *world) {
			w.net.next("Swap", swaps...)
			w.net.next("Release", dead...)
			began := time.Now()
			_, err := w.locker.Once(w.ctx, "job", minute(1), work(0))
			if time.Since(began) > 10*time.Second || errors.Is(err, lock.ErrNotHeld) {
				w.Errorf("Once took %v to give %v", time.Since(began), err)
			}
		})
	}
}

func TestTicksThatAFastClockRanNeverRunAgain(t *testing.T) {
	inWorld(t, func(w *world) {
		runs := map[int]int{}
		offer := func(n int) {
			_, _ = w.locker.Once(w.ctx, "job", minute(n), func(context.Context) error {
				runs[n]++
				return nil
			})
		}
		for n := range 400 {
			if offer(n); n < 100 {
				offer(n + 180)
			}
		}
		for n := range 400 {
			if runs[n] != 1 {
				w.Fatalf("tick %d ran %d times", n, runs[n])
			}
		}
	})
}
