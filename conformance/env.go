package conformance

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/lock/lock"
	"github.com/lock/lock/driver"
)

const (
	short = time.Second // a TTL that a case waits out
	long  = time.Minute // a TTL that outlasts any case

	// leeway is allowed on top of the contract's upper bounds, for a busy machine.
	// Lower bounds, which are what keeps two holders apart, get none.
	leeway = 750 * time.Millisecond

	// settle is how long a waiter is given to take its place in the store's queue.
	settle = 400 * time.Millisecond
)

// reporter is the part of testing.T that cases use, so that cases can be tested.
type reporter interface {
	Helper()
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	Cleanup(func())
}

type mutexMaker func(name string, ttl time.Duration) lock.Mutex

// env is what one case works with.
type env struct {
	reporter
	ctx   context.Context
	name  string // a lock name of this case's own
	slack time.Duration

	newServer      func() mutexMaker
	newLocker      func() *lock.Locker
	newUnreachable func() *lock.Locker // may be nil
	newDriver      func() driver.Driver

	tasks sync.WaitGroup
	stop  context.CancelFunc
}

func newEnv(r reporter, slack time.Duration) *env {
	e := &env{reporter: r, name: "conformance-" + rand.Text(), slack: slack}
	e.ctx, e.stop = context.WithTimeout(context.Background(), long-10*time.Second+slack)
	r.Cleanup(e.end)
	return e
}

func lockerEnv(t *testing.T, r reporter, cfg Config) *env {
	e := newEnv(r, cfg.Slack)
	closing := func(open func(*testing.T) *lock.Locker) func() *lock.Locker {
		return func() *lock.Locker {
			l := open(t)
			r.Cleanup(func() {
				e.end()
				if err := l.Close(); err != nil {
					r.Errorf("Close: %v", err)
				}
			})
			return l
		}
	}
	e.newLocker = closing(cfg.NewLocker)
	if cfg.NewUnreachable != nil {
		e.newUnreachable = closing(cfg.NewUnreachable)
	}
	e.newServer = func() mutexMaker {
		l := e.newLocker()
		return func(name string, ttl time.Duration) lock.Mutex { return l.Mutex(name, ttl) }
	}
	return e
}

func (e *env) end() {
	e.stop()
	e.tasks.Wait()
}

// mutex and handle return the case's lock, as seen from one more server.
func (e *env) mutex(ttl time.Duration) lock.Mutex    { return e.newServer()(e.name, ttl) }
func (e *env) handle(ttl time.Duration) *lock.Handle { return e.newLocker().Mutex(e.name, ttl) }

// start runs f in the background, and returns a function that waits for its error.
func (e *env) start(f func() error) (wait func() error) {
	done := make(chan error, 1)
	e.tasks.Go(func() { done <- f() })
	return sync.OnceValue(func() error { return <-done })
}

// together runs f(0) to f(n-1) at once, and fails the case if any does.
func (e *env) together(n int, f func(i int) error) {
	e.Helper()
	waits := make([]func() error, n)
	for i := range waits {
		waits[i] = e.start(func() error { return f(i) })
	}
	for _, wait := range waits {
		e.must("a contender", wait())
	}
}

func (e *env) must(what string, err error) {
	e.Helper()
	if err != nil {
		e.Fatalf("%s: %v", what, err)
	}
}

// fails checks that err matches every one of kinds.
func (e *env) fails(what string, err error, kinds ...error) {
	e.Helper()
	for _, kind := range kinds {
		if !errors.Is(err, kind) {
			e.Fatalf("%s gave the error %v, want one that matches %q", what, err, kind)
		}
	}
}

// take locks m, which should be free.
func (e *env) take(m lock.Mutex) {
	e.Helper()
	if ok, err := m.TryLock(e.ctx); !ok || err != nil {
		e.Fatalf("TryLock on a free lock = %v, %v", ok, err)
	}
}

// busy checks that m's lock is held.
func (e *env) busy(m lock.Mutex) {
	e.Helper()
	if ok, err := m.TryLock(e.ctx); ok || err != nil {
		e.Fatalf("TryLock on a held lock = %v, %v; want false, nil", ok, err)
	}
}

func (e *env) unlock(m lock.Mutex) {
	e.Helper()
	e.must("Unlock", m.Unlock(e.ctx))
}

// takeBy polls until it has locked m, which must be free by deadline.
func (e *env) takeBy(m lock.Mutex, deadline time.Time) {
	e.Helper()
	for {
		late := time.Since(deadline)
		ok, err := m.TryLock(e.ctx)
		e.must("TryLock", err)
		if ok {
			return
		}
		if late > leeway {
			e.Fatalf("the lock is still held %v after it should have been freed", late)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// takeAfterExpiry locks m once the short lease that was just taken has run out.
func (e *env) takeAfterExpiry(m lock.Mutex) {
	e.Helper()
	e.takeBy(m, time.Now().Add(short+e.slack))
}

// within checks that no more than limit has passed since start.
func (e *env) within(what string, start time.Time, limit time.Duration) {
	e.Helper()
	if took := time.Since(start); took > limit+leeway {
		e.Fatalf("%s took %v, want %v at most", what, took, limit)
	}
}

// await waits for signal, which is due at once.
func (e *env) await(what string, signal <-chan struct{}) {
	e.Helper()
	select {
	case <-signal:
	case <-time.After(5 * time.Second):
		e.Fatalf("still waiting for %s", what)
	}
}

func (e *env) cancelled() context.Context {
	ctx, cancel := context.WithCancel(e.ctx)
	cancel()
	return ctx
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func nothing(context.Context) error { return nil }

// A job is a function that runs until it is told to finish.
type job struct {
	ctx               context.Context // set once started is closed
	started, finished chan struct{}
	wait              func() error
}

// startJob has run call the job's function, and returns when it has.
func (e *env) startJob(run func(fn func(context.Context) error) error) *job {
	e.Helper()
	j := &job{started: make(chan struct{}), finished: make(chan struct{})}
	j.wait = e.start(func() error {
		return run(func(ctx context.Context) error {
			j.ctx = ctx
			close(j.started)
			select {
			case <-j.finished:
			case <-e.ctx.Done():
			}
			return nil
		})
	})
	e.await("the function to start", j.started)
	return j
}

// startDo is startJob under h's lock.
func (e *env) startDo(ctx context.Context, h *lock.Handle) *job {
	e.Helper()
	return e.startJob(func(fn func(context.Context) error) error { return h.Do(ctx, fn) })
}

// finish lets the function return nil, and returns the error of what called it.
func (j *job) finish() error {
	close(j.finished)
	return j.wait()
}
