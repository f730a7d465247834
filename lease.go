package lock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lock/lock/driver"
)

// Why a lease is over.
var (
	errLapsed   = fmt.Errorf("%w: the lease ran out", ErrNotHeld)
	errGone     = fmt.Errorf("%w: the store no longer has it", ErrNotHeld)
	errUnlocked = fmt.Errorf("%w: it was unlocked", ErrNotHeld)
	errShutDown = fmt.Errorf("%w: %w", ErrNotHeld, ErrClosed)
)

type mode bool

const (
	plain   mode = false // lasts for its TTL
	renewed mode = true  // lasts while a function runs
)

// A lease is one attempt on a lock and, once granted, this process's view of the
// acquisition. It only moves forward: pending, held, over.
type lease struct {
	driver.Claim
	handle *Handle
	mode   mode
	trace  context.Context // the acquirer's, kept only for observers
	twin   *lease          // has the same token, through Resume; guarded by Locker.mu

	shared  atomic.Bool // the token may be in another's hands
	doubted atomic.Bool // a check with the store is due
	hurried atomic.Bool // the store has just failed its holder, who won't wait for the release

	mu       sync.Mutex
	wake     chan struct{} // while pending in the store's queue
	granted  time.Time
	deadline time.Time     // zero while pending
	renewAt  time.Duration // after granted; 0 if no renewal is planned
	timer    *time.Timer   // for the deadline or the renewal, whichever is first
	failure  error         // of the latest renewal
	over     error
	told     error // what the holder has heard; Close tells it before the lease is over
	lost     chan struct{}
	cancel   context.CancelCauseFunc
	fence    uint64
}

// usable is how much of a TTL the holder may rely on. The rest allows for clocks
// that run at different rates, and for a timer that fires late.
func usable(ttl time.Duration) time.Duration {
	return ttl - ttl/100 - min(ttl/25, 20*time.Millisecond) - time.Millisecond
}

// grant starts the lease from when the request that won it was sent, since the
// store's own clock can't have started earlier.
func (ls *lease) grant(sent time.Time) error {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if errors.Is(ls.over, ErrClosed) {
		return ErrClosed
	}
	if ls.over != nil {
		return errDroppedAtOnce
	}
	deadline := sent.Add(usable(ls.TTL))
	left := time.Until(deadline)
	if left <= 0 {
		return errTooSlow
	}
	ls.granted, ls.deadline = sent, deadline
	ls.timer = time.AfterFunc(left, ls.ring)
	if ls.doubted.Load() {
		ls.handle.locker.upkeep.run(ls.recheck)
	}
	return nil
}

// ring ends the lease or starts its renewal, if either is due. It never waits for I/O.
func (ls *lease) ring() {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if _, over := ls.leftLocked(); over == nil && ls.renewAt != 0 && time.Since(ls.granted) >= ls.renewAt {
		ls.renewAt = 0
		ls.handle.locker.upkeep.runWithin(ls.TTL/10, ls.renew)
	}
	ls.armLocked()
}

func (ls *lease) armLocked() {
	if ls.over != nil {
		return
	}
	next := ls.deadline
	if renewal := ls.granted.Add(ls.renewAt); ls.renewAt != 0 && renewal.Before(next) {
		next = renewal
	}
	ls.timer.Reset(time.Until(next))
}

// err returns why the lease is over, or nil. It reads the clock itself, since the
// timer may not have run yet in a process that has just been unfrozen.
func (ls *lease) err() error {
	_, err := ls.left()
	return err
}

func (ls *lease) left() (time.Duration, error) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return ls.leftLocked()
}

func (ls *lease) leftLocked() (time.Duration, error) {
	if ls.over != nil || ls.deadline.IsZero() {
		return 0, ls.over
	}
	if left := time.Until(ls.deadline); left > 0 {
		return left, nil
	}
	if ls.failure != nil {
		ls.loseLocked(fmt.Errorf("%w: renewing it failed: %w", errLapsed, ls.failure))
	} else {
		ls.loseLocked(errLapsed)
	}
	return 0, ls.over
}

// lose ends the lease against the holder's will, and returns why it is over.
func (ls *lease) lose(cause error) error {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.loseLocked(cause)
	return ls.over
}

func (ls *lease) loseLocked(cause error) {
	if ls.over != nil {
		return
	}
	ls.endLocked(cause)
	if !ls.deadline.IsZero() { // a pending lease is unregistered by its attempt
		ls.handle.locker.unregister(ls)
		ls.handle.emit(ls.trace, EventLost, ls.granted, cause)
	}
}

func (ls *lease) endLocked(cause error) {
	ls.over = cause
	ls.tellLocked(cause)
	if ls.timer != nil {
		ls.timer.Stop()
	}
}

func (ls *lease) tellLocked(cause error) {
	if ls.told != nil {
		return
	}
	ls.told = cause
	if ls.cancel != nil {
		ls.cancel(cause)
	}
	if ls.lost != nil {
		close(ls.lost)
	}
}

// lockerClosed ends the lease, unless a function may be running under it. That
// one is only asked to stop, and keeps the lock until it has.
func (ls *lease) lockerClosed() {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.mode == renewed && !ls.deadline.IsZero() {
		ls.tellLocked(errShutDown)
	} else {
		ls.loseLocked(errShutDown)
	}
}

func (ls *lease) lostSignal() <-chan struct{} {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if _, err := ls.leftLocked(); cmp.Or(err, ls.told) != nil {
		return alreadyLost
	}
	if ls.lost == nil {
		ls.lost = make(chan struct{})
	}
	return ls.lost
}

// ask puts a question to the store that only a holder gets a yes to, and returns
// an error unless the lease was good both before and after.
func (ls *lease) ask(ctx context.Context, question func(driver.Driver) (held bool, err error)) error {
	if err := cmp.Or(ls.err(), ctx.Err()); err != nil {
		return err
	}
	held, err := question(ls.handle.locker.driver)
	if err == nil && !held {
		return ls.lose(errGone)
	}
	return cmp.Or(ls.err(), err)
}

func (ls *lease) extend(ctx context.Context) error {
	deadline := time.Now().Add(usable(ls.TTL))
	err := ls.ask(ctx, func(d driver.Driver) (bool, error) { return d.Extend(ctx, ls.Claim) })
	if err != nil {
		return err
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.over == nil && deadline.After(ls.deadline) {
		ls.deadline, ls.failure = deadline, nil
		ls.armLocked()
	}
	return ls.over
}

// verify checks with the store and returns the time that the holder can rely on.
func (ls *lease) verify(ctx context.Context) (time.Duration, error) {
	var inStore time.Duration
	err := retry(ctx, func(ctx context.Context) error {
		return ls.ask(ctx, func(d driver.Driver) (held bool, err error) {
			inStore, held, err = d.TTL(ctx, ls.Claim)
			return held, err
		})
	})
	if err != nil {
		return 0, err
	}
	left, err := ls.left()
	return min(left, inStore), err
}

func (ls *lease) drawFence(ctx context.Context) (uint64, error) {
	fence := ls.keepFence(0)
	if fence != 0 {
		if err := ls.err(); err != nil {
			return 0, err
		}
		return fence, nil
	}
	err := retry(ctx, func(ctx context.Context) error {
		return ls.ask(ctx, func(d driver.Driver) (held bool, err error) {
			fence, held, err = d.Fence(ctx, ls.Claim)
			return held, err
		})
	})
	if err != nil {
		return 0, err
	}
	return ls.keepFence(fence), nil
}

// keepFence returns the first fence that was drawn, so that racing callers agree.
func (ls *lease) keepFence(fence uint64) uint64 {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.fence = cmp.Or(ls.fence, fence)
	return ls.fence
}
