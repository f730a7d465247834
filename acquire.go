package lock

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lock/lock/driver"
)

var (
	errTooSlow       = errors.New("the store took longer to answer than the TTL")
	errDroppedAtOnce = errors.New("the store dropped the lock as soon as it had granted it")
)

// acquire asks the store for the lock once. It returns a nil lease and no error
// if the lock is busy.
func (h *Handle) acquire(ctx context.Context, m mode, sent time.Time) (*lease, error) {
	ls, strays, err := h.begin(ctx, m, h.locker.newToken())
	if err != nil {
		return nil, err
	}
	// This Locker's strays would make the lock look busy with nobody holding it.
	for _, s := range strays {
		if err := retry(ctx, s.release); err != nil {
			h.locker.unregister(ls)
			return nil, err
		}
		sent = time.Now()
	}
	var won, unsure bool
	d := h.locker.driver
	err = retrySince(ctx, sent, func(ctx context.Context) (err error) {
		if unsure {
			sent = time.Now()
		}
		won, err = d.Acquire(ctx, ls.Claim)
		if err == nil && !won && unsure {
			// The holder may be our own earlier try, or have been until just now.
			if won, err = d.Extend(ctx, ls.Claim); err == nil && !won {
				sent = time.Now()
				won, err = d.Acquire(ctx, ls.Claim)
			}
		}
		if err == nil && won {
			err = ls.grant(sent)
		}
		unsure = unsure || err != nil && !driver.IsRefused(err)
		return err
	})
	switch {
	case err == nil && won:
		return ls, nil
	case unsure:
		ls.abandon()
	default:
		h.locker.unregister(ls)
	}
	return nil, err
}

// begin registers an attempt before anything is sent, so that no notice about its
// token can be missed. It also returns the strays on the name.
func (h *Handle) begin(ctx context.Context, m mode, token string) (*lease, []*stray, error) {
	ls := &lease{handle: h, mode: m, Claim: driver.Claim{Key: h.key, Token: token, TTL: h.ttl}}
	if h.locker.observers.Load() != nil {
		ls.trace = ctx
	}
	strays, err := h.locker.register(ls)
	return ls, strays, err
}

// Resume takes over an acquisition by its [Handle.Token], typically in another
// process, and extends it to ttl. It returns [ErrNotHeld] if the token no longer
// holds the lock. The first holder must stop work and not call Unlock.
//
// A Postgres lock can't leave its connection, so there the error matches
// [errors.ErrUnsupported].
func (l *Locker) Resume(ctx context.Context, name, token string, ttl time.Duration) (*Handle, error) {
	h := l.Mutex(name, ttl)
	if err := h.resume(ctx, token); err != nil {
		return nil, opError("resume", name, err)
	}
	return h, nil
}

func (h *Handle) resume(ctx context.Context, token string) error {
	l, began := h.locker, time.Now()
	switch err := h.check(ctx); {
	case err != nil:
		return err
	case !l.traits.Resumable:
		return fmt.Errorf("%w: this backend can't hand a lock to another process", errors.ErrUnsupported)
	case token == "":
		return fmt.Errorf("%w: the token is empty", ErrInvalid)
	}
	ls, _, err := h.begin(ctx, plain, token)
	if err != nil {
		return err
	}
	ls.shared.Store(true)
	err = retry(ctx, func(ctx context.Context) error {
		sent := time.Now()
		held, err := l.driver.Extend(ctx, ls.Claim)
		if err != nil {
			return err
		}
		if !held {
			return ErrNotHeld
		}
		return ls.grant(sent)
	})
	if err != nil {
		l.unregister(ls) // but no clean-up: the token is still the caller's to try again with
		return err
	}
	h.adopt(ctx, ls, began)
	return nil
}
