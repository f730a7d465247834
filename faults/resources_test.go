package faults

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/lock/lock"
)

func TestResources(t *testing.T) {
	for _, b := range backends { // one at a time, since they share this process's heap
		t.Run("Outage/"+string(b), func(t *testing.T) { outage(t, b.start(t)) })
	}
	if *soakFor > 0 {
		t.Run("Soak", func(t *testing.T) { onEachBackend(t, soak) })
	}
}

// outage has callers give up on a silent store again and again. What they leave
// behind must not add up, and their locks must be freed once the store is back.
func outage(t *testing.T, s store) {
	const (
		held, callers, callsEach = 1000, 500, 200

		heapLimit      = 40 * callers * callsEach // a fraction of the smallest request
		goroutineLimit = held / 2
	)
	l, n := s.openFaulty(t)
	var heap, goroutines int
	cutOff := func() {
		n.arm(trap{fault: blackHole, matches: anyRequest})
		heap, goroutines = liveHeap(), runtime.NumGoroutine()
	}
	impatiently := func(call func(context.Context) error) {
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Millisecond)
		defer cancel()
		if call(ctx) == nil {
			t.Error("a call succeeded without the store")
		}
	}
	measure := func(what string) {
		moreHeap, more := liveHeap()-heap, runtime.NumGoroutine()-goroutines
		t.Logf("after %s: %+d KiB, %+d goroutines", what, moreHeap>>10, more)
		if moreHeap > heapLimit || more > goroutineLimit {
			t.Errorf("that is over the limit of %d KiB and %d goroutines", heapLimit>>10, goroutineLimit)
		}
	}
	hammer := func(what string, name func(caller, call int) string) {
		atOnce(callers, func(caller int) {
			for call := range callsEach {
				h := l.Mutex(name(caller, call), time.Minute)
				if call%4 == 0 {
					impatiently(h.Lock)
				} else {
					impatiently(func(ctx context.Context) error { return tryLock(ctx, h) })
				}
			}
		})
		measure(fmt.Sprint(callers*callsEach, " calls on ", what))
	}

	cutOff()
	hammer("one name", func(int, int) string { return "one" })
	n.heal()

	handles := make([]*lock.Handle, held)
	atOnce(held, func(i int) {
		handles[i] = l.Mutex(fmt.Sprint("held", i), 5*time.Minute)
		if err := tryLock(t.Context(), handles[i]); err != nil {
			t.Error(err)
		}
	})
	cutOff()
	atOnce(held, func(i int) { impatiently(handles[i].Unlock) })
	measure(fmt.Sprint(held, " failed releases"))
	hammer("as many names", func(caller, call int) string { return fmt.Sprint(caller, "-", call) })

	n.heal()
	rival := s.open(t, direct)
	for i := range held {
		h := rival.Mutex(fmt.Sprint("held", i), time.Minute)
		eventually(t, 2*recovery, "the releases are made up for", func() error { return tryLock(t.Context(), h) })
	}
}

func atOnce(n int, f func(i int)) {
	var running sync.WaitGroup
	for i := range n {
		running.Go(func() { f(i) })
	}
	running.Wait()
}

func liveHeap() int {
	runtime.GC()
	runtime.GC() // the first only ages what is in a sync.Pool
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}
