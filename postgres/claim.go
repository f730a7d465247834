package postgres

import (
	"context"
	"time"

	"github.com/lock/lock/driver"
)

// A claim is a token that holds its lock, or is asking for it, on one session.
// store.mu guards it.
type claim struct {
	driver.Claim
	id       int64
	session  *session
	flying   bool // a statement that asks for the lock is under way
	unwanted bool // Release has been called
	expires  time.Time
	expiry   *time.Timer // nil until the lock is held
}

func (s *session) addClaim(dc driver.Claim, id int64) *claim {
	c := &claim{Claim: dc, id: id, session: s}
	s.d.claims[c.Token], s.claims[c] = c, struct{}{}
	return c
}

func (c *claim) held() bool { return c.expiry != nil }

// holdUntil records that the session has the lock, and when to release it.
func (c *claim) holdUntil(expires time.Time) {
	c.expires = expires
	if c.held() {
		c.expiry.Reset(time.Until(expires))
		return
	}
	c.expiry = time.AfterFunc(time.Until(expires), c.expire)
	c.session.held[c.id] = c
	c.session.d.held++
}

// expire keeps trying through a stall, which ends with an answer or with the session.
func (c *claim) expire() {
	for s := c.session; s.life.Err() == nil; {
		if _, err := s.do(context.Background(), expire, c.Claim); err == nil {
			return
		}
	}
}

// forget takes the claim off the books, if it is still on them.
func (c *claim) forget() {
	s, d := c.session, c.session.d
	if _, ok := s.claims[c]; !ok {
		return
	}
	delete(s.claims, c)
	delete(d.claims, c.Token)
	if c.held() {
		c.expiry.Stop()
		delete(s.held, c.id)
		d.held--
	}
	if s.role == pinned {
		s.role = shared
	}
}
