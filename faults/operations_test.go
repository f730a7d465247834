package faults

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/lock/lock"
)

// unlockGrace is how long a release goes on for a caller who has left (rule 9).
const unlockGrace = time.Second

var operations = []struct {
	name string
	try  func(*trial)
}{
	{"TryLock", func(tr *trial) { acquire(tr, tryLock) }},
	{"Lock", func(tr *trial) { acquire(tr, func(ctx context.Context, h *lock.Handle) error { return h.Lock(ctx) }) }},
	{"LockInQueue", lockInQueue},
	{"Unlock", unlock},
	{"Extend", extend},
	{"Renewal", renewal},
	{"TTL", ttl},
	{"Fence", fence},
	{"Resume", resume},
	{"Inspect", inspect},
	{"ForceUnlock", forceUnlock},
	{"OnceClaim", func(tr *trial) { once(tr, lock.Running) }},
	{"OnceEnd", func(tr *trial) { once(tr, lock.Succeeded) }},
}

func acquire(tr *trial, take func(context.Context, *lock.Handle) error) {
	h := tr.subject.Mutex(tr.name, tr.ttl)
	tr.aimAtLock()
	err := tr.call(0, func(ctx context.Context) error { return take(ctx, h) })
	tr.judge(err)
	tr.finish(heldUnless(err, h))
}

func heldUnless(err error, h *lock.Handle) *lock.Handle {
	if err != nil {
		return nil
	}
	return h
}

// lockInQueue hits a waiter's request just as its turn has come.
func lockInQueue(tr *trial) {
	holder, h := tr.take(tr.rival, longTTL), tr.subject.Mutex(tr.name, tr.ttl)
	// The first request only finds the lock busy, and the next few join the queue.
	due := tr.step(1, map[backend]int{onRedis: 2, onEtcd: 5, onPostgres: 1})
	tr.aim(func(request []byte) bool { return due(request) && holder.Unlock(tr.Context()) == nil })
	err := tr.call(0, func(ctx context.Context) error {
		if tr.patient() { // a wait has no time limit of its own, and rides out a short outage
			defer time.AfterFunc(2*time.Second, func() { <-tr.fired; tr.network.heal() }).Stop()
		}
		return h.Lock(ctx)
	})
	if err != nil && (tr.patient() || !errors.Is(err, context.Canceled)) {
		tr.Fatalf("the wait didn't ride out the fault: %v", err)
	}
	tr.finish(heldUnless(err, h))
}

func unlock(tr *trial) {
	h := tr.take(tr.subject, tr.ttl)
	tr.aimAtLock()
	err := tr.call(unlockGrace, h.Unlock)
	tr.judge(err)
	if !closed(h.Lost()) {
		tr.Fatal("Lost is open after Unlock")
	}
	if err == nil {
		if _, held, err := tr.rival.Inspect(tr.Context(), tr.name); held || err != nil {
			tr.Fatalf("Unlock succeeded, and Inspect = %v, %v", held, err)
		}
	}
	tr.finish(nil)
}

func extend(tr *trial) {
	h := tr.take(tr.subject, tr.ttl)
	tr.aimAtLock()
	tr.judge(tr.call(0, h.Extend))
	tr.finish(h)
}

// renewal has a rival wait for the lock while the fault hits the holder's renewal.
func renewal(tr *trial) {
	tr.ttl = shortTTL
	h, next := tr.warmMutex(tr.subject, tr.ttl), tr.rival.Mutex(tr.name, longTTL)
	rivalIn := make(chan struct{})
	var rivalErr error
	err := h.Do(tr.Context(), func(ctx context.Context) error {
		if tr.n%2 == 1 { // so that the renewal is not its connection's first
			must(tr.T, h.Extend(ctx))
		}
		tr.aimAtLock()
		go func() {
			defer close(rivalIn)
			rivalErr = next.Lock(tr.Context())
		}()
		tr.awaitFault()
		if tr.fault == blackHole {
			tr.await("the rival to get in", rivalIn, tr.ttl+tr.store.Backend.slack(tr.ttl))
		}
		select {
		case <-rivalIn:
			must(tr.T, rivalErr)
			tr.heardFirst(h)
			tr.await("the function's context to end", ctx.Done(), 0)
		case <-ctx.Done():
		case <-time.After(tr.ttl): // it has outlived the lease that the request was to renew
		}
		tr.network.heal()
		return nil
	})
	switch lost := errors.Is(err, lock.ErrNotHeld); {
	case tr.fault == blackHole && !lost:
		tr.Fatalf("Do = %v, though a rival got in", err)
	case lost && !tr.fault.silent() && !tr.mayBeDropped():
		tr.Fatalf("one failed renewal cost the lock: %v", err)
	}
	tr.await("the rival to get in", rivalIn, tr.freeWithin())
	must(tr.T, rivalErr)
	must(tr.T, next.Unlock(tr.Context()))
	tr.finish(nil)
}

func ttl(tr *trial) {
	h := tr.take(tr.subject, tr.ttl)
	taken := time.Now()
	tr.aimAtLock()
	tr.judge(tr.call(0, func(ctx context.Context) error {
		most := tr.ttl - time.Since(taken)
		left, err := h.TTL(ctx)
		if err == nil && (left <= 0 || left > most) {
			tr.Errorf("TTL = %v, of a lease with %v left at most", left, most)
		}
		return err
	}))
	tr.finish(h)
}

func fence(tr *trial) {
	drawElsewhere := func() uint64 {
		h := tr.take(tr.rival, longTTL)
		fence, err := h.Fence(tr.Context())
		must(tr.T, errors.Join(err, h.Unlock(tr.Context())))
		return fence
	}
	before, h := drawElsewhere(), tr.take(tr.subject, tr.ttl)
	tr.aim(tr.step(0, map[backend]int{onRedis: 1, onEtcd: 1, onPostgres: 2}))
	var drawn uint64
	err := tr.call(0, func(ctx context.Context) (err error) {
		drawn, err = h.Fence(ctx)
		return err
	})
	tr.judge(err)
	tr.finish(h)
	if after := drawElsewhere(); after <= before || err == nil && (drawn <= before || drawn >= after) {
		tr.Fatalf("fences went %d, %d, %d", before, drawn, after)
	}
}

func resume(tr *trial) {
	first := tr.take(tr.rival, tr.ttl)
	tr.aimAtLock()
	var h *lock.Handle
	err := tr.call(0, func(ctx context.Context) (err error) {
		h, err = tr.subject.Resume(ctx, tr.name, first.Token(), tr.ttl)
		return err
	})
	tr.judge(err)
	if err != nil {
		h = first // a failed Resume leaves the lock with its owner
	}
	tr.finish(h)
}

func inspect(tr *trial) {
	h := tr.take(tr.rival, longTTL)
	tr.aimAtLock()
	tr.judge(tr.call(0, func(ctx context.Context) error {
		_, held, err := tr.subject.Inspect(ctx, tr.name)
		if err == nil && !held {
			tr.Error("Inspect says that a held lock is free")
		}
		return err
	}))
	must(tr.T, h.Unlock(tr.Context()))
	tr.finish(nil)
}

// forceUnlock checks that one call evicts one holder at most, though another waits.
func forceUnlock(tr *trial) {
	// Lockers of their own, since on Postgres a victim loses its connection.
	victim := tr.take(tr.store.open(tr.T, direct), longTTL)
	next := tr.store.open(tr.T, direct).Mutex(tr.name, longTTL)
	waited := make(chan error, 1)
	ctx, cancel := context.WithTimeout(tr.Context(), longTTL/2)
	defer cancel()
	go func() { waited <- next.Lock(ctx) }()

	tr.aim(tr.step(0, map[backend]int{onRedis: 1, onEtcd: 2, onPostgres: 2}))
	err := tr.call(0, func(ctx context.Context) error { return tr.subject.ForceUnlock(ctx, tr.name) })
	if err == nil {
		tr.await("the victim to hear", victim.Lost(), 0)
	} else if tr.fault == latency { // it is never retried, so any other fault may fail it
		tr.judge(err)
	}
	tr.network.heal()
	evicted := errors.Is(victim.Unlock(tr.Context()), lock.ErrNotHeld)
	must(tr.T, <-waited)
	if err := next.Unlock(tr.Context()); err != nil && evicted {
		tr.Fatalf("the next holder was evicted too: %v", err)
	}
}

// once aims at the write that puts outcome in the job's record.
func once(tr *trial, outcome lock.Outcome) {
	var runs atomic.Int64
	count := func(context.Context) error { runs.Add(1); return nil }
	tick := time.Now()
	tr.aim(recording(outcome))
	var ran bool
	err := tr.call(unlockGrace, func(ctx context.Context) (err error) {
		ran, err = tr.subject.Once(ctx, tr.name, tick, count, lock.RunTTL(tr.ttl))
		return err
	})
	tr.judge(err)
	if ran != (runs.Load() == 1) || err == nil && !ran {
		tr.Fatalf("Once = %v, %v after %d runs, with no other server on the job", ran, err, runs.Load())
	}
	if outcome == lock.Running && tr.fault == replyLost && tr.patient() && !ran {
		tr.Fatalf("a lost reply to the claim cost the run: %v", err)
	}
	if err == nil {
		recorded, err := tr.rival.Runs(tr.Context(), tr.name)
		if err != nil || len(recorded) != 1 || recorded[0].Outcome != lock.Succeeded {
			tr.Fatalf("Runs = %+v, %v; want one that succeeded", recorded, err)
		}
	}

	again := func() {
		_, err := tr.rival.Once(tr.Context(), tr.name, tick, count)
		must(tr.T, err)
	}
	again()
	tr.network.heal()
	again()
	if runs.Load() > 1 {
		tr.Fatalf("the tick ran %d times", runs.Load())
	}
	eventually(tr.T, tr.freeWithin(), "a later tick runs", func() error {
		if ran, err := tr.rival.Once(tr.Context(), tr.name, time.Now(), count); !ran {
			return errors.Join(errors.New("it was skipped"), err)
		}
		return nil
	})
}
