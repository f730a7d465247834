package lock

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Do waits for the lock like [Handle.Lock], and runs fn while holding it. The
// lease is renewed for as long as fn runs, and released when fn returns or panics.
// So the TTL need not cover the work: it is how long a dead holder blocks others.
//
// If the lock is lost, fn's context is cancelled with a cause that matches
// [ErrNotHeld], and so does Do's error, even if fn returns nil. If ctx is
// cancelled, fn's context is too, and the lock is kept until fn has returned.
func (h *Handle) Do(ctx context.Context, fn func(context.Context) error) error {
	if fn == nil {
		return opError("wait for", h.name, errNoFunc)
	}
	ls, err := h.wait(ctx, renewed)
	if err != nil {
		return opError("wait for", h.name, err)
	}
	_, err = h.run(ctx, ls, fn)
	return err
}

// TryDo is [Handle.Do] without the wait: if the lock is busy it returns false and
// no error. ran says whether fn was called, whatever err is.
func (h *Handle) TryDo(ctx context.Context, fn func(context.Context) error) (ran bool, err error) {
	if fn == nil {
		return false, opError("try", h.name, errNoFunc)
	}
	ls, err := h.try(ctx, renewed)
	if ls == nil {
		return false, opError("try", h.name, err)
	}
	return h.run(ctx, ls, fn)
}

var (
	errNoFunc = fmt.Errorf("%w: the function is nil", ErrInvalid)
	errNoLock = fmt.Errorf("lock: %w: the context is not from Do, TryDo or Once", ErrNotHeld)
)

type leaseKey struct{}

// Fence is [Handle.Fence] for the lock that a function passed to Do, TryDo or
// Once runs under. ctx is that function's context, or one derived from it.
func Fence(ctx context.Context) (uint64, error) {
	ls, ok := ctx.Value(leaseKey{}).(*lease)
	if !ok {
		return 0, errNoLock
	}
	fence, err := ls.drawFence(ctx)
	return fence, opError("fence", ls.handle.name, err)
}

// TimeLeft returns how long a function passed to Do, TryDo or Once can rely on its
// lock if no further renewal succeeds, or 0 if ctx is under no lock that is held.
// It does no I/O. While renewals work it stays above half of the TTL, so work that
// is slow to stop can take a smaller value as an early warning.
func TimeLeft(ctx context.Context) time.Duration {
	ls, ok := ctx.Value(leaseKey{}).(*lease)
	if !ok {
		return 0
	}
	left, _ := ls.left()
	return left
}

func (h *Handle) run(ctx context.Context, ls *lease, fn func(context.Context) error) (ran bool, err error) {
	if !h.locker.admit() {
		_ = h.unlock(ctx, ls)
		return false, opError("hold", h.name, ErrClosed)
	}
	defer h.locker.running.Done()

	held, cancel := context.WithCancelCause(context.WithValue(ctx, leaseKey{}, ls))
	ls.keepAlive(cancel)
	defer func() {
		unlockErr := opError("unlock", h.name, h.unlock(ctx, ls))
		if lost := ls.interruption(); lost != nil {
			unlockErr = opError("hold", h.name, lost)
		}
		if unlockErr != nil {
			err = errors.Join(unlockErr, err)
		}
	}()
	return true, fn(held)
}

// admit counts a function as running, unless Close has begun.
func (l *Locker) admit() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.closed {
		l.running.Add(1)
	}
	return !l.closed
}

// interruption returns what cut the lease short, if anything but an Unlock did.
func (ls *lease) interruption() error {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if _, _ = ls.leftLocked(); errors.Is(ls.told, errUnlocked) {
		return nil
	}
	return ls.told
}

// keepAlive renews the lease until it is over, and calls cancel when it is lost.
func (ls *lease) keepAlive(cancel context.CancelCauseFunc) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.cancel = cancel
	if ls.told != nil {
		cancel(ls.told)
	}
	ls.planRenewalLocked(ls.granted.Add(ls.TTL / 3))
}

// renew runs a third of the way into the lease. If its request is not answered in
// another third, a second one races it: the first may be on a dead connection.
func (ls *lease) renew() {
	began, period := time.Now(), ls.TTL/3
	ls.mu.Lock()
	if ls.failure == nil && began.Add(period).After(ls.deadline) {
		ls.renewalFailedLocked(began.Add(-period), fmt.Errorf("no answer from the store in %v", period))
	}
	ls.planRenewalLocked(began.Add(period))
	ls.mu.Unlock()

	err := ls.extend(ls.handle.locker.life)

	ls.mu.Lock()
	defer ls.mu.Unlock()
	if overtaken := ls.deadline.After(began.Add(usable(ls.TTL))); err != nil && !overtaken {
		ls.renewalFailedLocked(began, err)
		ls.planRenewalLocked(began.Add(min(ls.TTL/20, time.Second/2)))
	}
}

func (ls *lease) planRenewalLocked(at time.Time) {
	ls.renewAt = at.Sub(ls.granted)
	ls.armLocked()
}

func (ls *lease) renewalFailedLocked(began time.Time, err error) {
	if ls.over == nil {
		ls.failure = err
		ls.handle.emit(ls.trace, EventRenewalFailed, began, err)
	}
}
