package bench

import (
	"context"
	"errors"
	"hash/fnv"
	"math"
	"testing"
	"time"

	"github.com/bsm/redislock"
	"github.com/go-redsync/redsync/v4"
	redsyncgoredis "github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/jackc/pgx/v5/pgxpool"
	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
	"github.com/redis/rueidis/rueidislock"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"github.com/lock/lock"
	"github.com/lock/lock/etcd"
	"github.com/lock/lock/postgres"
	"github.com/lock/lock/redis"
)

const (
	ttl  = 30 * time.Second
	poll = 10 * time.Millisecond // for peers that wait by polling
)

// A client is one process's connection to a store, through one library. It takes
// a lock, waiting or not, and returns how to release it: nil if it was busy.
type client func(ctx context.Context, name string, wait bool) (unlock func(context.Context) error, err error)

// A library's clients close when b ends.
type library struct {
	name string
	open func(b *scope, addrs []string) client
}

// A backend is a kind of store.
type backend struct {
	name   string
	locker func(b *scope, addrs []string) *lock.Locker
	peers  []library
}

func (be backend) libraries() []library {
	ours := library{"lock", func(b *scope, addrs []string) client { return asClient(be.locker(b, addrs)) }}
	return append([]library{ours}, be.peers...)
}

// tidy keeps one library's history from slowing the next one's turn.
func (be backend) tidy(b *scope, addrs []string) {
	if be.name == etcdBackend.name {
		c := etcdClient(b, addrs)
		put, err := c.Put(b.Context(), "tidy", "")
		b.must(err)
		_, err = c.Compact(b.Context(), put.Header.Revision, clientv3.WithCompactPhysical())
		b.must(err)
	}
}

func asClient(l *lock.Locker) client {
	return func(ctx context.Context, name string, wait bool) (func(context.Context) error, error) {
		h := l.Mutex(name, ttl)
		if wait {
			return h.Unlock, h.Lock(ctx)
		}
		if ok, err := h.TryLock(ctx); !ok {
			return nil, err
		}
		return h.Unlock, nil
	}
}

// A scope owns clients for less than a whole benchmark.
type scope struct {
	testing.TB
	closers []func()
}

func (b *scope) must(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b *scope) own(close func()) { b.closers = append(b.closers, close) }

func (b *scope) ownLocker(l *lock.Locker) *lock.Locker {
	b.own(func() { _ = l.Close() })
	return l
}

func (b *scope) close() {
	for i := range b.closers {
		b.closers[len(b.closers)-1-i]()
	}
}

var redisBackend = backend{
	name:   "Redis",
	locker: func(b *scope, addrs []string) *lock.Locker { return b.ownLocker(redis.New(goRedis(b, addrs))) },
	peers: []library{
		{"redsync", openRedsync},
		{"redislock", func(b *scope, addrs []string) client { return openRedislock(goRedis(b, addrs)) }},
		{"redislock, AutoPipeline", func(b *scope, addrs []string) client {
			pipelined, err := goRedis(b, addrs).AutoPipeline()
			b.must(err)
			return openRedislock(pipelined)
		}},
		{"rueidislock", openRueidislock},
	},
}

func goRedis(b *scope, addrs []string) goredis.UniversalClient {
	c := goredis.NewUniversalClient(&goredis.UniversalOptions{Addrs: addrs})
	b.own(func() { _ = c.Close() })
	return c
}

func openRedsync(b *scope, addrs []string) client {
	locks := redsync.New(redsyncgoredis.NewPool(goRedis(b, addrs)))
	return func(ctx context.Context, name string, wait bool) (func(context.Context) error, error) {
		m := locks.NewMutex(name, redsync.WithExpiry(ttl), redsync.WithTries(math.MaxInt32), redsync.WithRetryDelay(poll))
		take := m.TryLockContext
		if wait {
			take = m.LockContext
		}
		if err := take(ctx); err != nil {
			if _, taken := errors.AsType[*redsync.ErrTaken](err); taken {
				err = nil
			}
			return nil, err
		}
		return func(ctx context.Context) error {
			_, err := m.UnlockContext(ctx)
			return err
		}, nil
	}
}

func openRedislock(c redislock.RedisClient) client {
	locks := redislock.New(c)
	return func(ctx context.Context, name string, wait bool) (func(context.Context) error, error) {
		var opts *redislock.Options
		if wait {
			opts = &redislock.Options{RetryStrategy: redislock.LinearBackoff(poll)}
		}
		l, err := locks.Obtain(ctx, name, ttl, opts)
		if errors.Is(err, redislock.ErrNotObtained) && !wait {
			return nil, nil
		}
		return l.Release, err
	}
}

func openRueidislock(b *scope, addrs []string) client {
	locks, err := rueidislock.NewLocker(rueidislock.LockerOption{
		ClientOption: rueidis.ClientOption{InitAddress: addrs}, KeyMajority: 1, NoLoopTracking: true, KeyValidity: ttl,
	})
	b.must(err)
	b.own(locks.Close)
	return func(ctx context.Context, name string, wait bool) (func(context.Context) error, error) {
		take := locks.TryWithContext
		if wait {
			take = locks.WithContext
		}
		_, release, err := take(ctx, name)
		if errors.Is(err, rueidislock.ErrNotLocked) {
			return nil, nil
		}
		return func(context.Context) error { release(); return nil }, err
	}
}

var etcdBackend = backend{
	name:   "etcd",
	locker: func(b *scope, addrs []string) *lock.Locker { return b.ownLocker(etcd.New(etcdClient(b, addrs))) },
	peers:  []library{{"concurrency.Mutex", openConcurrency}},
}

func etcdClient(b *scope, addrs []string) *clientv3.Client {
	c, err := clientv3.New(clientv3.Config{Endpoints: addrs})
	b.must(err)
	b.own(func() { _ = c.Close() })
	return c
}

func openConcurrency(b *scope, addrs []string) client {
	session, err := concurrency.NewSession(etcdClient(b, addrs), concurrency.WithTTL(int(ttl.Seconds())))
	b.must(err)
	b.own(func() { _ = session.Close() })
	return func(ctx context.Context, name string, wait bool) (func(context.Context) error, error) {
		m := concurrency.NewMutex(session, name)
		if wait {
			return m.Unlock, m.Lock(ctx)
		}
		err := m.TryLock(ctx)
		if errors.Is(err, concurrency.ErrLocked) {
			return nil, nil
		}
		return m.Unlock, err
	}
}

var postgresBackend = backend{
	name:   "Postgres",
	locker: func(b *scope, addrs []string) *lock.Locker { return b.ownLocker(postgres.New(pgxPool(b, addrs))) },
	peers:  []library{{"pg_advisory_lock, pgxpool of 16", openAdvisory}},
}

func pgxPool(b *scope, addrs []string) *pgxpool.Pool {
	pool, err := pgxpool.New(context.Background(), "postgres://postgres@"+addrs[0]+"/postgres?sslmode=disable&pool_max_conns=16")
	b.must(err)
	b.own(pool.Close)
	return pool
}

func openAdvisory(b *scope, addrs []string) client {
	pool := pgxPool(b, addrs)
	return func(ctx context.Context, name string, wait bool) (func(context.Context) error, error) {
		hash := fnv.New64a()
		hash.Write([]byte(name))
		key := int64(hash.Sum64())
		conn, err := pool.Acquire(ctx)
		if err != nil {
			return nil, err
		}
		ok := wait
		if wait {
			_, err = conn.Exec(ctx, "select pg_advisory_lock($1)", key)
		} else {
			err = conn.QueryRow(ctx, "select pg_try_advisory_lock($1)", key).Scan(&ok)
		}
		if !ok || err != nil {
			conn.Release()
			return nil, err
		}
		return func(ctx context.Context) error {
			defer conn.Release()
			_, err := conn.Exec(ctx, "select pg_advisory_unlock($1)", key)
			return err
		}, nil
	}
}
