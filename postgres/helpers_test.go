package postgres_test

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/lock/lock"
	"github.com/lock/lock/internal/testserver"
	"github.com/lock/lock/postgres"
)

func TestMain(m *testing.M) { testserver.Main(m) }

// A database is one test's own, since advisory locks and tables are per database.
type database struct {
	*testing.T
	server *testserver.Server
	name   string
	admin  *pgxpool.Pool
}

type tweak func(*pgxpool.Config)

func randomName() string { return "t" + strings.ToLower(rand.Text()) }

// newDatabase makes the test parallel, and gives it a database on the shared server.
func newDatabase(t *testing.T) *database {
	t.Parallel()
	db := defaultDatabase(t, testserver.SharedPostgres(t))
	db.name = randomName()
	db.exec("create database " + db.name)
	db.admin.Close()
	db.admin = db.pool()
	return db
}

func defaultDatabase(t *testing.T, server *testserver.Server) *database {
	db := &database{T: t, server: server, name: "postgres"}
	db.admin = db.pool()
	return db
}

func (db *database) pool(tweaks ...tweak) *pgxpool.Pool {
	cfg, err := pgxpool.ParseConfig(db.server.URL)
	db.must(err)
	cfg.ConnConfig.Database = db.name
	cfg.ConnConfig.RuntimeParams["application_name"] = "app"
	for _, tweak := range tweaks {
		tweak(cfg)
	}
	pool, err := pgxpool.NewWithConfig(db.Context(), cfg)
	db.must(err)
	db.Cleanup(pool.Close)
	return pool
}

func (db *database) locker(tweaks ...tweak) *lock.Locker { return db.lockerOn(db.pool(tweaks...)) }

func (db *database) lockerOn(pool *pgxpool.Pool, opts ...postgres.Option) *lock.Locker {
	l := postgres.New(pool, opts...)
	db.Cleanup(func() { _ = l.Close() })
	return l
}

// via sends a pool's connections to a proxy or a pooler.
func via(addr string) tweak {
	return func(cfg *pgxpool.Config) {
		cfg.ConnConfig.DialFunc = func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, addr)
		}
	}
}

// newRole creates a role with no privileges.
func (db *database) newRole(options string) (name string, as tweak) {
	name = randomName()
	db.exec("create role " + name + " login " + options)
	db.exec("revoke create on schema public from public") // the default from version 15
	return name, func(cfg *pgxpool.Config) { cfg.ConnConfig.User = name }
}

func (db *database) must(err error) {
	db.Helper()
	if err != nil {
		db.Fatal(err)
	}
}

func (db *database) wantError(err, kind error, text string) {
	db.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		db.Fatalf("got error %v, want one that matches %v and says %q", err, kind, text)
	}
}

func (db *database) exec(sql string, args ...any) {
	db.Helper()
	_, err := db.admin.Exec(db.Context(), sql, args...)
	db.must(err)
}

func (db *database) number(sql string, args ...any) (n int64) {
	db.Helper()
	db.must(db.admin.QueryRow(db.Context(), sql, args...).Scan(&n))
	return n
}

const (
	advisory = ` from pg_locks where locktype = 'advisory' and database = (select oid from pg_database where datname = current_database())`
	onKey    = advisory + ` and (classid::int8 << 32 | objid::int8) = $1`
	backends = ` from pg_stat_activity where datname = current_database() and application_name like 'lock %'`
)

func key(name string) int64 { return postgres.Key(postgres.DefaultPrefix, name) }

func (db *database) locks() int64 { return db.number("select count(*)" + advisory) }

func (db *database) connections() int64 { return db.number("select count(*)" + backends) }

func (db *database) isHeld(name string) bool {
	return db.number("select count(*)"+onKey+" and granted and objsubid = 1", key(name)) > 0
}

func (db *database) waiters(name string) int64 {
	return db.number("select count(*)"+onKey+" and not granted", key(name))
}

func (db *database) eventually(what string, holds func() bool) {
	db.Helper()
	db.within(10*time.Second, what, holds)
}

func (db *database) within(limit time.Duration, what string, holds func() bool) {
	db.Helper()
	for deadline := time.Now().Add(limit); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			db.Fatalf("still waiting after %v until %s", limit, what)
		}
	}
}

func (db *database) take(l *lock.Locker, name string, ttl time.Duration) *lock.Handle {
	db.Helper()
	h := l.Mutex(name, ttl)
	if ok, err := h.TryLock(db.Context()); !ok || err != nil {
		db.Fatalf("TryLock(%q) = %v, %v", name, ok, err)
	}
	return h
}

func (db *database) wantHeld(h *lock.Handle) {
	db.Helper()
	_, err := h.TTL(db.Context())
	db.must(err)
}

func isLost(h *lock.Handle) bool {
	select {
	case <-h.Lost():
		return true
	default:
		return false
	}
}

// queue starts a Lock, and returns once it is in the server's queue. The function
// that it returns waits for the lock.
func (db *database) queue(l *lock.Locker, name string, ttl time.Duration) (won func() *lock.Handle) {
	db.Helper()
	h, ahead, done := l.Mutex(name, ttl), db.waiters(name), make(chan error, 1)
	ctx, cancel := context.WithTimeout(db.Context(), 20*time.Second)
	go func() {
		defer cancel()
		done <- h.Lock(ctx)
	}()
	db.eventually("the waiter is queued", func() bool { return db.waiters(name) > ahead })
	return func() *lock.Handle {
		db.Helper()
		db.must(<-done)
		return h
	}
}
