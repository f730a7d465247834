package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/lock/lock"
	"github.com/lock/lock/conformance"
	"github.com/lock/lock/driver"
	"github.com/lock/lock/internal/testproxy"
	"github.com/lock/lock/internal/testserver"
	"github.com/lock/lock/postgres"
)

func TestConformance(t *testing.T) {
	db := newDatabase(t)
	conformance.Run(t, conformance.Config{
		NewLocker: func(*testing.T) *lock.Locker { return postgres.New(db.admin) },
		NewUnreachable: func(t *testing.T) *lock.Locker {
			proxy := testproxy.New(t, db.server.Addr)
			proxy.Cut()
			return postgres.New(db.pool(via(proxy.Addr)))
		},
	})
}

func TestDriverConformance(t *testing.T) {
	db := newDatabase(t)
	conformance.RunDriver(t, func(*testing.T) driver.Driver { return postgres.NewDriver(db.admin) })
}

func TestNilPoolIsInvalid(t *testing.T) {
	l := postgres.New(nil, postgres.OwnPool())
	defer l.Close()
	if ok, err := l.Mutex("a", time.Minute).TryLock(t.Context()); ok || !errors.Is(err, lock.ErrInvalid) {
		t.Errorf("TryLock = %v, %v", ok, err)
	}
}

func TestKeyIsPinnedAndSQLAgrees(t *testing.T) {
	db := newDatabase(t)
	const inSQL = `select ('x' || left(encode(sha256(convert_to($1::text || $2::text, 'UTF8')), 'hex'), 16))::bit(64)::bigint`
	for _, tc := range []struct {
		prefix, name string
		want         int64
	}{
		{"lock:", "report", -3053641341172580626},
		{"lock:", "a", -3558020834123360257},
		{"", "abc", -5010229573455851542},
		{"billing:", "报表", 6733535006727790972},
	} {
		if got, sql := postgres.Key(tc.prefix, tc.name), db.number(inSQL, tc.prefix, tc.name); got != tc.want || sql != tc.want {
			t.Errorf("Key(%q, %q) = %d, and %d in SQL; want %d", tc.prefix, tc.name, got, sql, tc.want)
		}
	}
}

func TestSQLAndALockerExcludeEachOther(t *testing.T) {
	db := newDatabase(t)
	l := db.locker()
	foreign := db.pool(func(cfg *pgxpool.Config) { cfg.MaxConns = 1 })
	call := func(function string) (ok bool) {
		db.must(foreign.QueryRow(t.Context(), "select "+function+"($1)", key("a")).Scan(&ok))
		return ok
	}
	h := db.take(l, "a", time.Minute)
	if call("pg_try_advisory_lock") {
		t.Fatal("SQL took a lock that the Locker holds")
	}
	db.must(h.Unlock(t.Context()))
	if !call("pg_try_advisory_lock") {
		t.Fatal("SQL can't take a lock that was released")
	}
	won := db.queue(l, "a", time.Minute)
	call("pg_advisory_unlock")
	won()
}

func TestAThousandLocksLeaveAPoolOfTwoAlone(t *testing.T) {
	db := newDatabase(t)
	pool := db.pool(func(cfg *pgxpool.Config) { cfg.MaxConns = 2 })
	l := db.lockerOn(pool)
	var wg sync.WaitGroup
	for i := range 1000 {
		wg.Go(func() {
			if ok, err := l.Mutex(fmt.Sprint(i), time.Minute).TryLock(t.Context()); !ok {
				t.Errorf("TryLock = %v, %v", ok, err)
			}
		})
	}
	wg.Wait()
	if locks, conns, taken := db.locks(), db.connections(), pool.Stat().TotalConns(); locks != 1000 || conns > 4 || taken > 0 {
		t.Errorf("%d locks on %d connections, and %d from the pool", locks, conns, taken)
	}
	db.must(pool.Ping(t.Context()))

	db.must(l.Close())
	if n := db.locks(); n > 0 {
		t.Errorf("%d locks are left after Close", n)
	}
	db.eventually("the connections are gone", func() bool { return db.connections() == 0 })
	db.must(pool.Ping(t.Context()))
}

func TestMixedTTLsShareAConnectionForEachDoubling(t *testing.T) {
	db := newDatabase(t)
	l, random := db.locker(), rand.New(rand.NewPCG(1, 2))
	for i := range 200 {
		name, ttl := fmt.Sprint(i), time.Minute+time.Duration(random.Int64N(int64(time.Hour)))
		db.take(l, name, ttl)
		if i%10 > 0 {
			continue
		}
		// Inspect gives the time until the server would free a frozen holder's lock.
		h, _, err := l.Inspect(t.Context(), name)
		if err != nil || h.TTL < ttl-5*time.Second || h.TTL > 2*ttl {
			t.Errorf("a TTL of %v has a timeout of %v, %v", ttl, h.TTL, err)
		}
	}
	if n := db.connections(); n > 10 {
		t.Errorf("%d connections for TTLs from a minute to an hour", n)
	}
}

func TestCancelledCallsDropNoOtherLockAndLeaveNothing(t *testing.T) {
	db := newDatabase(t)
	l := db.locker()
	bystander, rival := db.take(l, "bystander", time.Hour), db.take(db.locker(), "0", time.Hour)
	var (
		wg        sync.WaitGroup
		cancelled atomic.Int64
	)
	for worker := range uint64(10) {
		wg.Go(func() {
			random := rand.New(rand.NewPCG(worker, 0))
			for range 100 {
				ctx, cancel := context.WithTimeout(t.Context(), time.Duration(random.Int64N(int64(2*time.Millisecond))))
				h := l.Mutex(fmt.Sprint(random.IntN(5)), time.Hour)
				var err error
				if random.IntN(2) == 0 {
					_, err = h.TryDo(ctx, h.Extend)
				} else {
					err = h.Do(ctx, h.Extend)
				}
				if errors.Is(err, context.DeadlineExceeded) {
					cancelled.Add(1)
				} else if err != nil && !errors.Is(err, context.Canceled) {
					t.Error(err)
				}
				cancel()
			}
		})
	}
	wg.Wait()
	if cancelled.Load() == 0 {
		t.Error("no call was cancelled")
	}
	db.must(bystander.Unlock(t.Context()))
	db.eventually("only the rival's lock is left", func() bool { return db.locks() == 1 })
	db.must(rival.Unlock(t.Context()))
}

func TestLockTable(t *testing.T) {
	t.Parallel()
	server := testserver.Postgres(t, testserver.Args("-c", "max_connections=20", "-c", "max_locks_per_transaction=64"))

	t.Run("PastTheCapIsAClearError", func(t *testing.T) {
		db := defaultDatabase(t, server)
		l := db.locker()
		var last *lock.Handle
		for i := range 20 * 64 / 4 {
			last = db.take(l, fmt.Sprint(i), time.Minute)
		}
		_, err := l.Mutex("more", time.Minute).TryLock(t.Context())
		db.wantError(err, nil, "at most 320")
		db.must(db.pool().Ping(t.Context()))
		db.must(last.Unlock(t.Context()))
		db.take(l, "more", time.Minute)
	})

	t.Run("ABatchThatFailsHalfWayKeepsNothing", func(t *testing.T) {
		db := defaultDatabase(t, server)
		l := db.locker()
		bystander := db.take(l, "bystander", time.Hour)
		hog := db.pool(func(cfg *pgxpool.Config) { cfg.MaxConns = 1 })
		_, err := hog.Exec(t.Context(), "select count(pg_advisory_lock(n)) from generate_series(1, 100000) n")
		db.wantError(err, nil, "out of shared memory")
		_, err = hog.Exec(t.Context(), "select pg_advisory_unlock(n) from generate_series(1, 20) n")
		db.must(err)

		var (
			wg  sync.WaitGroup
			won atomic.Int64
		)
		for i := range 200 {
			wg.Go(func() {
				if ok, err := l.Mutex(fmt.Sprint(i), time.Hour).TryLock(t.Context()); ok {
					won.Add(1)
				} else if err == nil {
					t.Error("a free lock was busy")
				}
			})
		}
		wg.Wait()
		_, err = hog.Exec(t.Context(), "select pg_advisory_unlock_all()")
		db.must(err)
		if locks := db.locks(); won.Load() == 200 || locks != won.Load()+1 {
			t.Errorf("%d locks in the server, after %d of 200 were won", locks-1, won.Load())
		}
		db.wantHeld(bystander)
	})
}

func TestPlainLockingNeedsNoPrivilegeAndOutlastsTheRolesTimeouts(t *testing.T) {
	db := newDatabase(t)
	role, as := db.newRole("")
	for _, setting := range []string{"statement_timeout = 100", "lock_timeout = 50", "idle_session_timeout = 300", "search_path = nowhere"} {
		db.exec("alter role " + role + " set " + setting)
	}
	h := db.take(db.locker(as), "a", time.Minute)
	won := db.queue(db.locker(as), "a", time.Minute)
	db.eventually("the waiter has kept its place for longer than any of them", func() bool {
		return db.number("select count(*)"+advisory+" and waitstart < now() - interval '600 ms'") == 1
	})
	db.must(h.Unlock(t.Context()))
	db.must(won().Unlock(t.Context()))
}

func TestConnectionsRunThePoolsHooks(t *testing.T) {
	db := newDatabase(t)
	var after atomic.Int64
	db.take(db.locker(func(cfg *pgxpool.Config) {
		cfg.ConnConfig.User = "nobody"
		cfg.BeforeConnect = func(_ context.Context, cfg *pgx.ConnConfig) error {
			cfg.User = "postgres"
			return nil
		}
		cfg.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
			after.Add(1)
			return conn.Ping(ctx)
		}
	}), "a", time.Minute)
	if after.Load() != 1 {
		t.Errorf("AfterConnect ran %d times", after.Load())
	}
}

func TestShortestTTLWorksOnAColdConnection(t *testing.T) {
	db := newDatabase(t)
	db.take(db.locker(func(cfg *pgxpool.Config) {
		cfg.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
			_, err := conn.Exec(ctx, "select pg_sleep(0.05)")
			return err
		}
	}), "a", lock.MinTTL)
}

func TestIdleLockerKeepsItsConnectionPastTheTimeout(t *testing.T) {
	db := newDatabase(t)
	l := db.locker()
	db.must(db.take(l, "a", time.Second).Unlock(t.Context()))
	pid := db.number("select pid" + backends)
	db.eventually("it has been idle for longer than the TTL", func() bool {
		return db.number("select count(*)"+backends+" and pid = $1 and state_change < now() - interval '1.1 s'", pid) == 1
	})
	db.take(l, "a", time.Second)
	if got := db.number("select pid" + advisory); got != pid {
		t.Errorf("backend %d has replaced %d", got, pid)
	}
}

func TestOwnPoolIsClosedWithTheLocker(t *testing.T) {
	db := newDatabase(t)
	pool := db.pool()
	db.must(postgres.New(pool, postgres.OwnPool()).Close())
	db.wantError(pool.Ping(t.Context()), nil, "closed")
}

func TestStandbyIsRefused(t *testing.T) {
	t.Parallel()
	primary := testserver.Postgres(t, testserver.TLS(), testserver.Password("secret"))
	db := defaultDatabase(t, testserver.PostgresStandby(t, primary))
	l := db.locker()
	_, err := l.Mutex("a", time.Minute).TryLock(t.Context())
	db.wantError(err, lock.ErrUnsafe, "standby")
	_, _, err = l.Inspect(t.Context(), "a")
	db.wantError(err, lock.ErrUnsafe, "standby")

	db.exec("select pg_promote()")
	db.waitAndCancel(l, db.locker())
}

// waitAndCancel checks that two Lockers can hold, give up a wait, and hand over.
func (db *database) waitAndCancel(first, second *lock.Locker) {
	db.Helper()
	h := db.take(first, "a", time.Minute)
	ctx, cancel := context.WithCancel(db.Context())
	done := make(chan error, 1)
	go func() { done <- second.Mutex("a", time.Minute).Lock(ctx) }()
	db.eventually("the waiter is queued", func() bool { return db.waiters("a") == 1 })
	cancel()
	db.wantError(<-done, lock.ErrBusy, "")
	db.eventually("the waiter has left", func() bool { return db.locks() == 1 })

	won := db.queue(second, "a", time.Minute)
	db.must(h.Unlock(db.Context()))
	db.wantHeld(won())
}

func TestPoolerThatSharesBackendsIsRefused(t *testing.T) {
	for _, mode := range []string{"transaction", "statement"} {
		t.Run(mode, func(t *testing.T) {
			db := newDatabase(t)
			pool := db.pool(via(testserver.PgBouncer(t, db.server, mode).Addr))
			for range 20 {
				l := db.lockerOn(pool)
				ok, err := l.Mutex("a", time.Minute).TryLock(t.Context())
				db.wantError(err, lock.ErrUnsafe, "pooler")
				if ok || db.locks() > 0 || db.connections() > 0 {
					t.Fatal("the pooler's backends were changed")
				}
			}
		})
	}
}

func TestPoolerInSessionModeWorksAndIsLeftClean(t *testing.T) {
	db := newDatabase(t)
	pool := db.pool(via(testserver.PgBouncer(t, db.server, "session").Addr))
	first, second := db.lockerOn(pool), db.lockerOn(pool)
	db.waitAndCancel(first, second)
	_, err := db.take(first, "b", time.Minute).Fence(t.Context())
	db.must(err)
	db.must(first.ForceUnlock(t.Context(), "a"))

	db.must(errors.Join(first.Close(), second.Close()))
	if n := db.locks(); n > 0 {
		t.Errorf("%d locks are left after Close", n)
	}
	db.eventually("no backend has our settings", func() bool { return db.connections() == 0 })
}
