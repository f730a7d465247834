package postgres

import (
	"context"
	"errors"
	"time"

	"github.com/lock/lock/driver"
	"github.com/lock/lock/internal/sleep"
)

const (
	maxWaiters = 8 // sessions in the server's queues; waits beyond them poll
	maxPinned  = 8 // sessions that keep the lock they waited for

	// reservation is how long a waiter whose turn has come has to confirm it, over
	// and above its round trips. It is what a frozen waiter costs the rest.
	reservation = 500 * time.Millisecond

	checkWaitEvery = time.Second
)

// A lock can't move between sessions, so a waiter's session usually keeps the lock
// that it wins, and is pinned until the release. When too many are pinned, the
// waiter lets the lock go again for a shared session to take.
//
// A second advisory lock, the gate ($1, $2), saves its turn meanwhile. Waiters pass
// through it on their way to the lock ($3), and this one keeps it shut. Others share
// it while they can, which spares a wake-up, and otherwise go one by one, in order.
const (
	waitAndKeep = `select case when pg_try_advisory_lock_shared($1, $2)
		then concat(pg_advisory_lock($3), pg_advisory_unlock_shared($1, $2))
		else concat(pg_advisory_lock($1, $2), pg_advisory_lock($3), pg_advisory_unlock($1, $2)) end`
	waitAndPass = `select pg_advisory_lock($1, $2), pg_advisory_lock($3), pg_advisory_unlock($3)`
)

var errLeftQueue = errors.New("the connection to Postgres is silent, and its backend is not waiting")

// A waiter keeps one claim's place in the server's queue, with a statement that blocks.
type waiter struct {
	driver.Claim
	id      int64
	session *session
	keeps   bool
	stop    context.CancelFunc
	done    chan struct{}
	err     error // of the latest check; guarded by store.mu
}

// keepWaiting reports whether c has a waiter, after starting one if it can.
func (d *store) keepWaiting(c driver.Claim) (waiting bool, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if w := d.waiters[c.Token]; w != nil {
		return true, w.err
	}
	if d.claims[c.Token] != nil || len(d.waiters) >= maxWaiters || time.Now().Before(d.pollUntil) {
		return false, nil
	}
	return d.startWaiter(c), nil
}

// pollAWhile follows a failure. Starting a waiter reports nothing, so it would hide
// an outage; and a poll may do without a new connection. d.mu is held.
func (d *store) pollAWhile() { d.pollUntil = time.Now().Add(2 * driver.Heartbeat) }

func (d *store) startWaiter(c driver.Claim) bool {
	keepers := d.countSessions(func(s *session) bool { return s.role == pinned })
	for _, w := range d.waiters {
		if w.keeps {
			keepers++
		}
	}
	ctx, stop := context.WithCancel(d.life)
	w := &waiter{
		Claim:   c,
		id:      lockID(d.prefix, c.Key),
		session: d.spareSession(waiting),
		keeps:   keepers < maxPinned,
		stop:    stop,
		done:    make(chan struct{}),
	}
	if !d.spawn(func() { w.run(ctx) }) {
		return false
	}
	d.waiters[c.Token] = w
	return true
}

// stopWaiting takes the token out of the server's queue. It may have won meanwhile.
func (d *store) stopWaiting(ctx context.Context, token string) error {
	d.mu.Lock()
	w := d.waiters[token]
	d.mu.Unlock()
	if w == nil {
		return nil
	}
	w.stop()
	select {
	case <-w.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (w *waiter) run(ctx context.Context) {
	s, d := w.session, w.session.d
	check := time.AfterFunc(checkWaitEvery, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.spawn(func() { w.watch(ctx) })
	})
	var err error
	select {
	case <-s.ready:
		if err = w.wait(ctx); err != nil || !w.keeps {
			s.setRole(lent) // from here on, a long silence is a stall
			s.park()
		}
	case <-ctx.Done():
		err = ctx.Err()
	}

	d.mu.Lock()
	delete(d.waiters, w.Token)
	if err != nil && ctx.Err() == nil {
		d.pollAWhile()
	}
	if err == nil && w.keeps && s.life.Err() == nil {
		s.role, s.timeout = pinned, 0
		s.addClaim(w.Claim, w.id).holdUntil(time.Now().Add(s.conn.reservation()))
	} else {
		s.role = shared
	}
	d.mu.Unlock()
	check.Stop()
	w.stop()
	close(w.done)
	d.listener.Wake(w.Token)
}

// wait returns nil once a session has the lock.
func (w *waiter) wait(ctx context.Context) error {
	s := w.session
	if w.keeps {
		return s.use(func(c *conn) error { return w.block(ctx, c, waitAndKeep) })
	}
	for {
		if err := s.use(func(c *conn) error { return w.block(ctx, c, waitAndPass) }); err != nil {
			return err
		}
		if won, err := s.d.Acquire(ctx, w.Claim); won || err != nil {
			return err
		}
	}
}

// block returns when the waiter's turn has come. The idle timeout, which doesn't
// run during a statement, then gives it only a reservation.
func (w *waiter) block(ctx context.Context, c *conn, sql string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	// A blocked listener would keep the server from discarding notifications.
	// LISTEN takes effect on commit, when the wait is over.
	c.send(unlisten)
	c.sendTimeout(c.reservation())
	c.commit()
	c.send(listen)
	high, low := gateID(w.id)
	c.send(sql, high, low, decimal(w.id))

	answered, interrupted := make(chan struct{}), make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(interrupted)
		w.interrupt(c, answered)
	})
	_, err := c.exchange()
	close(answered)
	if !stop() {
		<-interrupted // or the cancel request could hit a later statement
	}
	return err
}

// interrupt cancels the blocked statement. A request that overtakes the statement
// is ignored, so it may take several.
func (w *waiter) interrupt(c *conn, answered <-chan struct{}) {
	ctx, cancel := context.WithTimeout(w.session.life, stall+4*c.roundTrip)
	defer cancel()
	for pause := 5 * time.Millisecond; c.pg.CancelRequest(ctx) == nil && ctx.Err() == nil; pause *= 2 {
		select {
		case <-answered:
			return
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
	w.session.end(w.session.d.errNoAnswer)
}

// watch asks through another connection whether the waiter is in the queue, since
// a connection that has silently died looks just like a long wait.
func (w *waiter) watch(ctx context.Context) {
	s, d := w.session, w.session.d
	select {
	case <-s.ready:
	case <-ctx.Done():
	}
	d.mu.Lock()
	if s.conn != nil {
		d.spawn(func() { w.requeueInTurn(ctx) })
	}
	d.mu.Unlock()
	for misses := 0; ctx.Err() == nil && s.life.Err() == nil; {
		rows, err := d.read(ctx, "select where cardinality(pg_blocking_pids($1)) > 0", s.conn.pid)
		if err != nil || len(rows) > 0 {
			misses = 0
		} else {
			misses++ // once may be a grant that is on its way
		}
		d.mu.Lock()
		if w.err = err; sqlState(err) == tooManyConnections {
			w.err = nil // the server is up, and the wait needs no more of it
		}
		if misses == 2 && d.waiters[w.Token] == w {
			s.endLocked(errLeftQueue)
		}
		d.mu.Unlock()
		sleep.For(ctx, checkWaitEvery)
	}
}

func (c *conn) reservation() time.Duration {
	return min(reservation+2*c.roundTrip, 8*reservation).Truncate(time.Millisecond)
}
