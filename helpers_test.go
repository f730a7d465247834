package lock_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/lock/lock"
	"github.com/lock/lock/driver"
	"github.com/lock/lock/memory"
)

// These tests are of the policy that is the same on every backend. They run on
// fake time, on the memory store behind a network that misbehaves on cue.

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var errNetwork = errors.New("connection reset")

// A fault stands in for one request, which it may send.
type fault func(ctx context.Context, send func()) error

func loseRequest(context.Context, func()) error { return errNetwork }

func loseReply(_ context.Context, send func()) error {
	send()
	return errNetwork
}

func hangAfterSending(ctx context.Context, send func()) error {
	send()
	return hang(ctx, nil)
}

func hang(ctx context.Context, _ func()) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(driver.Timeout):
		return errNetwork
	}
}

func delayReply(d time.Duration) fault {
	return func(_ context.Context, send func()) error {
		send()
		time.Sleep(d)
		return nil
	}
}

type network struct {
	driver.Driver
	listener driver.Listener

	mu     sync.Mutex
	faults map[string][]fault
}

// next plans faults for the coming calls of a method, one each.
func (n *network) next(method string, faults ...fault) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.faults[method] = faults
}

func (n *network) carry(ctx context.Context, method string, call func() (bool, error)) (ok bool, err error) {
	n.mu.Lock()
	f := delayReply(0)
	if planned := n.faults[method]; len(planned) > 0 {
		f, n.faults[method] = planned[0], planned[1:]
	}
	n.mu.Unlock()
	if failure := f(ctx, func() { ok, err = call() }); failure != nil {
		return false, failure
	}
	return ok, err
}

func (n *network) Start(l driver.Listener) driver.Traits {
	n.listener = l
	return n.Driver.Start(l)
}

func (n *network) Acquire(ctx context.Context, c driver.Claim) (bool, error) {
	return n.carry(ctx, "Acquire", func() (bool, error) { return n.Driver.Acquire(ctx, c) })
}

func (n *network) Queue(ctx context.Context, c driver.Claim) (bool, error) {
	return n.carry(ctx, "Queue", func() (bool, error) { return n.Driver.Queue(ctx, c) })
}

func (n *network) Extend(ctx context.Context, c driver.Claim) (bool, error) {
	return n.carry(ctx, "Extend", func() (bool, error) { return n.Driver.Extend(ctx, c) })
}

func (n *network) Release(ctx context.Context, c driver.Claim) (bool, error) {
	return n.carry(ctx, "Release", func() (bool, error) { return n.Driver.Release(ctx, c) })
}

func (n *network) Swap(ctx context.Context, job string, prev, next []byte) (bool, error) {
	return n.carry(ctx, "Swap", func() (bool, error) { return n.Driver.Swap(ctx, job, prev, next) })
}

// A world is a Locker behind a faulty network, and a rival with a sound one.
type world struct {
	*testing.T
	ctx           context.Context
	store         *memory.Store
	net           *network
	locker, rival *lock.Locker
}

func inWorld(t *testing.T, test func(w *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, ctx: t.Context(), store: memory.NewStore()}
		w.net = &network{Driver: w.store.Driver(), faults: map[string][]fault{}}
		w.locker, w.rival = lock.New(w.net), w.store.Locker()
		defer w.rival.Close()
		defer w.locker.Close()
		test(w)
	})
}

// is checks that err matches every one of kinds, or is nil if there are none.
func (w *world) is(err error, kinds ...error) {
	w.Helper()
	if len(kinds) == 0 && err != nil {
		w.Fatal(err)
	}
	for _, kind := range kinds {
		if !errors.Is(err, kind) {
			w.Fatalf("got the error %v, want one that matches %q", err, kind)
		}
	}
}

func (w *world) take(l *lock.Locker, ttl time.Duration) *lock.Handle {
	w.Helper()
	h := l.Mutex("a", ttl)
	if ok, err := h.TryLock(w.ctx); !ok || err != nil {
		w.Fatalf("TryLock = %v, %v", ok, err)
	}
	return h
}

func (w *world) wantHeld(want bool) {
	w.Helper()
	synctest.Wait()
	if _, held, err := w.rival.Inspect(w.ctx, "a"); held != want || err != nil {
		w.Fatalf("held = %v, %v; want %v", held, err, want)
	}
}

func (w *world) timeout(d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(w.ctx, d)
	w.Cleanup(cancel)
	return ctx
}

func background(f func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- f() }()
	synctest.Wait()
	return done
}

// work returns a function that takes d, unless it is cancelled first.
func work(d time.Duration) func(context.Context) error {
	return func(ctx context.Context) error {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
		return nil
	}
}
