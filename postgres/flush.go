package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/lock/lock/driver"
	"github.com/lock/lock/internal/batch"
)

const batchSize = 256

// expire is the op that releases a lock whose TTL has passed. Being in the
// session's queue, it can't cross with an Extend.
const expire = batch.Evict

var errOvertaken = errors.New("the lock expired while it was being taken")

// A lockFunc is an advisory lock function, for one key and for an array of them.
type lockFunc struct {
	oid uint32 // fixed in every version's catalog
	sql string
}

var (
	tryLock = lockFunc{2882, "select array(select pg_try_advisory_lock(unnest($1::int8[])))"}
	unlock  = lockFunc{2884, "select array(select pg_advisory_unlock(unnest($1::int8[])))"}
)

// A step is an op that needs the server.
type step struct {
	op *batch.Op
	*claim
}

// A plan is what one round trip does.
type plan struct {
	frees, takes []step
	keeps        []step        // held already: any statement restarts the idle timeout
	timeout      time.Duration // the idle timeout that the session's leases need
}

// flush does a batch in one round trip. It ignores the batch's time limit, which
// callers keep to by themselves: see hopeless.
func (s *session) flush(_ context.Context, ops []*batch.Op) error {
	<-s.ready
	p, err := s.plan(ops)
	if err != nil || len(p.frees)+len(p.takes)+len(p.keeps) == 0 {
		return err
	}
	var answer string
	sent := time.Now()
	err = s.use(func(c *conn) (err error) {
		answer, err = p.run(c)
		if err != nil && c.broken == nil {
			p.undo(c)
		}
		return err
	})
	return s.settle(p, answer, sent, err)
}

// plan answers the ops that the books can answer, and sorts the rest.
func (s *session) plan(ops []*batch.Op) (*plan, error) {
	d := s.d
	d.mu.Lock()
	defer d.mu.Unlock()
	if s.life.Err() != nil {
		return nil, context.Cause(s.life)
	}
	p := &s.planned
	*p = plan{frees: p.frees[:0], takes: p.takes[:0], keeps: p.keeps[:0]}
	if len(s.held) == 0 {
		s.timeout = minTimeout
	}
	for _, op := range ops {
		c := d.claims[op.Token]
		switch {
		case c == nil || c.session != s:
			if op.Kind == batch.Acquire {
				op.Err = errOvertaken
			}
		case !c.held():
			if op.Kind == batch.Release {
				c.forget()
			} else if op.Kind == batch.Acquire && s.held[c.id] == nil {
				if op.Err = s.checkRoom(); op.Err == nil {
					c.flying, s.timeout = true, max(s.timeout, c.TTL)
					d.taking++
					p.takes = append(p.takes, step{op, c})
				}
			}
		case op.Kind == batch.Release, op.Kind == expire && !time.Now().Before(c.expires):
			p.frees = append(p.frees, step{op, c})
		case op.Kind != expire:
			s.timeout = max(s.timeout, c.TTL)
			p.keeps = append(p.keeps, step{op, c})
		}
	}
	p.timeout = max(s.timeout, minTimeout)
	return p, nil
}

// checkRoom keeps the Locker to a quarter of the server's lock table. When that
// table is full, other sessions' queries fail, and so do new connections.
func (s *session) checkRoom() error {
	d, limit := s.d, s.conn.lockTable/4
	if d.held+d.taking < limit {
		return nil
	}
	err := fmt.Errorf("too many locks: a Locker holds at most %d, a quarter of the server's lock table; raise max_locks_per_transaction for more", limit)
	if d.held < limit {
		return err // those being asked for may prove busy
	}
	return driver.Refused(err)
}

// run returns the server's answer to p.takes: "t", or an array such as "{t,f}".
func (p *plan) run(c *conn) (answer string, err error) {
	var rows [][]string
	retimed := c.sendTimeout(p.timeout)
	switch alone := len(p.frees)+len(p.takes) == 1 && !retimed && !c.pooled; {
	case alone && len(p.frees) == 1:
		rows, err = c.call(unlock.oid, decimal(p.frees[0].id))
	case alone:
		rows, err = c.call(tryLock.oid, decimal(p.takes[0].id))
	default:
		// Behind a pooler, every batch proves that it reached the same backend.
		if c.pooled || len(p.frees)+len(p.takes) == 0 && !retimed {
			c.send("select pg_backend_pid()")
		}
		unlock.send(c, p.frees)
		tryLock.send(c, p.takes)
		rows, err = c.exchange()
	}
	if err != nil || len(rows) == 0 {
		return "", err
	}
	if c.pooled && rows[0][0] != c.pid {
		c.broken = errPooler
		return "", errPooler
	}
	return rows[len(rows)-1][0], nil
}

// undo follows a failed statement, which keeps whichever locks it had taken. It
// frees all that the batch was to take or free, so that the books are right again.
func (p *plan) undo(c *conn) {
	c.sendTimeout(p.timeout)
	unlock.send(c, p.frees)
	unlock.send(c, p.takes)
	if _, err := c.exchange(); err != nil {
		c.broken = cmp.Or(c.broken, err)
	}
}

func (f lockFunc) send(c *conn, steps []step) {
	if len(steps) == 0 {
		return
	}
	array := make([]byte, 0, 21*len(steps)+1)
	for _, st := range steps {
		array = strconv.AppendInt(append(array, ','), st.id, 10)
	}
	array[0] = '{'
	c.send(f.sql, string(append(array, '}')))
}

// settle enters the server's answer in the books.
func (s *session) settle(p *plan, answer string, sent time.Time, failure error) error {
	d := s.d
	d.mu.Lock()
	defer d.mu.Unlock()
	d.taking -= len(p.takes)
	if s.life.Err() != nil {
		return context.Cause(s.life)
	}
	for _, st := range p.frees {
		st.op.OK = true
		st.forget()
	}
	answer = strings.TrimPrefix(answer, "{")
	for i, st := range p.takes {
		st.flying = false
		if st.op.OK, st.op.Err = failure == nil && answer[2*i] == 't', failure; st.op.OK {
			st.holdUntil(sent.Add(st.TTL))
		} else {
			st.forget()
		}
	}
	for _, st := range p.keeps {
		if st.op.OK, st.op.Err = failure == nil, failure; st.op.OK && st.op.Kind != batch.TTL {
			st.holdUntil(sent.Add(st.TTL))
		}
	}
	return nil
}
