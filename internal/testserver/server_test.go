package testserver_test

import (
	"context"
	"errors"
	"net"
	"net/url"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/redis/go-redis/v9"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/lock/lock/internal/testserver"
)

func TestMain(m *testing.M) { testserver.Main(m) }

// A store reads and writes one value on a kind of server, by a new connection.
type store struct {
	name    string
	start   func(testing.TB, ...testserver.Option) *testserver.Server
	shared  func(testing.TB) *testserver.Server
	durable bool
	write   func(context.Context, *testserver.Server) error
	written func(context.Context, *testserver.Server) (bool, error)
}

var (
	redisStore    = store{"redis", testserver.Redis, testserver.SharedRedis, false, writeRedis, writtenRedis}
	etcdStore     = store{"etcd", testserver.Etcd, testserver.SharedEtcd, true, writeEtcd, writtenEtcd}
	postgresStore = store{"postgres", testserver.Postgres, testserver.SharedPostgres, true, writePostgres, writtenPostgres}
)

func eachStore(t *testing.T, test func(*testing.T, store)) {
	t.Parallel()
	for _, st := range []store{redisStore, etcdStore, postgresStore} {
		t.Run(st.name, func(t *testing.T) {
			t.Parallel()
			test(t, st)
		})
	}
}

func TestServerSurvivesPauseAndKill(t *testing.T) {
	eachStore(t, func(t *testing.T, st store) {
		s := st.start(t)
		check(t, st.write(t.Context(), s))

		s.Pause(t)
		st.wantNoAnswer(t, s, "paused")
		s.Resume(t)
		st.wantWritten(t, s, true)

		s.Kill(t)
		wantClosed(t, s.Addr)
		s.Start(t)
		st.wantWritten(t, s, st.durable)

		s.Pause(t) // clean-up must cope with it
	})
}

func TestPasswordAndTLSAreRequired(t *testing.T) {
	eachStore(t, func(t *testing.T, st store) {
		s := st.start(t, testserver.Password(`p@ss "word'/`), testserver.TLS())
		check(t, st.write(t.Context(), s))

		u, err := url.Parse(s.URL)
		check(t, err)
		plain := url.URL{Scheme: st.name, User: u.User, Host: u.Host}
		if st.name == "postgres" {
			plain.RawQuery = "sslmode=disable"
		}
		st.wantNoAnswer(t, &testserver.Server{Addr: s.Addr, URL: plain.String()}, "without TLS")

		u.User = url.UserPassword(u.User.Username(), "wrong")
		st.wantNoAnswer(t, &testserver.Server{Addr: s.Addr, URL: u.String(), TLSConfig: s.TLSConfig}, "with a wrong password")
	})
}

func TestSharedServerOutlivesItsFirstTest(t *testing.T) {
	eachStore(t, func(t *testing.T, st store) {
		st.shared(t) // so that a skip is this test's
		t.Run("write", func(t *testing.T) { check(t, st.write(t.Context(), st.shared(t))) })
		st.wantWritten(t, st.shared(t), true)
	})
}

func TestArgsReachTheServer(t *testing.T) {
	t.Parallel()
	c := redisClient(testserver.Redis(t, testserver.Args("--maxmemory-policy", "allkeys-lru")))
	defer c.Close()
	config, err := c.ConfigGet(t.Context(), "maxmemory-policy").Result()
	check(t, err)
	if got := config["maxmemory-policy"]; got != "allkeys-lru" {
		t.Errorf("maxmemory-policy = %q, want allkeys-lru", got)
	}
}

func (st store) wantWritten(t *testing.T, s *testserver.Server, want bool) {
	t.Helper()
	got, err := st.written(t.Context(), s)
	if err != nil || got != want {
		t.Fatalf("written = %v, %v; want %v", got, err, want)
	}
}

func (st store) wantNoAnswer(t *testing.T, s *testserver.Server, when string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	if _, err := st.written(ctx, s); err == nil {
		t.Fatalf("the server answered %s", when)
	}
}

func wantClosed(t *testing.T, addr string) {
	t.Helper()
	if listening(addr) {
		t.Fatalf("%s is still listening", addr)
	}
}

func listening(addr string) bool {
	conn, err := net.Dial("tcp", addr)
	if err == nil {
		conn.Close()
	}
	return err == nil
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func redisClient(s *testserver.Server) *redis.Client {
	opts, err := redis.ParseURL(s.URL)
	if err != nil {
		panic(err)
	}
	opts.TLSConfig, opts.ContextTimeoutEnabled = s.TLSConfig, true
	return redis.NewClient(opts)
}

func writeRedis(ctx context.Context, s *testserver.Server) error {
	c := redisClient(s)
	defer c.Close()
	return c.Set(ctx, "mark", "", 0).Err()
}

func writtenRedis(ctx context.Context, s *testserver.Server) (bool, error) {
	c := redisClient(s)
	defer c.Close()
	n, err := c.Exists(ctx, "mark").Result()
	return n == 1, err
}

func etcdClient(ctx context.Context, s *testserver.Server) (*clientv3.Client, error) {
	u, err := url.Parse(s.URL)
	if err != nil {
		return nil, err
	}
	password, _ := u.User.Password()
	return clientv3.New(clientv3.Config{
		Context:   ctx,
		Endpoints: []string{u.Host},
		Username:  u.User.Username(),
		Password:  password,
		TLS:       s.TLSConfig,
	})
}

func writeEtcd(ctx context.Context, s *testserver.Server) error {
	c, err := etcdClient(ctx, s)
	if err != nil {
		return err
	}
	defer c.Close()
	_, err = c.Put(ctx, "mark", "")
	return err
}

func writtenEtcd(ctx context.Context, s *testserver.Server) (bool, error) {
	c, err := etcdClient(ctx, s)
	if err != nil {
		return false, err
	}
	defer c.Close()
	resp, err := c.Get(ctx, "mark")
	return err == nil && resp.Count == 1, err
}

func writePostgres(ctx context.Context, s *testserver.Server) error {
	conn, err := pgx.Connect(ctx, s.URL)
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, "create table if not exists mark ()")
	return errors.Join(err, conn.Close(ctx))
}

func writtenPostgres(ctx context.Context, s *testserver.Server) (bool, error) {
	return askPostgres(ctx, s, "select to_regclass('mark') is not null")
}

func askPostgres(ctx context.Context, s *testserver.Server, query string) (answer bool, err error) {
	conn, err := pgx.Connect(ctx, s.URL)
	if err != nil {
		return false, err
	}
	err = conn.QueryRow(ctx, query, pgx.QueryExecModeSimpleProtocol).Scan(&answer)
	return answer, errors.Join(err, conn.Close(ctx))
}
