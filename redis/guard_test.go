package redis_test

import (
	"context"
	"errors"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/lock/lock"
	"github.com/lock/lock/internal/testserver"
	"github.com/lock/lock/redis"
)

// limited returns a client for a new user with these ACL rules.
func limited(t *testing.T, admin *goredis.Client, rules string) *goredis.Client {
	user := strings.ReplaceAll(t.Name(), "/", "-")
	must(t, admin.ACLSetUser(t.Context(), user, append([]string{"reset", "on", ">secret", "resetchannels"}, strings.Fields(rules)...)...).Err())
	client := goredis.NewClient(&goredis.Options{Addr: admin.Options().Addr, Username: user, Password: "secret"})
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func TestNothingIsGrantedThatNoReplicaHas(t *testing.T) {
	t.Parallel()
	for name, rules := range map[string]string{"with INFO": "~* &* +@all", "without INFO": "~* &* +@all -info"} {
		t.Run(strings.ReplaceAll(name, " ", ""), func(t *testing.T) {
			t.Parallel()
			ctx, primary := t.Context(), testserver.Redis(t)
			replica := testserver.RedisReplica(t, primary)
			client := limited(t, connect(t, primary.Addr), rules)
			l := open(t, client)
			h := take(t, l, "a")
			if got := connect(t, replica.Addr).Get(ctx, "lock:a").Val(); got != h.Token() {
				t.Errorf("the replica has %q", got)
			}

			replica.Kill(t)
			errs := make(chan error)
			go func() { errs <- h.Extend(ctx) }()
			go func() { _, err := h.Fence(ctx); errs <- err }()
			go func() { _, err := l.Mutex("b", time.Minute).TryLock(ctx); errs <- err }()
			for range 3 {
				if err := <-errs; err == nil || !strings.Contains(err.Error(), "0 of 1 Redis replicas") {
					t.Errorf("got %v with the replica gone", err)
				}
			}
			must(t, h.Unlock(ctx))
			must(t, take(t, open(t, client, redis.WithReplicas(0)), "c").Unlock(ctx))
		})
	}
}

func TestDeniedWaitIsUnsafeOnlyWithReplicas(t *testing.T) {
	t.Parallel()
	primary := testserver.Redis(t)
	client := limited(t, connect(t, primary.Addr), "~* &* +@all -wait")
	take(t, open(t, client), "a")
	testserver.RedisReplica(t, primary)
	if _, err := open(t, client).Mutex("b", time.Minute).TryLock(t.Context()); !errors.Is(err, lock.ErrUnsafe) {
		t.Errorf("TryLock = %v, want ErrUnsafe", err)
	}
}

func TestWritableReplicaIsUnsafe(t *testing.T) {
	t.Parallel()
	replica := testserver.RedisReplica(t, testserver.Redis(t), testserver.Args("--replica-read-only", "no"))
	if _, err := open(t, connect(t, replica.Addr)).Mutex("a", time.Minute).TryLock(t.Context()); !errors.Is(err, lock.ErrUnsafe) {
		t.Errorf("TryLock = %v, want ErrUnsafe", err)
	}
}

func TestServerAboutToEvictIsUnsafe(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	client := connect(t, testserver.Redis(t, testserver.Args("--maxmemory", "30mb", "--maxmemory-policy", "volatile-lru")).Addr)
	l := open(t, client)
	h := take(t, l, "a")
	for i := range 430 {
		must(t, client.SetRange(ctx, "filler"+strings.Repeat("x", i), 64_000, "x").Err())
	}
	eventually(t, "the server is refused", func() bool {
		_, err := l.Mutex("b", time.Minute).TryDo(ctx, nothing)
		return errors.Is(err, lock.ErrUnsafe) && strings.Contains(err.Error(), "volatile-lru")
	})
	must(t, h.Extend(ctx))

	must(t, client.ConfigSet(ctx, "maxmemory-policy", "noeviction").Err())
	take(t, l, "b")
}

func TestRestrictedUsersCanDoEverything(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../docs/redis.md")
	must(t, err)
	documented := regexp.MustCompile(`(?m)^ACL SETUSER \S+ on >\S+ (.*)$`).FindStringSubmatch(string(page))[1]

	for name, rules := range map[string]string{
		"documented":     documented,
		"noChannels":     "~* +@all",
		"noInfoOrConfig": "~* &* +@all -info -config -wait",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, admin := t.Context(), connect(t, testserver.Redis(t).Addr)
			client := limited(t, admin, rules)
			l, other := open(t, client), open(t, client)
			h := take(t, l, "a")
			wait := queueFor(t, other, admin, "a")
			_, fenceErr := h.Fence(ctx)
			_, ttlErr := h.TTL(ctx)
			_, _, inspectErr := l.Inspect(ctx, "a")
			_, onceErr := l.Once(ctx, "a", time.Now(), nothing)
			must(t, errors.Join(fenceErr, ttlErr, inspectErr, onceErr, h.Extend(ctx), l.Forget(ctx, "a"), h.Unlock(ctx)))
			wait()
			must(t, l.ForceUnlock(ctx, "a"))
			take(t, l, "a")

			for _, denied := range admin.ACLLog(ctx, 100).Val() {
				if name == "documented" && !strings.HasPrefix(denied.Object, "client") { // go-redis's optional greetings
					t.Errorf("the documented rules deny %s", denied.Object)
				}
			}
		})
	}
}

func nothing(context.Context) error { return nil }
