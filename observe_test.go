package lock_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lock/lock"
)

func TestObserverHearsOfEachEventInOrder(t *testing.T) {
	inWorld(t, func(w *world) {
		var got []string
		w.locker.Observe(func(_ context.Context, e lock.Event) {
			got = append(got, fmt.Sprint(e.Kind, " ", e.Name, " ", e.Duration, " ", e.Err != nil))
		})
		w.take(w.rival, time.Second)
		h := w.locker.Mutex("a", 3*time.Second)
		_, err := h.TryLock(w.ctx)
		w.is(err)
		w.net.next("Extend", loseRequest)
		w.is(h.Do(w.ctx, work(2*time.Second)))
		w.take(w.locker, time.Hour)
		w.is(w.rival.ForceUnlock(w.ctx, "a"))
		w.once(w.locker, minute(1), true)
		w.once(w.locker, minute(1), false)
		func() {
			defer func() { _ = recover() }()
			_, _ = w.locker.Once(w.ctx, "job", minute(2), func(context.Context) error { panic("boom") })
		}()
		w.store.Fail(errNetwork)
		w.is(h.Lock(w.ctx), errNetwork)
		w.is(w.locker.Close())

		want := []string{
			"busy a 0s false", "waited a 1s false", "acquired a 1s false", "renewal_failed a 0s true", "released a 2s false",
			"acquired a 0s false", "lost a 0s true", "tick_ran job 0s false", "tick_skipped job 0s false",
			"tick_ran job 0s true", "failed a 0s true",
		}
		if !slices.Equal(got, want) {
			w.Errorf("got  %q\nwant %q", got, want)
		}
	})
}

func TestStuckObserverDelaysNothingAndIsToldWhatItMissed(t *testing.T) {
	inWorld(t, func(w *world) {
		unstick, seen := make(chan struct{}), 0
		w.locker.Observe(func(_ context.Context, e lock.Event) {
			<-unstick
			seen += 1 + e.Missed
		})
		w.net.next("Extend", loseRequest)
		w.is(w.locker.Mutex("a", time.Second).Do(w.ctx, work(time.Minute)))
		for range 10_000 {
			w.is(w.take(w.locker, time.Second).Unlock(w.ctx))
		}
		close(unstick)
		synctest.Wait()
		kept := seen
		w.take(w.locker, time.Second)
		if synctest.Wait(); kept > 17_000 || seen != 20_004 {
			w.Errorf("%d events were kept, and %d of 20004 accounted for", kept, seen)
		}
	})
}

func TestLogObserverLogsRunsAndTrouble(t *testing.T) {
	inWorld(t, func(w *world) {
		var log strings.Builder
		w.locker.Observe(lock.LogObserver(slog.New(slog.NewTextHandler(&log, nil))))
		<-w.take(w.locker, time.Second).Lost()
		synctest.Wait()
		w.once(w.locker, minute(1), true)
		w.is(w.locker.Close())
		lines := strings.Split(strings.TrimSpace(log.String()), "\n")
		if len(lines) != 2 || !strings.Contains(lines[0], `WARN msg="lock lost" name=a`) || !strings.Contains(lines[1], `INFO msg="lock tick_ran" name=job`) {
			w.Errorf("the log is:\n%s", &log)
		}
	})
}
