package redis_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/lock/lock"
	"github.com/lock/lock/conformance"
	"github.com/lock/lock/driver"
	"github.com/lock/lock/internal/testproxy"
	"github.com/lock/lock/internal/testserver"
	"github.com/lock/lock/redis"
)

func TestMain(m *testing.M) {
	logging.Disable()
	testserver.Main(m)
}

func connect(t *testing.T, addr string) *goredis.Client {
	client := goredis.NewClient(&goredis.Options{Addr: addr})
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func open(t *testing.T, client goredis.UniversalClient, opts ...redis.Option) *lock.Locker {
	l := redis.New(client, opts...)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func take(t *testing.T, l *lock.Locker, name string) *lock.Handle {
	t.Helper()
	h := l.Mutex(name, time.Minute)
	if ok, err := h.TryLock(t.Context()); !ok || err != nil {
		t.Fatalf("TryLock(%q) = %v, %v", name, ok, err)
	}
	return h
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(10 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting until %s", what)
		}
	}
}

// queueFor starts a Lock on name, and returns once it is in the store's queue.
func queueFor(t *testing.T, l *lock.Locker, admin goredis.UniversalClient, name string) (wait func()) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	done := make(chan error, 1)
	go func() {
		defer cancel()
		done <- l.Mutex(name, time.Minute).Lock(ctx)
	}()
	eventually(t, "the waiter is queued", func() bool { return admin.Exists(t.Context(), "__lock:queue:{lock:"+name+"}").Val() == 1 })
	return func() {
		t.Helper()
		must(t, <-done)
	}
}

func TestConformance(t *testing.T) {
	t.Parallel()
	addr := testserver.SharedRedis(t).Addr
	dead := testproxy.New(t, addr)
	dead.Cut()
	conformance.Run(t, conformance.Config{
		NewLocker: func(t *testing.T) *lock.Locker { return redis.New(connect(t, addr)) },
		NewUnreachable: func(t *testing.T) *lock.Locker {
			return redis.New(goredis.NewClient(&goredis.Options{Addr: dead.Addr}), redis.OwnClient())
		},
	})
}

func TestStoredLayoutNeverChanges(t *testing.T) {
	t.Parallel()
	ctx, client := t.Context(), connect(t, testserver.Redis(t).Addr)
	l := open(t, client)
	h := take(t, l, "report")
	_, err := h.Fence(ctx)
	must(t, err)
	wait := queueFor(t, l, client, "report")
	_, err = l.Once(ctx, "report", time.Unix(60, 0), func(ctx context.Context) error {
		if _, err := lock.Fence(ctx); err != nil {
			return err
		}
		if runs := client.Keys(ctx, "__lock:run:{run}lock:*").Val(); len(runs) != 1 {
			return fmt.Errorf("the run's lock is %q", runs)
		}
		return nil
	})
	must(t, err)

	if got := client.Get(ctx, "lock:report").Val(); got != h.Token() {
		t.Errorf("the lock holds %q, want the token %q", got, h.Token())
	}
	// Only a job's record may outlive its use by more than an hour.
	want := map[string]time.Duration{
		"lock:report": time.Minute, "__lock:queue:{lock:report}": 3 * time.Second,
		"__lock:fence:{lock:report}": time.Hour, "__lock:runfence:{run}": time.Hour, "__lock:job:lock:report": -1,
	}
	if keys := client.Keys(ctx, "*").Val(); len(keys) != len(want) {
		t.Errorf("the keys are %q", keys)
	}
	for key, most := range want {
		if ttl := client.PTTL(ctx, key).Val(); ttl > most || ttl < min(most, 0) {
			t.Errorf("%s expires in %v, want %v", key, ttl, most)
		}
	}
	must(t, h.Unlock(ctx))
	wait()
}

func TestUnlockWorksAfterScriptFlush(t *testing.T) {
	t.Parallel()
	client := connect(t, testserver.Redis(t).Addr)
	l := open(t, client)
	for range 2 {
		h := take(t, l, "a")
		must(t, client.ScriptFlush(t.Context()).Err())
		must(t, h.Extend(t.Context()))
		must(t, h.Unlock(t.Context()))
	}
}

func TestForeignKeysAreBusyAndHarmNoNeighbour(t *testing.T) {
	t.Parallel()
	ctx, client, prefix := t.Context(), connect(t, testserver.SharedRedis(t).Addr), rand.Text()
	l := open(t, client, redis.WithPrefix(prefix))
	must(t, client.ZAdd(ctx, prefix+"zset", goredis.Z{Member: "x"}).Err())
	must(t, client.Set(ctx, prefix+"forever", "someone\x1b", 0).Err())

	var callers sync.WaitGroup
	for i := range 32 {
		callers.Go(func() {
			for range 50 {
				name := []string{"zset", "forever", fmt.Sprint(i), fmt.Sprint(i)}[i%4]
				h := l.Mutex(name, time.Minute)
				ok, err := h.TryLock(ctx)
				want := error(nil)
				if i%4 == 3 { // our key becomes a list while we hold it
					client.Del(ctx, prefix+name)
					client.LPush(ctx, prefix+name, "x")
					want = lock.ErrNotHeld
				}
				if ok != (i%4 >= 2) || err != nil {
					t.Errorf("TryLock(%s) = %v, %v", name, ok, err)
				}
				if !ok {
					continue
				}
				if err := h.Unlock(ctx); !errors.Is(err, want) {
					t.Errorf("Unlock(%s) = %v, want %v", name, err, want)
				}
				client.Del(ctx, prefix+name)
			}
		})
	}
	callers.Wait()

	for name, foreign := range map[string]string{"zset": "a key that is not a string", "forever": "someone\x1b"} {
		h, held, err := l.Inspect(ctx, name)
		if want := (lock.Holder{Foreign: foreign, NoExpiry: true}); h != want || !held || err != nil {
			t.Errorf("Inspect(%s) = %#v, %v, %v", name, h, held, err)
		}
		hurry, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
		if err := l.Mutex(name, time.Minute).Lock(hurry); !errors.Is(err, lock.ErrBusy) {
			t.Errorf("Lock(%s) = %v, want ErrBusy", name, err)
		}
		cancel()
		must(t, l.ForceUnlock(ctx, name))
		must(t, take(t, l, name).Unlock(ctx))
	}
}

func TestNamesCannotReachTheLibrarysKeys(t *testing.T) {
	t.Parallel()
	client := connect(t, testserver.SharedRedis(t).Addr)
	for prefix, name := range map[string]string{"": "__lock:job:x", "_": "_lock:x", "__lock:queue": "x"} {
		l := open(t, client, redis.WithPrefix(prefix))
		if _, err := l.Mutex(name, time.Minute).TryLock(t.Context()); !errors.Is(err, lock.ErrInvalid) {
			t.Errorf("TryLock(%q + %q) = %v, want ErrInvalid", prefix, name, err)
		}
		if err := l.ForceUnlock(t.Context(), name); !errors.Is(err, lock.ErrInvalid) {
			t.Errorf("ForceUnlock(%q + %q) = %v, want ErrInvalid", prefix, name, err)
		}
	}
	must(t, take(t, open(t, client), "__lock:"+rand.Text()).Unlock(t.Context()))
}

func TestWaiterFindsAKeyDeletedByHand(t *testing.T) {
	t.Parallel()
	client, name := connect(t, testserver.SharedRedis(t).Addr), rand.Text()
	holder := take(t, open(t, client), name)
	wait := queueFor(t, open(t, client), client, name)
	must(t, client.Del(t.Context(), "lock:"+name).Err())
	wait()
	if err := holder.Unlock(t.Context()); !errors.Is(err, lock.ErrNotHeld) {
		t.Errorf("Unlock = %v, want ErrNotHeld", err)
	}
}

func TestWaiterOutlivesItsSubscription(t *testing.T) {
	t.Parallel()
	client := connect(t, testserver.Redis(t).Addr)
	holder := take(t, open(t, client), "a")
	wait := queueFor(t, open(t, client), client, "a")
	eventually(t, "subscriptions are cut", func() bool { return client.ClientKillByFilter(t.Context(), "type", "pubsub").Val() > 0 })
	must(t, holder.Unlock(t.Context()))
	wait()
}

func TestRestartIsHeardAtOnceAndFencesStillRise(t *testing.T) {
	t.Parallel()
	server := testserver.Redis(t)
	l := open(t, connect(t, server.Addr))
	h := take(t, l, "a")
	before, err := h.Fence(t.Context())
	must(t, err)
	server.Kill(t)
	server.Start(t)
	select {
	case <-h.Lost():
	case <-time.After(10 * time.Second):
		t.Fatal("the holder was not told")
	}
	if after, err := take(t, l, "a").Fence(t.Context()); after <= before || err != nil {
		t.Errorf("Fence = %d, %v after %d", after, err, before)
	}
}

func TestFenceOutrunsAClockThatSteppedBack(t *testing.T) {
	t.Parallel()
	client, name := connect(t, testserver.SharedRedis(t).Addr), rand.Text()
	l := open(t, client)
	last := uint64(time.Now().Add(time.Minute).UnixMicro())
	must(t, client.Set(t.Context(), "__lock:fence:{lock:"+name+"}", last, time.Minute).Err())
	for i := range uint64(3) {
		h := take(t, l, name)
		if fence, err := h.Fence(t.Context()); fence != last+i+1 || err != nil {
			t.Errorf("Fence = %d, %v; want %d", fence, err, last+i+1)
		}
		must(t, h.Unlock(t.Context()))
	}
}

func TestClientStaysOpenUnlessOwned(t *testing.T) {
	t.Parallel()
	client := connect(t, testserver.SharedRedis(t).Addr)
	must(t, redis.New(client).Close())
	must(t, client.Ping(t.Context()).Err())
	must(t, redis.New(client, redis.OwnClient()).Close())
	if err := client.Ping(t.Context()).Err(); !errors.Is(err, goredis.ErrClosed) {
		t.Errorf("Ping = %v, want a closed client", err)
	}
}

func TestBadSetUpsNameTheirCause(t *testing.T) {
	t.Parallel()
	addr := testserver.Redis(t, testserver.Password("right")).Addr
	ring := goredis.NewRing(&goredis.RingOptions{Addrs: map[string]string{"a": addr}})
	wrongPassword := goredis.NewClient(&goredis.Options{Addr: addr, Password: "hunter2"})
	for cause, l := range map[string]*lock.Locker{
		"unsafe store: a *redis.Ring":        open(t, ring, redis.OwnClient()),
		"invalid argument: the Redis client": open(t, nil),
		"client is nil":                      open(t, (*goredis.Client)(nil), redis.OwnClient()),
		"invalid argument: WithReplicas(-1)": open(t, connect(t, addr), redis.WithReplicas(-1)),
		"NOAUTH":                             open(t, connect(t, addr)),
		"WRONGPASS":                          open(t, wrongPassword, redis.OwnClient()),
	} {
		ok, err := l.Mutex("a", time.Minute).TryLock(t.Context())
		if ok || err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("TryLock = %v, %v; want %q", ok, err, cause)
		}
	}
}

func TestDriverConformance(t *testing.T) {
	t.Parallel()
	client := connect(t, testserver.SharedRedis(t).Addr)
	conformance.RunDriver(t, func(*testing.T) driver.Driver { return redis.NewDriver(client) })
}
