package bench

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	mathrand "math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
)

var (
	rounds = flag.Int("rounds", 5, "how many times each library takes its turn")
	span   = flag.Duration("span", 700*time.Millisecond, "how long each turn lasts")
	idle   = flag.Duration("idle", 3*time.Second, "how long a client idles before its timed lock")
	only   = flag.String("only", "", "measure only the rows whose names contain this")
)

// A sample is one library's turn at one scenario.
type sample struct {
	value          float64 // operations a second, or a time in milliseconds
	p99            float64 // milliseconds
	allocs, writes float64 // for each operation
}

// A scenario measures a library, given a way to open its clients.
type scenario struct {
	name    string
	isTime  bool // so that less is better
	measure func(b *scope, open func() client) sample
}

// load has callers repeat an operation flat out, each with a context of its own
// that can be cancelled. prepare gets a name that only that caller uses.
func load(b *scope, callers int, prepare func(ctx context.Context, name string) func() error) sample {
	var (
		group          errgroup.Group
		counting, over atomic.Bool
		latencies      = make([][]time.Duration, callers)
		run            = rand.Text()[:8]
	)
	for i := range callers {
		ctx, cancel := context.WithCancel(b.Context())
		defer cancel()
		op := prepare(ctx, fmt.Sprint(run, "-", i))
		group.Go(func() error {
			for !over.Load() {
				began := time.Now()
				if err := op(); err != nil {
					return err
				}
				if counting.Load() {
					latencies[i] = append(latencies[i], time.Since(began))
				}
			}
			return nil
		})
	}
	time.Sleep(*span / 3) // connections, caches and scripts
	allocs, writes, began := allocations(), writeCalls(), time.Now()
	counting.Store(true)
	time.Sleep(*span)
	counting.Store(false)
	took := time.Since(began)
	allocs, writes = allocations()-allocs, writeCalls()-writes
	over.Store(true)
	b.must(group.Wait())

	all := slices.Concat(latencies...)
	n := float64(len(all))
	return sample{value: n / took.Seconds(), p99: millis(percentile(all, 99)), allocs: allocs / n, writes: writes / n}
}

func allocations() float64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.Mallocs)
}

// writeCalls counts this process's write system calls, on Linux. Nearly all are
// requests to the store, so every library is counted alike with no proxy in its way.
func writeCalls() (n float64) {
	text, _ := os.ReadFile("/proc/self/io")
	_, rest, _ := strings.Cut(string(text), "syscw:")
	_, _ = fmt.Sscan(rest, &n)
	return n
}

func percentile[T cmp.Ordered](values []T, p int) (value T) {
	if len(values) > 0 {
		value = slices.Sorted(slices.Values(values))[len(values)*p/100]
	}
	return value
}

func millis(d time.Duration) float64 { return d.Seconds() * 1000 }

func cycle(ctx context.Context, c client, name string) error {
	unlock, err := c(ctx, name, false)
	if unlock == nil || err != nil {
		return cmp.Or(err, errors.New("a free lock was busy"))
	}
	return unlock(ctx)
}

func callersText(n int) string {
	if n == 1 {
		return "1 caller"
	}
	return fmt.Sprint(n, " callers")
}

func cycles(callers int) scenario {
	return scenario{name: "lock+unlock/s, " + callersText(callers), measure: func(b *scope, open func() client) sample {
		c := open()
		return load(b, callers, func(ctx context.Context, name string) func() error {
			return func() error { return cycle(ctx, c, name) }
		})
	}}
}

// handOff times from the start of a release to the return of a waiter in another client.
var handOff = scenario{name: "hand-off, median ms", isTime: true, measure: func(b *scope, open func() client) sample {
	holder, waiter, name := open(), open(), rand.Text()
	var times []time.Duration
	for began := time.Now(); time.Since(began) < *span || len(times) < 10; {
		ctx, cancel := context.WithTimeout(b.Context(), 2*time.Second) // rueidislock's wait can hang
		unlock, err := holder(ctx, name, true)
		b.must(err)
		won := make(chan time.Time)
		go func() {
			unlock, err := waiter(ctx, name, true)
			at := time.Now()
			if err == nil {
				_ = unlock(ctx)
			}
			won <- at
		}()
		time.Sleep(poll + mathrand.N(poll))
		released := time.Now()
		b.must(unlock(ctx))
		times = append(times, (<-won).Sub(released))
		cancel()
	}
	return sample{value: millis(percentile(times, 50)), p99: millis(percentile(times, 99))}
}}

// crowd has 16 clients take turns to hold one name for 1 ms, with 1 ms between.
var crowd = scenario{name: "16 clients on one name, wait p99 ms", isTime: true, measure: func(b *scope, open func() client) sample {
	var (
		group errgroup.Group
		waits = make([][]time.Duration, 16)
		name  = rand.Text()
	)
	clients := make([]client, len(waits))
	for i := range clients {
		clients[i] = open()
		b.must(cycle(b.Context(), clients[i], name))
	}
	counted := time.Now().Add(*span / 2)
	until := counted.Add(3 * *span)
	ctx, cancel := context.WithDeadline(b.Context(), until.Add(2*time.Second))
	defer cancel()
	for i, c := range clients {
		group.Go(func() error {
			for began := time.Now(); began.Before(until); began = time.Now() {
				unlock, err := c(ctx, name, true)
				if time.Now().After(counted) {
					waits[i] = append(waits[i], time.Since(began))
				}
				if ctx.Err() != nil { // it hung
					return nil
				}
				if err != nil {
					return err
				}
				time.Sleep(time.Millisecond)
				if err := unlock(ctx); err != nil {
					return err
				}
				time.Sleep(time.Millisecond)
			}
			return nil
		})
	}
	b.must(group.Wait())
	return sample{value: millis(percentile(slices.Concat(waits...), 99))}
}}

// busy has callers try for locks that another client holds.
var busy = scenario{name: "busy TryLock/s, 12 callers", measure: func(b *scope, open func() client) sample {
	holder, c := open(), open()
	return load(b, 12, func(ctx context.Context, name string) func() error { // a pool of 16 can hold no more
		unlock, err := holder(b.Context(), name, false)
		b.must(err)
		b.own(func() { _ = unlock(b.Context()) })
		return func() error {
			if unlock, err := c(ctx, name, false); unlock != nil || err != nil {
				return cmp.Or(err, errors.New("a held lock was free"))
			}
			return nil
		}
	})
}}

// afterIdle times one cycle by a client whose caches and leases have gone stale.
var afterIdle = scenario{name: "lock+unlock after idling, ms", isTime: true, measure: func(b *scope, open func() client) sample {
	c, name := open(), rand.Text()
	b.must(cycle(b.Context(), c, name))
	time.Sleep(*idle)
	began := time.Now()
	b.must(cycle(b.Context(), c, name))
	return sample{value: millis(time.Since(began))}
}}

// firstLock times a new client's first cycle, connecting included.
var firstLock = scenario{name: "first lock+unlock of a new client, ms", isTime: true, measure: func(b *scope, open func() client) sample {
	var times []time.Duration
	for range 5 {
		began := time.Now()
		b.must(cycle(b.Context(), open(), rand.Text()))
		times = append(times, time.Since(began))
		time.Sleep(20 * time.Millisecond)
	}
	return sample{value: millis(percentile(times, 50))}
}}

// within gives f a scope, which ends when it returns.
func within(tb testing.TB, f func(*scope) sample) sample {
	b := &scope{TB: tb}
	defer runtime.GC()
	defer b.close()
	return f(b)
}
