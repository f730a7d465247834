package lock

import (
	"context"
	"slices"
	"time"

	"github.com/lock/lock/driver"
)

// maxStrays bounds the names with clean-ups pending in an outage. A stray beyond
// it is left to its TTL.
const maxStrays = 1 << 16

// release ends a lease that was granted, and frees it in the store.
func (ls *lease) release(ctx context.Context) error {
	h := ls.handle
	ls.mu.Lock()
	_, over := ls.leftLocked()
	if over == nil {
		ls.endLocked(errUnlocked)
	}
	ls.mu.Unlock()
	if over != nil {
		// The store may have it yet. But if the token was passed on, the lock may
		// be alive because its new owner has extended it.
		if !ls.shared.Load() {
			h.locker.addStray(ls.Claim)
		}
		return over
	}

	if ls.hurried.Load() {
		ls.abandon()
		return nil
	}

	var released, unsure bool
	err := insist(ctx, func(ctx context.Context) (err error) {
		released, err = h.locker.driver.Release(ctx, ls.Claim)
		unsure = unsure || err != nil && !driver.IsRefused(err)
		return err
	})
	kind := EventReleased
	if err != nil {
		h.locker.addStray(ls.Claim)
	} else if !released && !unsure { // if unsure, it was our own earlier try that removed it
		kind, err = EventLost, errGone
	}
	h.emit(ctx, kind, ls.granted, err)
	h.locker.unregister(ls)
	return err
}

// abandon ends a lease that the store may hold or queue, without waiting for the store.
func (ls *lease) abandon() {
	ls.mu.Lock()
	ls.endLocked(errUnlocked)
	ls.mu.Unlock()
	ls.handle.locker.addStray(ls.Claim)
	ls.handle.locker.unregister(ls)
}

// A stray is a claim that nobody wants and that may be in the store. It is
// released in the background, until that works or the store must have dropped it.
type stray struct {
	driver.Claim
	locker *Locker
	until  time.Time
	pause  time.Duration
}

func (l *Locker) addStray(c driver.Claim) {
	s := &stray{Claim: c, locker: l, until: time.Now().Add(max(c.TTL, driver.Timeout)), pause: 10 * time.Millisecond}
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.strays) < maxStrays && l.life.Err() == nil {
		l.strays[c.Key] = append(l.strays[c.Key], s)
		l.sweepers.run(s.sweep)
	}
}

func (s *stray) sweep() {
	l := s.locker
	if l.life.Err() != nil || s.release(l.life) == nil || time.Now().After(s.until) {
		s.forget()
		return
	}
	s.pause = min(2*s.pause, time.Second)
	time.AfterFunc(s.pause, func() { l.sweepers.run(s.sweep) })
}

func (s *stray) release(ctx context.Context) error {
	_, err := s.locker.driver.Release(ctx, s.Claim)
	if err == nil {
		s.forget()
	}
	return err
}

func (s *stray) forget() {
	l := s.locker
	l.mu.Lock()
	defer l.mu.Unlock()
	l.strays[s.Key] = slices.DeleteFunc(l.strays[s.Key], func(other *stray) bool { return other == s })
	if len(l.strays[s.Key]) == 0 {
		delete(l.strays, s.Key)
	}
	l.noteIfDrained()
}
