package batch

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lock/lock"
	"github.com/lock/lock/driver"
)

func op(kind Kind, name, token string) Op {
	return Op{Kind: kind, Claim: driver.Claim{Key: driver.Key{Name: name}, Token: token}}
}

// A rig is a Queue whose flushes each take a second, and say yes to everything.
type rig struct {
	*Queue
	mu      sync.Mutex
	batches []string
	callers sync.WaitGroup
}

func withRig(t *testing.T, workers, size int, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := new(rig)
		r.Queue = New(Config{Workers: workers, Size: size, Worthwhile: 3, Flush: func(_ context.Context, ops []*Op) error {
			var tokens string
			for _, op := range ops {
				op.OK, tokens = true, tokens+op.Token
			}
			r.mu.Lock()
			r.batches = append(r.batches, tokens)
			r.mu.Unlock()
			time.Sleep(time.Second)
			return nil
		}})
		defer r.Close()
		test(t, r)
	})
}

type answer struct {
	Result
	err error
}

func (r *rig) start(ctx context.Context, op Op) *answer {
	a := new(answer)
	r.callers.Go(func() { a.Result, a.err = r.Do(ctx, op) })
	synctest.Wait()
	return a
}

func (r *rig) expect(t *testing.T, batches ...string) {
	t.Helper()
	r.callers.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Equal(r.batches, batches) {
		t.Errorf("the batches were %q, want %q", r.batches, batches)
	}
}

func TestLoneOpLeavesAtOnceAndLaterOnesTogetherRenewalsFirst(t *testing.T) {
	withRig(t, 1, 3, func(t *testing.T, r *rig) {
		for _, name := range []string{"a", "b", "c", "d"} {
			r.start(t.Context(), op(Acquire, name, name))
		}
		r.start(t.Context(), op(Extend, "e", "E"))
		r.expect(t, "a", "Ebc", "d")
	})
}

func TestAcquiresOfOneNameShareARequestThatLeftAfterThem(t *testing.T) {
	withRig(t, 2, 10, func(t *testing.T, r *rig) {
		var answers []*answer
		for _, token := range []string{"1", "2", "3"} {
			answers = append(answers, r.start(t.Context(), op(Acquire, "a", token)))
		}
		r.expect(t, "1", "2")
		if !answers[1].OK || *answers[2] != (answer{}) {
			t.Errorf("the answers were %+v and %+v, want a win and busy", answers[1], answers[2])
		}
	})
}

func TestCleanUpWaitsForTheAcquireThatWasGivenUp(t *testing.T) {
	withRig(t, 2, 10, func(t *testing.T, r *rig) {
		ctx, cancel := context.WithCancel(t.Context())
		sent, unsent := r.start(ctx, op(Acquire, "a", "1")), r.start(ctx, op(Acquire, "a", "2"))
		cancel()
		r.callers.Wait()
		if !errors.Is(sent.err, context.Canceled) || driver.IsRefused(sent.err) || !driver.IsRefused(unsent.err) {
			t.Errorf("got %#v for the op that was sent, and %#v for the other", sent.err, unsent.err)
		}
		began := time.Now()
		r.start(t.Context(), op(Release, "a", "R"))
		if r.expect(t, "1", "R"); time.Since(began) != 2*time.Second {
			t.Errorf("the release took %v", time.Since(began))
		}
	})
}

func TestRenewalOvertakesOneInFlight(t *testing.T) {
	withRig(t, 2, 10, func(t *testing.T, r *rig) {
		r.start(t.Context(), op(Extend, "a", "1"))
		began := time.Now()
		r.start(t.Context(), op(Extend, "a", "1"))
		if r.expect(t, "1", "1"); time.Since(began) != time.Second {
			t.Errorf("the renewal took %v", time.Since(began))
		}
	})
}

func TestStuckStoreFailsCallsInTimeAndKeepsNoneThatLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		unstick := make(chan struct{})
		defer close(unstick)
		q := New(Config{Workers: 1, Size: 10, Flush: func(context.Context, []*Op) error {
			<-unstick // deaf to its context, as go-redis is
			return nil
		}})
		began := time.Now()
		if _, err := q.Do(t.Context(), op(Acquire, "a", "")); !errors.Is(err, errNoAnswer) || time.Since(began) != driver.Timeout {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
		for i := range 1000 {
			ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
			_, _ = q.Do(ctx, op(Acquire, fmt.Sprint(i), ""))
			cancel()
		}
		if n := q.backlog.len(); n > 1 {
			t.Errorf("%d calls are still queued", n)
		}
		q.Close()
		if _, err := q.Do(t.Context(), op(Acquire, "a", "")); !errors.Is(err, lock.ErrClosed) {
			t.Errorf("got %v after Close", err)
		}
	})
}

func TestCallsThatLeftAreNotKeptBehindAStuckOne(t *testing.T) {
	withRig(t, 2, 10, func(t *testing.T, r *rig) {
		r.start(t.Context(), op(Acquire, "a", "1"))
		for range 500 {
			ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
			_, _ = r.Do(ctx, op(Acquire, "a", "2"))
			cancel()
		}
		r.Queue.mu.Lock()
		if n := len(r.backlog.flying[driver.Key{Name: "a"}].parked); n > 2 {
			t.Errorf("%d calls are still parked", n)
		}
		r.Queue.mu.Unlock()
		r.expect(t, "1")
	})
}

func TestEachCallerGetsItsOwnAnswerAndNoKeyIsInFlightTwice(t *testing.T) {
	for seed := range uint64(20) {
		synctest.Test(t, func(t *testing.T) {
			var flying sync.Map
			q := New(Config{Workers: 3, Size: 4, Worthwhile: 2, Flush: func(_ context.Context, ops []*Op) error {
				for _, op := range ops {
					if _, twice := flying.LoadOrStore(op.Key, op); twice {
						t.Errorf("seed %d: %s is in flight twice", seed, op.Name)
					}
					op.Text = op.Token
				}
				time.Sleep(time.Duration(len(ops)) * time.Millisecond)
				for _, op := range ops {
					flying.Delete(op.Key)
				}
				return nil
			}})
			// Not closed: the bubble checks that its goroutines leave by themselves.
			defer time.Sleep(time.Second)
			var callers sync.WaitGroup
			for i := range uint64(20) {
				random := rand.New(rand.NewPCG(seed, i))
				callers.Go(func() {
					for n := range 50 {
						o := op([]Kind{Acquire, Release}[random.IntN(2)], fmt.Sprint(random.IntN(6)), fmt.Sprint(i, n))
						ctx, cancel := context.WithTimeout(t.Context(), time.Duration(1+random.IntN(20))*time.Millisecond)
						res, err := q.Do(ctx, o)
						cancel()
						if shared := o.Kind == Acquire && res == (Result{}); err == nil && res.Text != o.Token && !shared {
							t.Errorf("seed %d: %q was answered with %q", seed, o.Token, res.Text)
						}
					}
				})
			}
			callers.Wait()
			q.mu.Lock()
			defer q.mu.Unlock()
			if q.waking != 0 {
				t.Errorf("seed %d: %d callers are still expected", seed, q.waking)
			}
		})
	}
}

func TestEndlessRenewalsStarveNoAcquire(t *testing.T) {
	for seed := range uint64(100) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			cfg := Config{Workers: 1 + random.IntN(6), Size: 4 << random.IntN(7), Worthwhile: random.IntN(17)}
			cfg.Flush = func(context.Context, []*Op) error {
				time.Sleep(time.Millisecond)
				return nil
			}
			q := New(cfg)
			var renewers sync.WaitGroup
			defer renewers.Wait()
			defer q.Close()
			for i := range 1 + random.IntN(100) {
				renewers.Go(func() {
					for err := error(nil); err == nil; {
						_, err = q.Do(t.Context(), op(Extend, fmt.Sprint(i), ""))
					}
				})
			}
			time.Sleep(10 * time.Millisecond)
			ctx, cancel := context.WithTimeout(t.Context(), 2*longestHold)
			defer cancel()
			if _, err := q.Do(ctx, op(Acquire, "a", "")); err != nil {
				t.Errorf("seed %d: %v", seed, err)
			}
		})
	}
}
