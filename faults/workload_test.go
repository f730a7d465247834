package faults

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/lock/lock"
)

// A workload is what one worker does with its Locker.
type workload struct {
	Seed    uint64
	Worker  int
	Callers int           // goroutines that hold locks briefly
	Pause   time.Duration // between a caller's turns, on average
	MaxTTL  time.Duration
}

const (
	// Keepers hold locks for much of their TTL or past it, so that some lease is
	// always there for a fault to lose.
	keepers = 8

	hotNames, keptNames, coldNames = 4, 64, 4096
	jobs, tickEvery                = 4, 100 * time.Millisecond

	// A fresh name is used once, so that whatever is kept for each name adds up. It
	// draws no fence, whose key Redis keeps for an hour.
	fresh = "fresh"
)

// A recorder collects a worker's history.
type recorder struct {
	mu     sync.Mutex
	unsent history
}

func (r *recorder) record(h history) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unsent.add(h)
}

func (r *recorder) drain() (h history) {
	r.mu.Lock()
	defer r.mu.Unlock()
	h, r.unsent = r.unsent, history{}
	return h
}

// run works until stop is closed, and ends every acquisition before it returns.
func (w workload) run(l *lock.Locker, r *recorder, stop <-chan struct{}) {
	var running sync.WaitGroup
	for id := range keepers + w.Callers {
		c := &caller{workload: w, id: id, locker: l, recorder: r, stop: stop, Rand: w.random(id)}
		running.Go(func() {
			for c.sleep(c.upTo(2 * w.Pause)) {
				c.takeTurn()
			}
		})
	}
	running.Wait()
}

func (w workload) random(stream int) *rand.Rand {
	return rand.New(rand.NewPCG(w.Seed, uint64(w.Worker)<<32|uint64(stream)))
}

type caller struct {
	workload
	*rand.Rand
	*recorder
	id     int
	locker *lock.Locker
	stop   <-chan struct{}
}

func (c *caller) upTo(d time.Duration) time.Duration { return time.Duration(c.Float64() * float64(d)) }
func (c *caller) percent(p int) bool                 { return c.IntN(100) < p }

// sleep reports whether the work is to go on.
func (c *caller) sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-c.stop:
	}
	return !closed(c.stop)
}

func (c *caller) takeTurn() {
	name := func(kind string, count int) string { return fmt.Sprint(kind, c.IntN(count)) }
	switch dice := c.IntN(100); {
	case c.id < keepers:
		c.attempt(name("kept", keptNames), c.upTo(c.MaxTTL*3/2))
	case dice < 2:
		c.claimTick(name("job", jobs))
	case dice < 7:
		c.attempt(name("hot", hotNames), c.upTo(time.Millisecond))
	case dice < 12:
		c.attempt(name("kept", keptNames), 0)
	case dice < 22:
		c.attempt(name(fresh, math.MaxInt), 0)
	default:
		c.attempt(name("cold", coldNames), c.upTo(time.Millisecond))
	}
}

// attempt tries for a lock in one of the four ways, and holds it for a while.
func (c *caller) attempt(name string, hold time.Duration) {
	a := attempt{Worker: c.Worker, Caller: c.id, Name: name, Waits: c.percent(40), Result: failed}
	a.TTL = c.MaxTTL >> c.IntN(3)
	h := c.locker.Mutex(name, a.TTL)

	// Some deadlines are so short that they end with the request on its way.
	patience := 2 * time.Second
	if a.Waits || c.percent(5) {
		patience = c.upTo(100 * time.Millisecond)
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()

	renews, ran := c.percent(30), true
	work := func(context.Context) error {
		c.hold(&a, h, hold)
		return nil
	}
	var err error
	a.Call = now()
	switch {
	case renews && a.Waits:
		err = h.Do(ctx, work)
	case renews:
		ran, err = h.TryDo(ctx, work)
	case a.Waits:
		err = h.Lock(ctx)
	default:
		ran, err = h.TryLock(ctx)
	}
	if !renews && ran && err == nil {
		c.hold(&a, h, hold)
		err = h.Unlock(context.Background())
	}
	a.End = now()

	if a.Result == won {
		a.Released = err == nil
		a.noteLoss(err)
		if renews {
			a.Renewed = a.End
		}
	} else {
		a.Return, a.Renewed = a.End, a.End
		if !ran && err == nil || errors.Is(err, lock.ErrBusy) {
			a.Result = busy
		} else {
			a.Failure = err.Error()
		}
	}
	c.record(history{Attempts: []attempt{a}})
	if a.Result == failed {
		c.sleep(10 * time.Millisecond) // an outage is no reason to spin
	}
}

func (c *caller) hold(a *attempt, h *lock.Handle, d time.Duration) {
	a.Result, a.Return = won, now()
	a.Renewed, a.Promised = a.Return, a.Call
	believes := func() bool {
		// The clock is read first, so the belief was held at that time or later.
		if at := now(); !closed(h.Lost()) {
			a.Believed = at
			return true
		}
		a.noteLoss(lock.ErrNotHeld)
		return false
	}
	believes()

	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if c.id < keepers || c.percent(50) && !strings.HasPrefix(a.Name, fresh) {
		at := now()
		fence, err := h.Fence(ctx)
		if a.noteLoss(err); err == nil {
			a.Fence, a.Believed, a.Fenced = fence, at, now()
		}
	}
	if c.percent(15) {
		at := now()
		err := h.Extend(ctx)
		if a.noteLoss(err); err == nil {
			a.Promised = at
		}
		a.Renewed = now()
	}
	if c.percent(5) {
		_, err := h.TTL(ctx)
		a.noteLoss(err)
	}
	for until := now() + d; believes() && now() < until; {
		if !c.sleep(min(until-now(), 5*time.Millisecond)) {
			return
		}
	}
	if a.Lost != 0 && c.id < keepers && c.percent(25) {
		c.sleep(a.TTL + 2*leeway) // so that it is the store that has to free the lock
	}
}

func (a *attempt) noteLoss(err error) {
	if errors.Is(err, lock.ErrNotHeld) {
		a.Lost = cmp.Or(a.Lost, now())
	}
}

// claimTick fires the current tick or, like a late server, one just before it.
func (c *caller) claimTick(job string) {
	r := run{Job: job, Call: now()}
	r.Tick = int64(r.Call/tickEvery) - c.Int64N(3)
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	_, _ = c.locker.Once(ctx, job, time.Unix(0, r.Tick*int64(tickEvery)), func(context.Context) error {
		r.At = now()
		c.record(history{Runs: []run{r}})
		return nil
	}, lock.RunTTL(c.MaxTTL))
}
