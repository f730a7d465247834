package lock

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/lock/lock/driver"
)

// A line is the goroutines of one Locker that wait for one lock, in order of
// arrival. Only the first talks to the store; the others sleep.
type line struct {
	turns list.List   // of chan struct{}, closed on reaching the front; guarded by Locker.mu
	busy  atomic.Bool // the store's last word was that the lock has a holder

	answered time.Time // when that word came; only the first in line uses it
}

func (h *Handle) wait(ctx context.Context, m mode) (*lease, error) {
	began := time.Now()
	for {
		if err := h.check(ctx); err != nil {
			return nil, err
		}
		// Outside the line, where it would hold up other Handles.
		if err := h.awaitUnlock(ctx); err != nil {
			return nil, err
		}
		ls, waited, err := h.waitInLine(ctx, m)
		if waited {
			h.emit(ctx, EventWaited, began, err)
		} else if err != nil {
			h.emit(ctx, EventFailed, began, err)
		}
		if err != nil {
			return nil, err
		}
		if ls != nil && h.adopt(ctx, ls, began) {
			return ls, nil
		}
	}
}

// waitInLine returns a nil lease and no error if the wait has to start over.
func (h *Handle) waitInLine(ctx context.Context, m mode) (ls *lease, waited bool, err error) {
	l := h.locker
	ln, place, turn, alone := l.joinLine(h.key)
	defer l.leaveLine(h.key, ln, place)

	select {
	case <-turn:
	case <-l.closing:
		return nil, true, ErrClosed
	case <-ctx.Done():
		return nil, true, ln.gaveUp(ctx)
	}
	if alone { // the lock is likely to be free
		ls, err = h.acquire(ctx, m, time.Now())
		if errors.Is(err, errDroppedAtOnce) {
			return nil, false, nil
		}
		if err == nil {
			ln.sawHolder()
		}
		if ls != nil || err != nil {
			return ls, false, err
		}
	}
	ls, err = h.waitInStore(ctx, m, ln)
	return ls, true, err
}

// waitInStore keeps a place in the store's queue until the lock is granted. The
// store wakes it; the heartbeat keeps its place, and finds a lock that was freed
// with no notice.
func (h *Handle) waitInStore(ctx context.Context, m mode, ln *line) (*lease, error) {
	l := h.locker
	ls, _, err := h.begin(ctx, m, l.newToken())
	if err != nil {
		return nil, err
	}
	wake := make(chan struct{}, 1)
	ls.mu.Lock()
	ls.wake = wake
	ls.mu.Unlock()
	heartbeat := time.NewTicker(driver.Heartbeat)
	defer heartbeat.Stop()

	for ls.err() == nil {
		sent := time.Now()
		won, err := l.driver.Queue(ctx, ls.Claim)
		if err == nil && won {
			if err = ls.grant(sent); err == nil {
				ln.sawHolder()
				return ls, nil
			}
		}
		switch {
		case err == nil:
			ln.sawHolder()
		case errors.Is(err, errTooSlow) && time.Since(ln.answered) < patience:
			ls.nudge()
		case ctx.Err() != nil, ls.err() != nil: // dealt with below
		case final(err) || time.Since(ln.answered) >= patience:
			ln.busy.Store(false)
			ls.abandon()
			return nil, err
		default:
			ln.busy.Store(false)
		}

		select {
		case <-wake:
		case <-heartbeat.C:
		case <-l.closing:
			ls.abandon()
			return nil, ErrClosed
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			ls.abandon()
			if !ln.busy.Load() && err != nil {
				return nil, withContextError(ctx, err)
			}
			return nil, ln.gaveUp(ctx)
		}
	}
	ls.abandon() // the store dropped the claim just as its turn came
	return nil, nil
}

func (ln *line) sawHolder() {
	ln.busy.Store(true)
	ln.answered = time.Now()
}

// gaveUp is the error of a waiter whose context has ended.
func (ln *line) gaveUp(ctx context.Context) error {
	if ln.busy.Load() {
		return fmt.Errorf("%w: %w", ErrBusy, ctx.Err())
	}
	return ctx.Err()
}

func (l *Locker) joinLine(key driver.Key) (ln *line, place *list.Element, turn chan struct{}, alone bool) {
	turn = make(chan struct{})
	l.mu.Lock()
	defer l.mu.Unlock()
	ln = l.lines[key]
	if alone = ln == nil; alone {
		ln = &line{answered: time.Now()}
		l.lines[key] = ln
		close(turn)
	}
	return ln, ln.turns.PushBack(turn), turn, alone
}

func (l *Locker) leaveLine(key driver.Key, ln *line, place *list.Element) {
	l.mu.Lock()
	defer l.mu.Unlock()
	wasFirst := ln.turns.Front() == place
	ln.turns.Remove(place)
	if next := ln.turns.Front(); next == nil {
		delete(l.lines, key)
	} else if wasFirst {
		close(next.Value.(chan struct{}))
	}
}
