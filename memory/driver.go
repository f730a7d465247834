package memory

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/lock/lock/driver"
)

// client is one Locker's connection to a Store.
type client struct {
	store    *Store
	listener driver.Listener
}

// request does f as one atomic request, unless the store is down.
func (m *client) request(f func()) error {
	m.store.mu.Lock()
	defer m.store.mu.Unlock()
	if m.store.failure != nil {
		return driver.Refused(m.store.failure)
	}
	f()
	return nil
}

func (m *client) onLock(key driver.Key, f func(*slot) bool) (ok bool, err error) {
	err = m.request(func() { m.store.withSlot(key, func(sl *slot) { ok = f(sl) }) })
	return ok, err
}

// asHolder calls f, and reports true, if the claim holds the lock.
func (m *client) asHolder(c driver.Claim, f func(*slot)) (bool, error) {
	return m.onLock(c.Key, func(sl *slot) bool {
		held := sl.heldBy(c.Token)
		if held {
			f(sl)
		}
		return held
	})
}

func (m *client) Start(l driver.Listener) driver.Traits {
	m.store.mu.Lock()
	defer m.store.mu.Unlock()
	m.listener = l
	m.store.clients[m] = struct{}{}
	return driver.Traits{Resumable: true}
}

func (m *client) Acquire(_ context.Context, c driver.Claim) (bool, error) {
	return m.onLock(c.Key, func(sl *slot) bool {
		free := !sl.held() && len(sl.queue) == 0
		if free {
			sl.grant(c)
		}
		return free
	})
}

func (m *client) Queue(_ context.Context, c driver.Claim) (bool, error) {
	won, err := m.onLock(c.Key, func(sl *slot) bool {
		won := sl.heldBy(c.Token) || sl.join(c.Token, m) && !sl.held()
		if won {
			sl.grant(c)
		}
		return won
	})
	return won, errors.Unwrap(err) // not Refused, so that a wait rides out a short outage
}

func (m *client) Extend(_ context.Context, c driver.Claim) (bool, error) {
	return m.asHolder(c, func(sl *slot) { sl.grant(c) })
}

func (m *client) Release(_ context.Context, c driver.Claim) (bool, error) {
	return m.onLock(c.Key, func(sl *slot) bool {
		held := sl.heldBy(c.Token)
		if held {
			sl.free()
		}
		sl.leave(c.Token)
		return held
	})
}

func (m *client) TTL(_ context.Context, c driver.Claim) (left time.Duration, held bool, err error) {
	held, err = m.asHolder(c, func(sl *slot) { left = time.Until(sl.expires) })
	return left, held, err
}

func (m *client) Fence(_ context.Context, c driver.Claim) (fence uint64, held bool, err error) {
	held, err = m.asHolder(c, func(*slot) {
		m.store.fence++
		fence = m.store.fence
	})
	return fence, held, err
}

func (m *client) Inspect(_ context.Context, k driver.Key) (h driver.Holder, held bool, err error) {
	held, err = m.onLock(k, func(sl *slot) bool {
		h = driver.Holder{Label: sl.token, TTL: time.Until(sl.expires)}
		return sl.held()
	})
	return h, held, err
}

func (m *client) Evict(_ context.Context, k driver.Key) error {
	_, err := m.onLock(k, func(sl *slot) bool {
		for c := range m.store.clients { // any of them may have resumed it
			c.listener.Dropped(sl.token, driver.ErrEvicted)
		}
		sl.free()
		return true
	})
	return err
}

func (m *client) Load(_ context.Context, job string) (record []byte, err error) {
	err = m.request(func() { record = bytes.Clone(m.store.records[job]) })
	return record, err
}

func (m *client) Swap(_ context.Context, job string, prev, next []byte) (done bool, err error) {
	err = m.request(func() {
		switch done = bytes.Equal(m.store.records[job], prev); {
		case done && len(next) == 0:
			delete(m.store.records, job)
		case done:
			m.store.records[job] = bytes.Clone(next)
		}
	})
	return done, err
}

func (m *client) Close() error {
	m.store.mu.Lock()
	defer m.store.mu.Unlock()
	delete(m.store.clients, m)
	return nil
}
