// Package batch is group commit for the server backends.
//
// A lone request goes out at once. Requests that arrive while others are in
// flight leave together. They are sent by the queue's own goroutines, so a caller
// can give up at any moment without disturbing a connection that others share.
package batch

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/lock/lock"
	"github.com/lock/lock/driver"
)

var errNoAnswer = errors.New("no answer")

// Config describes a Queue.
type Config struct {
	Store   string // names it in errors
	Workers int    // batches in flight at once
	Size    int    // ops in a batch, at most

	// Worthwhile is how many ops are worth a request of their own while a larger one
	// is in flight. The more a request costs beside its ops, the higher it should be.
	Worthwhile int

	// Flush sends ops and fills in their results; a returned error fails them all.
	// No key is in two ops of a batch, nor in two batches in flight, except that an
	// Extend may overtake another of its token. ctx ends after driver.Timeout at
	// the latest, or on Close. It is never a caller's.
	Flush func(ctx context.Context, ops []*Op) error
}

// Queue turns concurrent requests into batches.
type Queue struct {
	cfg   Config
	calls sync.Pool
	life  context.Context
	end   context.CancelCauseFunc
	wg    sync.WaitGroup

	mu      sync.Mutex
	ready   sync.Cond
	backlog backlog
	workers int
	idle    int
	limit   context.Context // see timeLimit
	gathering
}

// A call is an Op with a caller waiting for it.
type call struct {
	Op
	done chan struct{}

	// Guarded by Queue.mu.
	sent     bool
	gone     bool    // the caller has stopped waiting
	expected bool    // counted in gathering.waking
	sharers  []*call // acquires that this acquire's answer will settle as busy
	parked   []*call // calls on the same key, held back until this one settles
}

func (c *call) isGone() bool { return c.gone }

// New returns a Queue, which has goroutines only while it is in use.
func New(cfg Config) *Queue {
	q := &Queue{cfg: cfg, backlog: backlog{flying: map[driver.Key]*call{}}}
	q.ready.L = &q.mu
	q.life, q.end = context.WithCancelCause(context.Background())
	return q
}

// Do has op sent and waits for its result, for as long as ctx and
// [driver.Timeout] allow. An op that is given up before it was sent is never
// sent, and its error is marked by [driver.Refused].
func (q *Queue) Do(ctx context.Context, op Op) (Result, error) {
	c, _ := q.calls.Get().(*call)
	if c == nil {
		c = &call{done: make(chan struct{}, 1)}
	}
	c.Op, c.sent = op, false

	q.mu.Lock()
	limit := q.timeLimit()
	q.backlog.push(c)
	q.dispatch()
	q.mu.Unlock()

	select {
	case <-c.done:
		if c.expected { // which was set before the answer was sent
			q.mu.Lock()
			q.resumed(c)
			q.mu.Unlock()
		}
		res, err := c.Result, c.Err
		c.Op = Op{}
		q.calls.Put(c)
		return res, err
	case <-ctx.Done():
		return Result{}, q.abandon(c, ctx.Err())
	case <-limit.Done():
		return Result{}, q.abandon(c, context.Cause(limit))
	}
}

// Close fails the calls in progress and waits for the flushes in flight. It
// gives up on one that outlasts its context by driver.Timeout.
func (q *Queue) Close() {
	q.mu.Lock()
	q.end(lock.ErrClosed)
	q.ready.Broadcast()
	q.mu.Unlock()

	stopped := make(chan struct{})
	go func() {
		q.wg.Wait()
		close(stopped)
	}()
	select {
	case <-stopped:
	case <-time.After(driver.Timeout):
	}
}

func (q *Queue) abandon(c *call, err error) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	c.gone = true
	q.resumed(c)
	if c.sent {
		return err
	}
	q.backlog.noteGone()
	return driver.Refused(err)
}

// timeLimit returns a context that ends in a little under driver.Timeout. All
// the calls of one half second share it, which saves a timer for each.
func (q *Queue) timeLimit() context.Context {
	if q.limit == nil {
		limit, expire := context.WithCancelCause(q.life)
		q.limit = limit
		time.AfterFunc(driver.Timeout, func() { expire(fmt.Errorf("%w from %s in %v", errNoAnswer, q.cfg.Store, driver.Timeout)) })
		time.AfterFunc(time.Second/2, func() {
			q.mu.Lock()
			defer q.mu.Unlock()
			q.limit = nil
			q.idle = 0
			q.ready.Broadcast() // idle workers leave
		})
	}
	return q.limit
}

// dispatch gets a worker on its way to the backlog, if there is one to spare.
func (q *Queue) dispatch() {
	switch {
	case q.holdBack():
	case q.idle > 0:
		q.idle--
		q.ready.Signal()
	case q.workers < q.cfg.Workers && q.life.Err() == nil:
		q.workers++
		q.wg.Go(q.work)
	}
}

func (q *Queue) work() {
	var (
		calls, answered []*call
		ops             []*Op
	)
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.life.Err() == nil {
		calls = q.nextBatch(calls[:0])
		if len(calls) == 0 {
			if q.limit == nil {
				break
			}
			q.idle++
			q.ready.Wait()
			continue
		}
		if !q.backlog.empty() {
			q.dispatch()
		}
		limit := q.timeLimit()
		q.mu.Unlock()

		ops = ops[:0]
		for _, c := range calls {
			ops = append(ops, &c.Op)
		}
		q.flush(limit, ops)

		q.mu.Lock()
		answered = q.backlog.settle(answered[:0], calls)
		// A lone caller is woken last thing, so that it finds this worker idle.
		if len(answered) == 1 {
			answered[0].done <- struct{}{}
			continue
		}
		q.expect(answered)
		q.mu.Unlock()
		for _, c := range answered {
			c.done <- struct{}{}
		}
		q.mu.Lock()
	}
	q.workers--
}

func (q *Queue) flush(limit context.Context, ops []*Op) {
	err := q.cfg.Flush(limit, ops)
	if err == nil {
		return
	}
	if limit.Err() != nil {
		err = context.Cause(limit) // not context.Canceled, which no caller asked for
	}
	for _, op := range ops {
		op.Result, op.Err = Result{}, err
	}
}
