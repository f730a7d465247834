package postgres

import (
	"context"
	"math/bits"
	"time"

	"github.com/lock/lock"
	"github.com/lock/lock/driver"
)

// minTimeout is the shortest idle timeout of a session that holds locks. It is
// under the second of slack that even the shortest TTL has.
const minTimeout = 900 * time.Millisecond

// classOf groups the TTLs that can share a session. Its idle timeout must cover the
// longest of them, and may be no more than twice the shortest.
func classOf(ttl time.Duration) int { return bits.Len64(uint64(ttl / minTimeout)) }

// sessionFor returns the session to take a lock on. A class has one, and a second
// only while the first is stalled. d.mu is held.
func (d *store) sessionFor(ttl time.Duration) *session {
	class := classOf(ttl)
	var stalled *session
	for _, s := range d.sessions {
		if s.role != shared || s.class != class {
			continue
		}
		if stalled != nil || s.busyFor() < stall {
			return s
		}
		stalled = s
	}
	s := d.spareSession(shared)
	s.class = class
	return s
}

// spareSession gives a role to a session that has no claims, opening one if it
// must. d.mu is held.
func (d *store) spareSession(r role) *session {
	var found *session
	for _, s := range d.sessions {
		if s.spare() {
			found = s
			break
		}
	}
	if found == nil {
		found = d.openSession()
	}
	found.role, found.class = r, noClass
	return found
}

func (d *store) countSessions(match func(*session) bool) (n int) {
	for _, s := range d.sessions {
		if match(s) {
			n++
		}
	}
	return n
}

// A lane bounds the sessions that are lent for one kind of statement. Reads have
// their own, so that commits that wait for a standby don't hold them up.
type lane chan struct{}

// borrow calls f on a connection that holds no lock. If ctx ends first, f goes
// on, so that the connection can be used again.
func (d *store) borrow(ctx context.Context, l lane, f func(*conn) ([][]string, error)) ([][]string, error) {
	ctx, cancel := d.withTimeout(ctx)
	defer cancel()
	select {
	case l <- struct{}{}:
	case <-ctx.Done():
		return nil, driver.Refused(d.blame(ctx, ctx.Err()))
	}

	var rows [][]string
	done := make(chan error, 1)
	d.mu.Lock()
	s := d.spareSession(lent)
	started := d.spawn(func() {
		err := s.use(func(c *conn) (err error) {
			rows, err = f(c)
			return err
		})
		s.setRole(shared)
		<-l
		done <- err
	})
	d.mu.Unlock()
	if !started {
		<-l
		return nil, lock.ErrClosed
	}

	select {
	case err := <-done:
		return rows, err
	case <-ctx.Done():
		return nil, d.blame(ctx, ctx.Err())
	}
}

// read runs a statement that waits for no commit.
func (d *store) read(ctx context.Context, sql string, args ...string) ([][]string, error) {
	return d.borrow(ctx, d.reads, func(c *conn) ([][]string, error) {
		c.send(sql, args...)
		return c.exchange()
	})
}
