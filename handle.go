package lock

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/lock/lock/driver"
)

var errUnlockFirst = fmt.Errorf("%w: this Handle's last lease is over but was never unlocked; call Unlock, or make a new Handle", ErrNotHeld)

// Handle is a [Mutex] on one name. It is safe for concurrent use, and goroutines
// that share one exclude each other like any other contenders.
//
// As with [sync.Mutex], each acquisition ends with one Unlock. Until then the
// Handle can't acquire again, even if its lease has lapsed, because a slow
// goroutine's Unlock would otherwise free the next goroutine's lock.
type Handle struct {
	locker *Locker
	name   string // as errors and events give it
	key    driver.Key
	ttl    time.Duration

	mu       sync.Mutex
	lease    *lease        // from the acquisition to its Unlock
	unlocked chan struct{} // made by those who wait for that Unlock
}

var _ Mutex = (*Handle)(nil)

// TryLock takes the lock if it is free, for a lease that ends after the TTL
// unless it is extended. It returns false with a nil error only when it knows of
// a holder. After an error the caller holds nothing and has nothing to undo.
func (h *Handle) TryLock(ctx context.Context) (bool, error) {
	ls, err := h.try(ctx, plain)
	return ls != nil, opError("try", h.name, err)
}

// Lock waits its turn for the lock, for as long as ctx allows, and takes a full
// lease that ends after the TTL unless it is extended. If ctx ends behind a
// holder, the error matches both [ErrBusy] and the context's error. A wait rides
// out a failure of the store that lasts for under 9 seconds.
func (h *Handle) Lock(ctx context.Context) error {
	_, err := h.wait(ctx, plain)
	return opError("wait for", h.name, err)
}

// Unlock ends the acquisition, whatever it returns: never call it again for the
// same one. If the store can't be reached, the release is retried in the
// background. If ctx is cancelled, Unlock still releases, and waits up to a
// second. [ErrNotHeld] means that the lock was not held up to the call.
func (h *Handle) Unlock(ctx context.Context) error {
	ls, err := h.current()
	if err == nil {
		err = h.unlock(ctx, ls)
	}
	return opError("unlock", h.name, err)
}

// TTL checks with the store and returns how much longer the caller can rely on
// holding the lock, which is always a little less than the store will keep it.
func (h *Handle) TTL(ctx context.Context) (left time.Duration, err error) {
	ls, err := h.current()
	if err == nil {
		left, err = ls.verify(ctx)
	}
	return left, opError("check", h.name, err)
}

// Extend puts the lease back to its full TTL. It never shortens a lease, and
// never revives one that has lapsed.
func (h *Handle) Extend(ctx context.Context) error {
	ls, err := h.current()
	if err == nil {
		err = retry(ctx, ls.extend)
	}
	return opError("extend", h.name, err)
}

// Fence returns a fencing token: a number above that of every earlier holder of
// this name. Send it with each write, and have the receiver refuse a number lower
// than one it has seen; that stops a holder who was paused past its lease. The
// first call for an acquisition goes to the store, and later ones repeat its answer.
func (h *Handle) Fence(ctx context.Context) (fence uint64, err error) {
	ls, err := h.current()
	if err == nil {
		fence, err = ls.drawFence(ctx)
	}
	return fence, opError("fence", h.name, err)
}

// Lost returns a channel that is closed once the current acquisition can no longer
// be relied on: shortly before its lease ends in the store, when the store is seen
// to have dropped it, on Unlock, and on [Locker.Close]. No I/O can delay the first
// of these. The channel is already closed if nothing is held.
func (h *Handle) Lost() <-chan struct{} {
	ls, err := h.current()
	if err != nil {
		return alreadyLost
	}
	return ls.lostSignal()
}

// Token returns the token of the current acquisition, or "" if there is none.
// Whoever has it can take the lock over with [Locker.Resume].
func (h *Handle) Token() string {
	ls, err := h.current()
	if err != nil {
		return ""
	}
	ls.shared.Store(true)
	return ls.Token
}

func (h *Handle) check(ctx context.Context) error {
	return cmp.Or(checkTTL(h.ttl), h.locker.check(ctx, h.name))
}

// current returns the acquisition that has not been unlocked, lapsed or not.
func (h *Handle) current() (*lease, error) {
	if ls := h.peek(); ls != nil {
		return ls, nil
	}
	return nil, cmp.Or(checkTTL(h.ttl), checkName(h.name), ErrNotHeld)
}

func (h *Handle) peek() *lease {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.lease
}

// try returns a nil lease and no error if the lock is busy.
func (h *Handle) try(ctx context.Context, m mode) (*lease, error) {
	if err := h.check(ctx); err != nil {
		return nil, err
	}
	began := time.Now()
	if held := h.peek(); held == nil {
		ls, err := h.acquire(ctx, m, began)
		if err != nil {
			h.emit(ctx, EventFailed, began, err)
			return nil, err
		}
		if ls != nil {
			if !h.adopt(ctx, ls, began) {
				return nil, errUnlockFirst
			}
			return ls, nil
		}
	} else if held.err() != nil {
		return nil, errUnlockFirst
	}
	h.emit(ctx, EventBusy, began, nil)
	return nil, nil
}

// adopt makes ls the Handle's acquisition. If another goroutine's is still in
// place, it gives ls back instead. That one is over, or ls would not have been granted.
func (h *Handle) adopt(ctx context.Context, ls *lease, began time.Time) bool {
	h.mu.Lock()
	other := h.lease
	h.lease = cmp.Or(other, ls)
	h.mu.Unlock()
	if other == nil {
		h.emit(ctx, EventAcquired, began, nil)
		return true
	}
	if ls.err() == nil { // else ls was the earlier of the two
		_ = other.lose(errGone)
	}
	ls.abandon()
	return false
}

// unlock ends ls, unless somebody has done so already.
func (h *Handle) unlock(ctx context.Context, ls *lease) error {
	h.mu.Lock()
	if h.lease != ls {
		h.mu.Unlock()
		return cmp.Or(ls.err(), ErrNotHeld)
	}
	h.lease = nil
	if h.unlocked != nil {
		close(h.unlocked)
		h.unlocked = nil
	}
	h.mu.Unlock()
	return ls.release(ctx)
}

// awaitUnlock waits while the Handle has an acquisition that is over but not unlocked.
func (h *Handle) awaitUnlock(ctx context.Context) error {
	ls := h.peek()
	if ls == nil || ls.err() == nil {
		return nil
	}
	h.mu.Lock()
	if h.lease != ls {
		h.mu.Unlock()
		return nil
	}
	if h.unlocked == nil {
		h.unlocked = make(chan struct{})
	}
	unlocked := h.unlocked
	h.mu.Unlock()

	select {
	case <-unlocked:
		return nil
	case <-h.locker.closing:
		return ErrClosed
	case <-ctx.Done():
		return fmt.Errorf("%w: this Handle's last lease was never unlocked: %w", ErrBusy, ctx.Err())
	}
}

var alreadyLost = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()
