package conformance

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lock/lock"
	"github.com/lock/lock/driver"
	"github.com/lock/lock/memory"
)

type (
	ctx   = context.Context
	claim = driver.Claim
	sound = driver.Driver
)

var brokenDrivers = []struct {
	caughtBy string
	wrap     func(sound) driver.Driver
}{
	{"Rule01_OneHolder", func(d sound) driver.Driver { return checkThenSet{d} }},
	{"Rule02_ErrorIsNeverBusy", func(d sound) driver.Driver { return errorAsBusy{d} }},
	{"Rule02_BusyIsNotAnError", func(d sound) driver.Driver { return busyAsError{d} }},
	{"Rule03_LapsedHolderLeavesSuccessorAlone", func(d sound) driver.Driver { return releaseAnyToken{d} }},
	{"Rule05_LeaseEndsAtItsTTL", func(d sound) driver.Driver { return noExpiry{d} }},
	{"Rule05_LeaseEndsAtItsTTL", func(d sound) driver.Driver { return earlyExpiry{d} }},
	{"Rule07_HolderHearsFirst", func(d sound) driver.Driver { return earlyExpiry{d} }},
	{"Rule05_ExtendRestoresTheTTL", func(d sound) driver.Driver { return extendOnlyChecks{d} }},
	{"Rule06_DoRenewsUntilFnReturns", func(d sound) driver.Driver { return extendOnlyChecks{d} }},
	{"Rule09_WinnerStartsWithAFullLease", func(d sound) driver.Driver { return grantIsAReservation{d} }},
	{"Rule10_LockersAreServedInOrder", func(d sound) driver.Driver { return pollsInsteadOfQueueing{d} }},
	{"Rule10_CancelledWaiterDelaysNobody", func(d sound) driver.Driver { return waiterNeverLeaves{d} }},
	{"Rule11_FencesRise", func(d sound) driver.Driver { return &fencePerProcess{sound: d} }},
	{"Rule12_InspectNamesTheHolder", func(d sound) driver.Driver { return anonymous{d} }},
	{"Rule12_ForceUnlockTellsTheHolder", func(d sound) driver.Driver { return deafToEviction{d} }},
	{"Rule13_NamesNeverInterfere", func(d sound) driver.Driver { return slashIsAPrefix{d} }},
	{"Rule15_Resume", func(d sound) driver.Driver { return extendAnyToken{d} }},
	{"Rule15_Resume", func(d sound) driver.Driver { return extendShortens{d} }},
	{"Once_EachTickRunsOnce", func(d sound) driver.Driver { return swapWithoutCompare{d} }},
	{"Once_SwapCompares", func(d sound) driver.Driver { return swapWithoutCompare{d} }},
	{"Rule03_OtherTokensChangeNothing", func(d sound) driver.Driver { return extendAnyToken{d} }},
	{"Rule08_RepeatedQueueFindsItsOwnGrant", func(d sound) driver.Driver { return pollsInsteadOfQueueing{d} }},
	{"Rule10_WaiterIsWoken", func(d sound) driver.Driver { return neverWakes{d} }},
	{"Rule10_DeadWaiterLosesItsPlace", func(d sound) driver.Driver { return waiterNeverDies{d} }},
}

var everyCase = slices.Concat(allCases, driverCases)

func TestEachBrokenDriverIsCaughtByItsCase(t *testing.T) {
	for _, b := range brokenDrivers {
		t.Run(fmt.Sprintf("%T", b.wrap(nil)), func(t *testing.T) {
			i := slices.IndexFunc(everyCase, func(c testCase) bool { return c.name == b.caughtBy })
			complaints := complaintsOf(t, everyCase[i], b.wrap)
			if len(complaints) == 0 {
				t.Fatalf("%s passed", b.caughtBy)
			}
			t.Log(complaints[0])
		})
	}
}

func TestSoundDriverPassesEveryCaseInFakeTime(t *testing.T) {
	for _, c := range everyCase {
		if complaints := complaintsOf(t, c, func(d sound) driver.Driver { return d }); len(complaints) > 0 {
			t.Errorf("%s: %q", c.name, complaints)
		}
	}
}

func complaintsOf(t *testing.T, c testCase, wrap func(sound) driver.Driver) []string {
	var r recorder
	synctest.Test(t, func(t *testing.T) {
		up, down := memory.NewStore(), memory.NewStore()
		down.Fail(fmt.Errorf("down"))
		e := lockerEnv(t, &r, Config{
			NewLocker:      func(*testing.T) *lock.Locker { return lock.New(wrap(up.Driver())) },
			NewUnreachable: func(*testing.T) *lock.Locker { return lock.New(wrap(down.Driver())) },
		})
		e.newDriver = func() driver.Driver { return wrap(up.Driver()) }
		var running sync.WaitGroup
		running.Go(func() { c.check(e) })
		running.Wait()
		for _, cleanup := range slices.Backward(r.cleanups) {
			cleanup()
		}
	})
	return r.complaints
}

type recorder struct {
	complaints []string
	cleanups   []func()
}

func (r *recorder) Helper()          {}
func (r *recorder) Cleanup(f func()) { r.cleanups = append(r.cleanups, f) }

func (r *recorder) Errorf(format string, args ...any) {
	r.complaints = append(r.complaints, fmt.Sprintf(format, args...))
}

func (r *recorder) Fatalf(format string, args ...any) {
	r.Errorf(format, args...)
	runtime.Goexit()
}

// asHolder returns the claim with the token of whoever holds the lock.
func asHolder(ctx ctx, d sound, c claim) claim {
	h, _, _ := d.Inspect(ctx, c.Key)
	c.Token = h.Label
	return c
}

func holds(ctx ctx, d sound, c claim) (bool, error) {
	_, held, err := d.TTL(ctx, c)
	return held, err
}

func lasting(c claim, ttl time.Duration) claim {
	c.TTL = ttl
	return c
}

type checkThenSet struct{ sound }

func (d checkThenSet) Acquire(ctx ctx, c claim) (bool, error) {
	if _, held, err := d.Inspect(ctx, c.Key); held || err != nil {
		return false, err
	}
	time.Sleep(time.Millisecond)
	_, err := d.sound.Acquire(ctx, c)
	return true, err
}

type errorAsBusy struct{ sound }

func (d errorAsBusy) Acquire(ctx ctx, c claim) (bool, error) {
	ok, _ := d.sound.Acquire(ctx, c)
	return ok, nil
}

type busyAsError struct{ sound }

func (d busyAsError) Acquire(ctx ctx, c claim) (bool, error) {
	if ok, err := d.sound.Acquire(ctx, c); ok || err != nil {
		return ok, err
	}
	return false, lock.ErrBusy
}

type releaseAnyToken struct{ sound }

func (d releaseAnyToken) Release(ctx ctx, c claim) (bool, error) {
	return d.sound.Release(ctx, asHolder(ctx, d, c))
}

type noExpiry struct{ sound }

func (d noExpiry) Acquire(ctx ctx, c claim) (bool, error) {
	return d.sound.Acquire(ctx, lasting(c, lock.MaxTTL))
}

type earlyExpiry struct{ sound }

func (d earlyExpiry) Acquire(ctx ctx, c claim) (bool, error) {
	return d.sound.Acquire(ctx, lasting(c, c.TTL*9/10))
}

type extendOnlyChecks struct{ sound }

func (d extendOnlyChecks) Extend(ctx ctx, c claim) (bool, error) { return holds(ctx, d, c) }

type grantIsAReservation struct{ sound }

func (d grantIsAReservation) Queue(ctx ctx, c claim) (bool, error) {
	return d.sound.Queue(ctx, lasting(c, 500*time.Millisecond))
}

type pollsInsteadOfQueueing struct{ sound }

func (d pollsInsteadOfQueueing) Queue(ctx ctx, c claim) (bool, error) { return d.Acquire(ctx, c) }

type waiterNeverLeaves struct{ sound }

func (d waiterNeverLeaves) Release(ctx ctx, c claim) (bool, error) {
	if held, err := holds(ctx, d, c); !held {
		return false, err
	}
	return d.sound.Release(ctx, c)
}

type fencePerProcess struct {
	sound
	last uint64
}

func (d *fencePerProcess) Fence(ctx ctx, c claim) (uint64, bool, error) {
	d.last++
	held, err := holds(ctx, d, c)
	return d.last, held, err
}

type anonymous struct{ sound }

func (d anonymous) Inspect(ctx ctx, k driver.Key) (driver.Holder, bool, error) {
	h, held, err := d.sound.Inspect(ctx, k)
	h.Label = ""
	return h, held, err
}

type deafToEviction struct{ sound }

func (d deafToEviction) Start(l driver.Listener) driver.Traits { return d.sound.Start(deaf{l}) }

type deaf struct{ driver.Listener }

func (deaf) Dropped(string, error) {}

type slashIsAPrefix struct{ sound }

func (d slashIsAPrefix) Acquire(ctx ctx, c claim) (bool, error) {
	if parent, _, nested := strings.Cut(c.Name, "/"); nested {
		if _, held, err := d.Inspect(ctx, driver.Key{Name: parent}); held || err != nil {
			return false, err
		}
	}
	return d.sound.Acquire(ctx, c)
}

type extendAnyToken struct{ sound }

func (d extendAnyToken) Extend(ctx ctx, c claim) (bool, error) {
	return d.sound.Extend(ctx, asHolder(ctx, d, c))
}

type extendShortens struct{ sound }

func (d extendShortens) Extend(ctx ctx, c claim) (bool, error) {
	if held, err := d.Release(ctx, c); !held {
		return false, err
	}
	return d.Acquire(ctx, c)
}

type swapWithoutCompare struct{ sound }

func (d swapWithoutCompare) Swap(ctx ctx, job string, _, next []byte) (bool, error) {
	time.Sleep(time.Millisecond)
	for {
		current, _ := d.Load(ctx, job)
		if done, err := d.sound.Swap(ctx, job, current, next); done || err != nil {
			return done, err
		}
	}
}

type neverWakes struct{ sound }

func (d neverWakes) Start(l driver.Listener) driver.Traits { return d.sound.Start(asleep{l}) }

type asleep struct{ driver.Listener }

func (asleep) Wake(string) {}

type waiterNeverDies struct{ sound }

func (d waiterNeverDies) Queue(ctx ctx, c claim) (bool, error) {
	time.AfterFunc(time.Second, func() { _, _ = d.sound.Queue(ctx, c) }) // on its behalf
	return d.sound.Queue(ctx, c)
}
