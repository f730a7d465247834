package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/lock/lock"
	"github.com/lock/lock/driver"
	"github.com/lock/lock/internal/batch"
)

// store is the [driver.Driver]. The server knows only which connection holds a
// key, so the tokens and the TTLs are kept here.
type store struct {
	pool     *pgxpool.Pool
	ownsPool bool
	prefix   string
	listener driver.Listener

	name        string // for errors
	errNoAnswer error

	requeueEvery time.Duration

	life          context.Context
	endLife       context.CancelFunc
	wg            sync.WaitGroup
	fences        *batch.Queue
	burials       *batch.Queue
	reads, writes lane

	// mu also guards the sessions' books, and is never held during I/O.
	mu        sync.Mutex
	sessions  []*session
	claims    map[string]*claim  // by token
	waiters   map[string]*waiter // by token
	pollUntil time.Time          // see pollAWhile
	held      int
	taking    int // locks being asked for
	ghosts    []*ghost
	evictions map[string]chan struct{} // requests that await the holder's answer, by id
}

func newStore(pool *pgxpool.Pool) *store {
	d := &store{
		pool:         pool,
		prefix:       DefaultPrefix,
		requeueEvery: requeueEvery,
		reads:        make(lane, 2),
		writes:       make(lane, 3),
		claims:       map[string]*claim{},
		waiters:      map[string]*waiter{},
		evictions:    map[string]chan struct{}{},
	}
	if pool != nil {
		d.name = "Postgres at " + strings.Join(hosts(pool.Config().ConnConfig), ", ")
	}
	d.errNoAnswer = errors.New("no answer from " + d.name)
	d.life, d.endLife = context.WithCancel(context.Background())
	d.fences = batch.New(batch.Config{Store: d.name, Workers: 1, Size: batchSize, Flush: d.drawFences})
	d.burials = batch.New(batch.Config{Store: d.name, Workers: 1, Size: batchSize, Flush: d.buryAll})
	return d
}

func (d *store) Start(l driver.Listener) driver.Traits {
	d.listener = l
	return driver.Traits{}
}

func (d *store) Acquire(ctx context.Context, c driver.Claim) (bool, error) {
	id := lockID(d.prefix, c.Key)
	d.mu.Lock()
	haunted := d.ghostOf(id) != nil // now, since it may be buried before the answer comes
	cl := d.claims[c.Token]
	if cl == nil {
		cl = d.sessionFor(c.TTL).addClaim(c, id)
	}
	d.mu.Unlock()

	won, err := cl.session.do(ctx, batch.Acquire, c)
	if won {
		return true, err
	}
	d.mu.Lock()
	if !cl.held() && !cl.flying {
		cl.forget()
	}
	d.mu.Unlock()
	if err != nil || !haunted {
		return false, err
	}
	if err := d.bury(ctx, c.Key); err != nil {
		return false, err
	}
	return d.Acquire(ctx, c)
}

func (d *store) Queue(ctx context.Context, c driver.Claim) (bool, error) {
	if waiting, err := d.keepWaiting(c); waiting {
		return false, err
	}
	won, err := d.Acquire(ctx, c) // confirms a lock that a waiter has won, or polls
	if err != nil && ctx.Err() == nil {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.pollAWhile()
	}
	return won, err
}

func (d *store) Extend(ctx context.Context, c driver.Claim) (bool, error) {
	return d.asHolder(ctx, batch.Extend, c)
}

func (d *store) TTL(ctx context.Context, c driver.Claim) (time.Duration, bool, error) {
	held, err := d.asHolder(ctx, batch.TTL, c)
	return c.TTL, held, err
}

func (d *store) asHolder(ctx context.Context, kind batch.Kind, c driver.Claim) (bool, error) {
	d.mu.Lock()
	cl := d.claims[c.Token]
	d.mu.Unlock()
	if cl == nil {
		return false, nil
	}
	return cl.session.do(ctx, kind, c)
}

func (d *store) Release(ctx context.Context, c driver.Claim) (bool, error) {
	if err := d.stopWaiting(ctx, c.Token); err != nil {
		return false, err
	}
	d.mu.Lock()
	cl := d.claims[c.Token]
	if cl != nil {
		cl.unwanted = true
	}
	d.mu.Unlock()
	if cl != nil {
		if released, err := cl.session.do(ctx, batch.Release, c); released || err != nil {
			return released, err
		}
	}
	return false, d.bury(ctx, c.Key)
}

func (d *store) Fence(ctx context.Context, c driver.Claim) (uint64, bool, error) {
	ctx, cancel := d.withTimeout(ctx)
	defer cancel()
	drawn, err := d.fences.Do(ctx, batch.Op{Kind: batch.Fence, Claim: c})
	if err != nil {
		return 0, false, d.blame(ctx, err)
	}
	held, err := d.asHolder(ctx, batch.TTL, c)
	return uint64(drawn.N), held, d.blame(ctx, err)
}

func (d *store) Close() error {
	d.mu.Lock()
	d.endLife()
	for len(d.sessions) > 0 {
		d.sessions[0].endLocked(lock.ErrClosed)
	}
	d.mu.Unlock()
	d.fences.Close()
	d.burials.Close()
	d.wg.Wait()
	if d.ownsPool && d.pool != nil {
		d.pool.Close()
	}
	return nil
}

// spawn starts a goroutine that Close waits for, unless Close has begun. d.mu is held.
func (d *store) spawn(f func()) bool {
	if d.life.Err() != nil {
		return false
	}
	d.wg.Go(f)
	return true
}

// withTimeout bounds a call that takes several steps. Pass their errors to blame.
func (d *store) withTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, driver.Timeout, d.errNoAnswer)
}

// blame keeps our own time limit from passing for the caller's deadline.
func (d *store) blame(ctx context.Context, err error) error {
	if err != nil && errors.Is(context.Cause(ctx), d.errNoAnswer) {
		return fmt.Errorf("%w in %v", d.errNoAnswer, driver.Timeout)
	}
	return err
}
