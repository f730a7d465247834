package lock

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lock/lock/driver"
)

// Locker makes locks in one store. It is safe for concurrent use, and a program
// needs just one: its callers share round trips and connections.
type Locker struct {
	driver driver.Driver
	traits driver.Traits

	life      context.Context // ends when the driver is about to be closed
	endLife   context.CancelFunc
	closing   chan struct{}
	close     func() error
	running   sync.WaitGroup // functions passed to Do, TryDo and Once
	upkeep    pool           // renewals and rechecks
	sweepers  pool           // clean-ups
	observers atomic.Pointer[[]*feed]

	mu      sync.Mutex
	closed  bool
	leases  map[string]*lease // by token: those being acquired, held or released
	lines   map[driver.Key]*line
	strays  map[driver.Key][]*stray
	drained chan struct{} // set by Close, closed when no lease or stray is left
}

// New returns a Locker on d. It is for authors of backends: programs call a
// backend's constructor instead.
func New(d driver.Driver) *Locker {
	l := &Locker{
		driver:   d,
		closing:  make(chan struct{}),
		upkeep:   pool{size: 512},
		sweepers: pool{size: 128},
		leases:   map[string]*lease{},
		lines:    map[driver.Key]*line{},
		strays:   map[driver.Key][]*stray{},
	}
	l.life, l.endLife = context.WithCancel(context.Background())
	l.close = sync.OnceValue(l.shutDown)
	l.traits = d.Start(listener{l})
	return l
}

// Mutex returns a Handle on the named lock, whose leases last for ttl. It does no
// I/O, and Handles are cheap. A name or TTL out of range makes the Handle's calls
// fail with [ErrInvalid].
func (l *Locker) Mutex(name string, ttl time.Duration) *Handle {
	return &Handle{locker: l, name: name, key: driver.Key{Name: name}, ttl: ttl}
}

// Close fails waiters and later calls with [ErrClosed], signals [Handle.Lost], and
// waits for functions that run under a lock to return and release it; so don't
// call it from one. It then gives clean-ups a second to finish, and ends the
// Locker's goroutines and connections. A client that was passed in stays open.
//
// Close is not Unlock: leases from TryLock and Lock are left to run out, except on
// Postgres, where they end with the connection.
func (l *Locker) Close() error { return l.close() }

func (l *Locker) shutDown() error {
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	close(l.closing)
	for _, ls := range l.allLeases() {
		ls.lockerClosed()
	}
	l.running.Wait()

	drained := make(chan struct{})
	l.mu.Lock()
	l.drained = drained
	l.noteIfDrained()
	l.mu.Unlock()
	select {
	case <-drained:
	case <-time.After(grace):
	}

	l.endLife()
	err := l.driver.Close()
	l.upkeep.wait()
	l.sweepers.wait()
	l.flushObservers()
	return err
}

// noteIfDrained is called with l.mu held, whenever a lease or a stray is removed.
func (l *Locker) noteIfDrained() {
	if l.drained != nil && len(l.leases) == 0 && len(l.strays) == 0 {
		close(l.drained)
		l.drained = nil
	}
}

// check returns what stops a call on name before it starts, if anything.
func (l *Locker) check(ctx context.Context, name string) error {
	if err := checkName(name); err != nil {
		return err
	}
	select {
	case <-l.closing:
		return ErrClosed
	default:
		return ctx.Err()
	}
}

func checkName(name string) error {
	if len(name) == 0 || len(name) > MaxNameLen {
		return fmt.Errorf("%w: a name has 1 to %d bytes, not %d", ErrInvalid, MaxNameLen, len(name))
	}
	return nil
}

func checkTTL(ttl time.Duration) error {
	if ttl < MinTTL || ttl > MaxTTL {
		return fmt.Errorf("%w: a TTL is from %v to 7 days, not %v", ErrInvalid, MinTTL, ttl)
	}
	return nil
}

// opError names the operation and the lock in err, if there is one.
func opError(op, name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("lock: %s %.100q: %w", op, name, err)
}
