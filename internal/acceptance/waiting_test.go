//go:build unix

package acceptance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lock/lock"
	"github.com/lock/lock/internal/testproxy"
)

func TestSixteenContendersGetEvenTurnsAndRisingFences(t *testing.T) {
	onEveryStore(t, func(s store) {
		var (
			contenders  errgroup.Group
			turns       = make([]int, 16)
			last, total atomic.Uint64
			over        atomic.Bool
		)
		gate := s.take(time.Minute)
		began := time.Now()
		for i := range turns {
			h := s.open().Mutex(s.name, time.Minute)
			contenders.Go(func() (err error) {
				for err == nil && !over.Load() {
					err = h.Do(s.ctx, func(ctx context.Context) error {
						fence, err := lock.Fence(ctx)
						if before := last.Swap(fence); err == nil && fence <= before {
							return fmt.Errorf("fence %d came after %d", fence, before)
						}
						time.Sleep(time.Millisecond)
						turns[i]++
						over.Store(total.Add(1) >= 1000 && time.Since(began) > 7*time.Second)
						return err
					})
				}
				return err
			})
		}
		time.Sleep(2 * time.Second) // so that all start from the queue
		s.must(gate.Unlock(s.ctx))
		s.must(contenders.Wait())
		if slices.Min(turns)*10 < slices.Max(turns)*9 {
			s.Errorf("the turns were %v", turns)
		}
	})
}

func TestHurriedWaitsRacingWithReleasesLeaveTheNameFree(t *testing.T) {
	onEveryStore(t, func(s store) {
		var waiters errgroup.Group
		for range 4 {
			h := s.open().Mutex(s.name, time.Hour)
			waiters.Go(func() error {
				for n := range 500 {
					ctx, cancel := context.WithTimeout(s.ctx, time.Duration(500+n%10*n%1500)*time.Microsecond)
					err := h.Lock(ctx)
					cancel()
					if err == nil {
						time.Sleep(time.Millisecond)
						err = h.Unlock(s.ctx)
					}
					if err != nil && !errors.Is(err, context.DeadlineExceeded) {
						return err
					}
				}
				return nil
			})
		}
		s.must(waiters.Wait())
		done := time.Now()
		s.take(time.Minute)
		s.within("cleaning up", done, time.Second)
	})
}

func TestAThousandNamesCanBeWaitedOnWithFewConnections(t *testing.T) {
	onEveryStore(t, func(s store) {
		holder, proxy := s.open(), testproxy.New(s.T, s.Addr)
		waiter := s.behind(proxy).open()

		var waiters errgroup.Group
		held := make([]*lock.Handle, 1000)
		for i := range held {
			held[i] = holder.Mutex(fmt.Sprint(s.name, i), 5*time.Minute)
			waiters.Go(func() error { return held[i].Lock(s.ctx) })
		}
		s.must(waiters.Wait())
		var served atomic.Int32
		for i := range held {
			waiters.Go(func() error {
				defer served.Add(1)
				return waiter.Mutex(fmt.Sprint(s.name, i), time.Minute).Do(s.ctx, nothing)
			})
		}
		time.Sleep(2 * time.Second)
		if served.Load() > 0 || proxy.Conns() > 32 {
			s.Errorf("%d waiters have returned early, and there are %d connections", served.Load(), proxy.Conns())
		}
		for _, h := range held {
			waiters.Go(func() error { return h.Unlock(s.ctx) })
		}
		s.must(waiters.Wait())
	})
}

func TestAThousandGoroutinesWaitAsCheaplyAsOne(t *testing.T) {
	t.Parallel()
	onEveryStore(t, func(s store) {
		holder, proxy := s.take(time.Hour), testproxy.New(s.T, s.Addr)
		crowd := s.behind(proxy).spawn("crowd", "")
		crowd.expect("waiting")
		before := proxy.Requests()
		cpu, err := time.ParseDuration(crowd.line())
		s.must(err)
		requests := proxy.Requests() - before
		s.Logf("3 s of waiting took %d writes and %v of CPU", requests, cpu)
		if requests >= 30 || cpu > 300*time.Millisecond {
			s.Fail()
		}
		s.must(holder.Unlock(s.ctx))
		crowd.finish()
	})
}

func TestWaitOfFiveTTLsWinsAFullLease(t *testing.T) {
	t.Parallel()
	onEveryStore(t, func(s store) {
		holder, waiter := s.take(time.Minute), s.open().Mutex(s.name, time.Second)
		var waiting errgroup.Group
		waiting.Go(func() error { return waiter.Lock(s.ctx) })
		time.Sleep(5 * time.Second)
		freed := time.Now()
		s.must(holder.Unlock(s.ctx))
		s.must(waiting.Wait())
		if left, err := waiter.TTL(s.ctx); left < 950*time.Millisecond-time.Since(freed) || err != nil {
			s.Errorf("TTL = %v, %v", left, err)
		}
	})
}
