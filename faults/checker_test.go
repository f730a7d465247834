package faults

import (
	"context"
	"errors"
	"math/rand/v2"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/lock/lock"
	"github.com/lock/lock/driver"
	"github.com/lock/lock/memory"
)

func TestCheckerPassesASoundDriver(t *testing.T) {
	checkDriver(func(d driver.Driver) driver.Driver { return d }).report(t)
}

func TestCheckerFailsBrokenDrivers(t *testing.T) {
	subtests := map[string]func(*testing.T){}
	for name, c := range map[string]struct {
		wrap func(driver.Driver) driver.Driver
		want breach
	}{
		"StealsLocks":     {func(d driver.Driver) driver.Driver { return stealsLocks{d} }, twoHolders},
		"ExpiresEarly":    {func(d driver.Driver) driver.Driver { return scalesTTL{d, 0.25} }, twoHolders},
		"ExpiresLate":     {func(d driver.Driver) driver.Driver { return scalesTTL{d, 1000} }, falseBusy},
		"FencesFall":      {func(d driver.Driver) driver.Driver { return fencesFall{d} }, fenceOrder},
		"ForgetsTicks":    {func(d driver.Driver) driver.Driver { return forgetsTicks{d} }, tickTwice},
		"FeignsBusy":      {func(d driver.Driver) driver.Driver { return feignsBusy{d} }, falseBusy},
		"DeniesItsUnlock": {func(d driver.Driver) driver.Driver { return deniesItsUnlock{d} }, falseNotHeld},
	} {
		subtests[name] = func(t *testing.T) {
			var v verdict
			eventually(t, time.Minute, "the checker finds "+string(c.want), func() error {
				if v = checkDriver(c.wrap); len(v.breaches[c.want]) == 0 {
					return errors.New("it found none")
				}
				return nil
			})
			t.Logf("%s, %d times", c.want, len(v.breaches[c.want]))
			if c.want == twoHolders || c.want == fenceOrder {
				must(t, v.picture(filepath.Join(t.TempDir(), "history.html")))
			}
		}
	}
	together(t, subtests)
}

// checkDriver runs the workers' workload in this process, on a wrapped memory store.
func checkDriver(wrap func(driver.Driver) driver.Driver) verdict {
	var (
		r       recorder
		running sync.WaitGroup
		store   = memory.NewStore()
		stop    = make(chan struct{})
	)
	time.AfterFunc(3*time.Second, func() { close(stop) })
	for worker := range 2 {
		running.Go(func() {
			l := lock.New(wrap(store.Driver()))
			defer l.Close()
			workload{Seed: *seed, Worker: worker, Callers: 16, Pause: 10 * time.Millisecond, MaxTTL: 400 * time.Millisecond}.run(l, &r, stop)
		})
	}
	running.Wait()
	return check(r.drain(), "memory")
}

func rarely() bool { return rand.IntN(50) == 0 }

type stealsLocks struct{ driver.Driver }

func (d stealsLocks) Acquire(ctx context.Context, c driver.Claim) (bool, error) {
	// The holder's token is its label here, and a release tells it nothing.
	if h, held, _ := d.Inspect(ctx, c.Key); held && !c.Run && rarely() {
		_, _ = d.Release(ctx, driver.Claim{Key: c.Key, Token: h.Label})
	}
	return d.Driver.Acquire(ctx, c)
}

type scalesTTL struct {
	driver.Driver
	by float64
}

func (d scalesTTL) Acquire(ctx context.Context, c driver.Claim) (bool, error) {
	c.TTL = time.Duration(float64(c.TTL) * d.by)
	return d.Driver.Acquire(ctx, c)
}

type fencesFall struct{ driver.Driver }

func (d fencesFall) Fence(ctx context.Context, c driver.Claim) (uint64, bool, error) {
	fence, held, err := d.Driver.Fence(ctx, c)
	if rarely() {
		fence = fence/2 + 1
	}
	return fence, held, err
}

type forgetsTicks struct{ driver.Driver }

func (d forgetsTicks) Swap(ctx context.Context, job string, prev, next []byte) (bool, error) {
	if rarely() {
		next = nil
	}
	return d.Driver.Swap(ctx, job, prev, next)
}

type feignsBusy struct{ driver.Driver }

func (d feignsBusy) Acquire(ctx context.Context, c driver.Claim) (bool, error) {
	if rarely() {
		return false, nil
	}
	return d.Driver.Acquire(ctx, c)
}

// deniesItsUnlock acts like a client that repeats a release whose reply was lost.
type deniesItsUnlock struct{ driver.Driver }

func (d deniesItsUnlock) Release(ctx context.Context, c driver.Claim) (bool, error) {
	if rarely() {
		_, _ = d.Driver.Release(ctx, c)
	}
	return d.Driver.Release(ctx, c)
}
