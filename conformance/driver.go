package conformance

// The cases that call a driver itself, for what shows through a Locker only in a
// race or a crash.

import (
	"crypto/rand"
	"testing"
	"time"

	"github.com/lock/lock/driver"
)

// RunDriver checks what [Run] can't reach through a Locker, such as a waiter that
// dies. newDriver returns a driver that has not been started, and all share a store.
func RunDriver(t *testing.T, newDriver func(t *testing.T) driver.Driver) {
	runCases(t, driverCases, func(t *testing.T) *env {
		e := newEnv(t, 0)
		e.newDriver = func() driver.Driver { return newDriver(t) }
		return e
	})
}

var driverCases = []testCase{
	{"Rule03_OtherTokensChangeNothing", otherTokensChangeNothing},
	{"Rule08_RepeatedQueueFindsItsOwnGrant", repeatedQueueFindsItsOwnGrant},
	{"Rule10_WaiterIsWoken", waiterIsWoken},
	{"Rule10_DeadWaiterLosesItsPlace", deadWaiterLosesItsPlace},
	{"Once_SwapCompares", swapCompares},
}

// A party is a started driver, and its claim on the case's lock.
type party struct {
	driver.Driver
	claim driver.Claim
	woken chan struct{}
}

func (p party) Wake(string) {
	select {
	case p.woken <- struct{}{}:
	default:
	}
}

func (party) Dropped(string, error) {}
func (party) Recheck()              {}

func (e *env) party() party {
	p := party{e.newDriver(), driver.Claim{Key: driver.Key{Name: e.name}, Token: rand.Text(), TTL: long}, make(chan struct{}, 1)}
	p.Start(p)
	e.Cleanup(func() { _ = p.Close() })
	return p
}

// says returns a check of a driver's answer.
func (e *env) says(what string, want bool) func(bool, error) {
	return func(got bool, err error) {
		e.Helper()
		if got != want || err != nil {
			e.Fatalf("%s = %v, %v; want %v", what, got, err, want)
		}
	}
}

// queue puts a new party in the queue of the case's lock, which is held.
func (e *env) queue() party {
	p := e.party()
	for range 3 {
		e.says("Queue behind a holder", false)(p.Queue(e.ctx, p.claim))
		time.Sleep(driver.Heartbeat)
	}
	return p
}

// awaitTurn calls Queue as a Locker does, until the claim is granted.
func (e *env) awaitTurn(p party, limit time.Duration) {
	e.Helper()
	for began := time.Now(); ; time.Sleep(driver.Heartbeat / 4) {
		won, err := p.Queue(e.ctx, p.claim)
		if e.must("Queue", err); won {
			return
		}
		e.within("waiting for a lock that nobody holds", began, limit)
	}
}

func (e *env) holder() party {
	p := e.party()
	e.says("Acquire on a free lock", true)(p.Acquire(e.ctx, p.claim))
	return p
}

func (e *env) release(p party) {
	e.Helper()
	e.says("Release by the holder", true)(p.Release(e.ctx, p.claim))
}

func otherTokensChangeNothing(e *env) {
	holder := e.holder()
	other := holder.claim
	other.Token = rand.Text()
	e.says("Extend with another token", false)(holder.Extend(e.ctx, other))
	_, held, err := holder.TTL(e.ctx, other)
	e.says("TTL with another token", false)(held, err)
	_, held, err = holder.Fence(e.ctx, other)
	e.says("Fence with another token", false)(held, err)
	e.says("Release with another token", false)(holder.Release(e.ctx, other))
	e.release(holder)
}

func repeatedQueueFindsItsOwnGrant(e *env) {
	p := e.party()
	e.awaitTurn(p, short)
	e.says("Queue by the holder, as after a lost reply", true)(p.Queue(e.ctx, p.claim))
	e.release(p)
}

func waiterIsWoken(e *env) {
	holder := e.holder()
	waiter := e.queue()
	closed(waiter.woken) // forgets any earlier wake-up
	e.release(holder)
	e.await("Listener.Wake", waiter.woken)
	e.awaitTurn(waiter, short)
	e.release(waiter)
}

func deadWaiterLosesItsPlace(e *env) {
	holder := e.holder()
	e.queue() // and never calls again
	waiter := e.queue()
	e.release(holder)
	e.awaitTurn(waiter, 5*time.Second)
	e.release(waiter)
}

func swapCompares(e *env) {
	p := e.party()
	for _, s := range []struct {
		prev, next string
		done       bool
	}{{"a", "b", false}, {"", "a", true}, {"", "b", false}, {"b", "", false}, {"a", "a", true}, {"a", "", true}} {
		e.says("Swap from "+s.prev+" to "+s.next, s.done)(p.Swap(e.ctx, e.name, []byte(s.prev), []byte(s.next)))
	}
	record, err := p.Load(e.ctx, e.name)
	e.says("whether a record is left after the last Swap", false)(len(record) > 0, err)
}
