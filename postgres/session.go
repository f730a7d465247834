package postgres

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lock/lock"
	"github.com/lock/lock/driver"
	"github.com/lock/lock/internal/batch"
)

const (
	tendEvery = 200 * time.Millisecond
	stall     = time.Second // a statement that takes this long may never be answered

	// Up to keptSpares spare sessions are kept for spareLife, and others briefly.
	keptSpares = 2
	spareLife  = 2 * time.Minute
	extraLife  = 5 * time.Second

	// parkedTimeout is the idle timeout of a spare session.
	parkedTimeout = 2 * spareLife

	noClass = -1
)

var errUnused = errors.New("the connection to Postgres was closed for want of use")

// role is what a session is being used for.
type role int

const (
	shared  role = iota // holds any number of locks of one class; with none, it is spare
	waiting             // is in the server's queue, for a waiter
	pinned              // holds the one lock that it waited for
	lent                // runs a statement that takes no lock
)

// A session is one connection and the locks on it. Each has its own queue, so
// that one which stalls holds up no other.
type session struct {
	d      *store
	queue  *batch.Queue
	life   context.Context
	cancel context.CancelCauseFunc
	ready  chan struct{} // closed when connecting is over
	conn   *conn         // set under d.mu, before ready is closed

	io         sync.Mutex // held while the connection is in use
	reader     *time.Timer
	readerDone chan struct{}
	busySince  atomic.Int64 // by clock; 0 while not in use
	lastUsed   atomic.Int64
	parked     atomic.Bool

	// The books, guarded by d.mu.
	role   role
	class  int
	claims map[*claim]struct{}
	held   map[int64]*claim // the server would grant these to the session again

	timeout   time.Duration // covers every lease on the session
	planned   plan          // reused by each flush
	locksLeft bool          // it ended with claims on it; set before life ends
}

var epoch = time.Now()

// clock is monotonic time that fits an atomic.
func clock() int64 { return int64(time.Since(epoch)) }

// openSession returns at once; calls on the session wait for it to connect. d.mu is held.
func (d *store) openSession() *session {
	s := &session{
		d:          d,
		ready:      make(chan struct{}),
		readerDone: make(chan struct{}, 1),
		claims:     map[*claim]struct{}{},
		held:       map[int64]*claim{},
	}
	s.life, s.cancel = context.WithCancelCause(context.Background())
	s.queue = batch.New(batch.Config{Store: d.name, Workers: 1, Size: batchSize, Flush: s.flush})
	if d.spawn(s.run) {
		d.sessions = append(d.sessions, s)
	} else {
		s.cancel(lock.ErrClosed)
		close(s.ready)
		s.queue.Close()
	}
	return s
}

// run is the session's life, from connecting to closing.
func (s *session) run() {
	defer s.queue.Close()
	c, err := s.d.connect(s.life)
	if err != nil {
		s.end(err)
		close(s.ready)
		return
	}
	c.notified = s.notified
	s.d.mu.Lock()
	s.conn = c
	s.d.mu.Unlock()
	s.lastUsed.Store(clock())
	close(s.ready)

	tick := time.NewTicker(tendEvery)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			s.tend()
		case <-s.life.Done():
			s.close()
			return
		}
	}
}

// tend gives up a stalled session, and looks after a spare one.
func (s *session) tend() {
	d := s.d
	d.mu.Lock()
	defer d.mu.Unlock()
	idle := time.Duration(clock() - s.lastUsed.Load())
	switch {
	case s.role != waiting && s.hopeless():
		s.endLocked(d.errNoAnswer)
	case !s.spare() || idle < tendEvery:
	case idle > spareLife, idle > extraLife && d.countSessions((*session).spare) > keptSpares:
		s.endLocked(errUnused)
	case !s.parked.Load():
		s.role = lent
		d.spawn(func() {
			defer s.setRole(shared)
			s.park()
		})
	}
}

// hopeless reports whether a stalled session is better ended. It never is while a
// lease relies on it, since the answer may yet come. Once none does, ending it is
// the only way left to free the locks that have expired or been released.
func (s *session) hopeless() bool {
	busy := s.busyFor()
	if busy < stall {
		return false
	}
	overdue := busy > driver.Timeout
	for c := range s.claims {
		if !c.unwanted && time.Now().Before(c.expires) {
			return false
		}
		overdue = overdue || c.unwanted || c.held()
	}
	return overdue
}

// park readies a session that has no claims for any role, and keeps the server
// from timing it out.
func (s *session) park() {
	err := s.use(func(c *conn) error {
		c.send("select pg_advisory_unlock_all()")
		c.send(listen)
		c.sendTimeout(parkedTimeout)
		_, err := c.exchange()
		return err
	})
	if err != nil {
		s.end(err)
	}
}

func (s *session) spare() bool { return s.role == shared && len(s.claims) == 0 }

func (s *session) setRole(r role) {
	s.d.mu.Lock()
	defer s.d.mu.Unlock()
	s.role, s.class = r, noClass
}

func (s *session) busyFor() time.Duration {
	if since := s.busySince.Load(); since != 0 {
		return time.Duration(clock() - since)
	}
	return 0
}

// do has an op flushed, in a batch with whichever others are waiting.
func (s *session) do(ctx context.Context, kind batch.Kind, c driver.Claim) (bool, error) {
	res, err := s.queue.Do(ctx, batch.Op{Kind: kind, Claim: c})
	if errors.Is(err, lock.ErrClosed) { // the session's queue was, but the Locker may not be
		err = cmp.Or(context.Cause(s.life), err)
	}
	return res.OK, err
}

// use gives f the connection, for as long as f takes. Only the end of the session
// interrupts it.
func (s *session) use(f func(*conn) error) error {
	<-s.ready
	s.io.Lock()
	defer s.io.Unlock()
	if s.life.Err() != nil {
		return context.Cause(s.life)
	}
	s.stopReader()
	defer s.startReader()

	s.busySince.Store(clock())
	err := s.conn.broken
	if err == nil {
		err = f(s.conn)
	}
	if s.conn.broken != nil {
		s.end(s.conn.broken)
	}
	s.lastUsed.Store(clock())
	s.busySince.Store(0)
	s.parked.Store(s.conn.timeout == parkedTimeout)
	if err != nil && s.life.Err() != nil {
		return context.Cause(s.life)
	}
	return err
}

func (s *session) end(cause error) {
	s.d.mu.Lock()
	defer s.d.mu.Unlock()
	s.endLocked(cause)
}

// endLocked tells the holders, and only then lets the connection be closed.
func (s *session) endLocked(cause error) {
	if s.life.Err() != nil {
		return
	}
	d := s.d
	d.sessions = slices.DeleteFunc(d.sessions, func(other *session) bool { return other == s })
	locks := map[int64]bool{}
	for c := range s.claims {
		if c.held() {
			d.listener.Dropped(c.Token, cause)
		}
		locks[c.id] = locks[c.id] || c.unwanted && c.held()
		c.forget()
	}
	if s.conn != nil && (len(locks) > 0 || s.busyFor() > 0) {
		d.addGhost(s.conn.server, locks, s.timeout)
	}
	s.locksLeft = len(locks) > 0
	s.cancel(cause)
}

// close ends the connection. A backend lets go of its locks a moment after that,
// and a pooler may keep the backend as it is, so a working one is cleared first.
func (s *session) close() {
	c := s.conn
	defer time.AfterFunc(stall, func() { c.socket.Close() }).Stop()
	inUse := !s.io.TryLock()
	if inUse {
		c.socket.Close()
		s.io.Lock()
	}
	defer s.io.Unlock()
	s.stopReader()
	if c.broken == nil && !inUse && (s.locksLeft || c.pooled) {
		_, _ = c.script("discard all") // hanging up is all that is left to try
	}
	c.hangUp()
}
