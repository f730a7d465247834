package conformance

// The cases that need only a lock.Mutex.

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"github.com/lock/lock"
)

func oneHolder(e *env) {
	var contenders []lock.Mutex
	for range 6 {
		contenders = append(contenders, e.mutex(long))
	}
	e.contend(contenders)
}

// contend has all the mutexes race for their lock, round after round.
func (e *env) contend(contenders []lock.Mutex) {
	e.Helper()
	for round := range 25 {
		var winners, winner atomic.Int32
		e.together(len(contenders), func(i int) error {
			ok, err := contenders[i].TryLock(e.ctx)
			if ok {
				winners.Add(1)
				winner.Store(int32(i))
			}
			return err
		})
		if n := winners.Load(); n != 1 {
			e.Fatalf("round %d: %d of %d contenders got a free lock, want 1", round, n, len(contenders))
		}
		e.unlock(contenders[winner.Load()])
	}
}

func busyIsNotAnError(e *env) {
	holder, rival := e.mutex(long), e.mutex(long)
	e.take(holder)
	e.busy(rival)
	e.busy(holder) // not re-entrant
	e.unlock(holder)
	e.take(rival)
	e.unlock(rival)
}

func onlyTheOwnerReleases(e *env) {
	holder, rival := e.mutex(long), e.mutex(long)
	e.notHeld("a mutex that never locked", rival)
	e.take(holder)
	e.busy(rival)
	e.notHeld("a mutex that found the lock busy", rival)
	e.busy(rival)

	e.unlock(holder)
	e.take(rival)
	e.notHeld("a mutex that has unlocked", holder)
	e.busy(holder)
	e.unlock(rival)
}

func (e *env) notHeld(who string, m lock.Mutex) {
	e.Helper()
	_, err := m.TTL(e.ctx)
	e.fails("TTL by "+who, err, lock.ErrNotHeld)
	e.fails("Unlock by "+who, m.Unlock(e.ctx), lock.ErrNotHeld)
}

func lapsedHolderLeavesSuccessorAlone(e *env) {
	first, successor, rival := e.mutex(short), e.mutex(long), e.mutex(long)
	e.take(first)
	e.takeAfterExpiry(successor)
	e.notHeld("a holder whose lease lapsed", first)
	time.Sleep(settle) // for a release in the background
	e.busy(rival)
	e.unlock(successor)
}

func leaseEndsAtItsTTL(e *env) {
	holder, rival := e.mutex(short), e.mutex(long)
	e.take(holder) // so that connecting isn't counted as part of the lease
	e.unlock(holder)

	asked := time.Now()
	e.take(holder)
	e.takeAfterExpiry(rival)
	e.notBefore(asked, short)
	e.unlock(rival)
}

// notBefore checks that a lease that has just ended lasted for ttl.
func (e *env) notBefore(asked time.Time, ttl time.Duration) {
	e.Helper()
	if lasted := time.Since(asked); lasted < ttl {
		e.Fatalf("a lease of %v was given to a rival after %v", ttl, lasted)
	}
}

func ttlCountsDown(e *env) {
	m := e.mutex(long)
	asked := time.Now()
	e.take(m)
	time.Sleep(short + short/2)
	left, err := m.TTL(e.ctx)
	e.must("TTL", err)
	// The second of grace is for stores that count whole seconds.
	if least, most := long*9/10-time.Since(asked), long-time.Second; left < least || left > most {
		e.Fatalf("TTL = %v, want %v to %v", left, least, most)
	}
	e.unlock(m)
}

func cancelledCallTakesNothing(e *env) {
	m, rival := e.mutex(long), e.mutex(long)
	ok, err := m.TryLock(e.cancelled())
	if ok || !errors.Is(err, context.Canceled) {
		e.Fatalf("TryLock with a cancelled context = %v, %v; want false and the context's error", ok, err)
	}
	e.takeBy(rival, time.Now())
	e.unlock(rival)
}

// awkwardNames are names that a careless key layout confuses with each other, or
// with its own keys.
func awkwardNames(a string) []string {
	names := []string{a, strings.ToLower(a), " " + a, "/" + a, "{" + a + "}", "{}" + a, "}" + a + "{", "{" + a, "queue:" + a, "../" + a}
	for _, suffix := range []string{
		"/", "/b", "/b/c", "%2Fb", "%", ":", ":queue", ":fence", ".", " ", "\n", "*", "}", "{b}",
		"\x00", "\x00b", "\xff", "\xfe", "报告", "é", "e\u0301", `'; --`, `"]]\`,
	} {
		names = append(names, a+suffix)
	}
	longest := a + strings.Repeat("\xff", lock.MaxNameLen-len(a)-1)
	return append(names, longest+"1", longest+"2")
}

func namesNeverInterfere(e *env) {
	here, there := e.newServer(), e.newServer()
	names := awkwardNames(e.name)
	// Both orders, since a clash by prefix shows in only one of them.
	for _, order := range []func(int) int{func(i int) int { return i }, func(i int) int { return len(names) - 1 - i }} {
		held := make([]lock.Mutex, len(names))
		for i := range names {
			name := names[order(i)]
			held[i] = here(name, long)
			if ok, err := held[i].TryLock(e.ctx); !ok || err != nil {
				e.Fatalf("TryLock(%.80q) while other names are held = %v, %v", name, ok, err)
			}
		}
		for i, m := range held {
			name := names[order(i)]
			if ok, err := there(name, long).TryLock(e.ctx); ok || err != nil {
				e.Fatalf("TryLock(%.80q) while it is held = %v, %v", name, ok, err)
			}
			e.unlock(m)
		}
	}
}
