package memory

import (
	"slices"
	"time"

	"github.com/lock/lock/driver"
)

// waiterLife is how long a waiter keeps its place after it last asked.
const waiterLife = 3 * time.Second

// A slot is a lock that is held or waited for. Store.mu guards it.
type slot struct {
	token   string
	expires time.Time
	queue   []waiter
	timer   *time.Timer
}

type waiter struct {
	token   string
	client  *client
	expires time.Time
}

func (sl *slot) held() bool { return time.Now().Before(sl.expires) }

func (sl *slot) heldBy(token string) bool { return sl.held() && sl.token == token }

func (sl *slot) grant(c driver.Claim) {
	if expires := time.Now().Add(c.TTL); expires.After(sl.expires) {
		sl.token, sl.expires = c.Token, expires
	}
	sl.leave(c.Token)
}

func (sl *slot) free() { sl.token, sl.expires = "", time.Time{} }

// join adds a waiter, or keeps it in its place, and reports whether it is first.
func (sl *slot) join(token string, c *client) (first bool) {
	i := slices.IndexFunc(sl.queue, func(w waiter) bool { return w.token == token })
	if i < 0 {
		i, sl.queue = len(sl.queue), append(sl.queue, waiter{token: token, client: c})
	}
	sl.queue[i].expires = time.Now().Add(waiterLife)
	return i == 0
}

func (sl *slot) leave(token string) {
	sl.queue = slices.DeleteFunc(sl.queue, func(w waiter) bool { return w.token == token })
}

// withSlot calls f on the lock's slot, with dead waiters gone. It then wakes whoever
// is next if the lock is free, and sees to it that the slot goes once it is unused.
func (s *Store) withSlot(key driver.Key, f func(*slot)) {
	sl := s.locks[key]
	if sl == nil {
		sl = new(slot)
		s.locks[key] = sl
	}
	sl.queue = slices.DeleteFunc(sl.queue, func(w waiter) bool { return !time.Now().Before(w.expires) })
	f(sl)

	if sl.timer != nil {
		sl.timer.Stop()
	}
	due := sl.expires
	if !sl.held() {
		if len(sl.queue) == 0 {
			delete(s.locks, key)
			return
		}
		next := sl.queue[0]
		next.client.listener.Wake(next.token)
		due = next.expires
	}
	sl.timer = time.AfterFunc(time.Until(due), func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.withSlot(key, func(*slot) {})
	})
}
