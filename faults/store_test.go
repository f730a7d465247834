package faults

import (
	"bytes"
	"context"
	"encoding/hex"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	goredis "github.com/redis/go-redis/v9"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/lock/lock"
	"github.com/lock/lock/etcd"
	"github.com/lock/lock/internal/testserver"
	"github.com/lock/lock/postgres"
	"github.com/lock/lock/redis"
)

type backend string

const (
	onRedis    backend = "Redis"
	onEtcd     backend = "etcd"
	onPostgres backend = "Postgres"
)

// A store says how to reach a running store, in a form that can go to another process.
type store struct {
	Backend backend
	Addrs   []string // on Redis, several are a Cluster's nodes or the sentinels
	Primary string   // its name among the sentinels
	Acks    *int     // for redis.WithReplicas
}

func storeOn(b backend, servers ...*testserver.Server) store {
	return store{Backend: b, Addrs: testserver.Addrs(servers)}
}

var backends = []backend{onRedis, onEtcd, onPostgres}

// start starts a single server.
func (b backend) start(t *testing.T) store {
	switch b {
	case onRedis:
		return storeOn(b, testserver.Redis(t))
	case onEtcd:
		return storeOn(b, testserver.Etcd(t))
	default:
		return storeOn(b, testserver.Postgres(t, testserver.Args("-c", "max_connections=600")))
	}
}

// onEachBackend runs test on a single server of each kind, all at once.
func onEachBackend(t *testing.T, test func(*testing.T, store)) {
	subtests := map[string]func(*testing.T){}
	for _, b := range backends {
		subtests[string(b)] = func(t *testing.T) { test(t, b.start(t)) }
	}
	together(t, subtests)
}

type dialer = func(ctx context.Context, network, addr string) (net.Conn, error)

var direct dialer = new(net.Dialer).DialContext

// connect returns a Locker that owns its client, which has default settings but for dial.
func (s store) connect(dial dialer) (*lock.Locker, error) {
	switch s.Backend {
	case onRedis:
		opts := []redis.Option{redis.OwnClient()}
		if s.Acks != nil {
			opts = append(opts, redis.WithReplicas(*s.Acks))
		}
		client := goredis.NewUniversalClient(&goredis.UniversalOptions{Addrs: s.Addrs, MasterName: s.Primary, Dialer: dial})
		return redis.New(client, opts...), nil
	case onEtcd:
		client, err := etcdClient(s.Addrs, dial)
		return etcd.New(client, etcd.OwnClient()), err
	default:
		cfg, err := pgxpool.ParseConfig(postgresURL(s.Addrs...))
		if err != nil {
			return nil, err
		}
		cfg.ConnConfig.DialFunc = dial
		pool, err := pgxpool.NewWithConfig(context.Background(), cfg)
		return postgres.New(pool, postgres.OwnPool()), err
	}
}

// postgresURL leads to whichever of several servers is the primary.
func postgresURL(addrs ...string) string {
	url := "postgres://postgres@" + strings.Join(addrs, ",") + "/postgres?sslmode=disable"
	if len(addrs) > 1 {
		url += "&target_session_attrs=read-write"
	}
	return url
}

func etcdClient(addrs []string, dial dialer) (*clientv3.Client, error) {
	through := grpc.WithContextDialer(func(ctx context.Context, addr string) (net.Conn, error) { return dial(ctx, "tcp", addr) })
	return clientv3.New(clientv3.Config{Endpoints: addrs, Logger: zap.NewNop(), DialOptions: []grpc.DialOption{through}})
}

// open returns a Locker that is closed with the test.
func (s store) open(t *testing.T, dial dialer) *lock.Locker {
	t.Helper()
	l, err := s.connect(dial)
	must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

// openFaulty returns a Locker that is behind a network of its own.
func (s store) openFaulty(t *testing.T) (*lock.Locker, *network) {
	t.Helper()
	n := newNetwork()
	t.Cleanup(n.close)
	l := s.open(t, n.dial)
	t.Cleanup(n.heal)
	return l, n
}

// slack is how long past its TTL the store may keep the lock of a holder that is
// frozen or cut off (rule 5).
func (b backend) slack(ttl time.Duration) time.Duration {
	switch b {
	case onEtcd:
		return 3 * time.Second
	case onPostgres:
		return max(2*ttl, time.Second)
	}
	return 0
}

// dropsWithConnection reports whether locks end with their connection (rule 12).
func (b backend) dropsWithConnection() bool { return b == onPostgres }

// about matches the requests that concern the named lock, and not the client's
// handshakes and pings.
func (b backend) about(name string) func([]byte) bool {
	if b == onPostgres { // where the statements that check a lock or draw a fence name none
		key := strconv.FormatInt(postgres.Key(postgres.DefaultPrefix, name), 10)
		inText := containing(key, "select pg_backend_pid()", "nextval")
		return func(request []byte) bool { return inText(request) || repeatedCheck.Match(request) }
	}
	return containing(name)
}

// repeatedCheck is a Postgres request that runs one prepared statement with no arguments
// (Bind, Execute, Sync). A statement's text is sent only the first time on a connection.
var repeatedCheck = regexp.MustCompile(`(?s)^B.{4}\x00lock_\d+\x00{7}E.{9}S.{4}$`)

// recording matches the requests that write a job's record with this outcome in it.
func recording(outcome lock.Outcome) func([]byte) bool {
	text := `"outcome":"` + string(outcome)
	return containing(text, hex.EncodeToString([]byte(text)))
}

func containing(texts ...string) func([]byte) bool {
	return func(request []byte) bool {
		return slices.ContainsFunc(texts, func(text string) bool { return bytes.Contains(request, []byte(text)) })
	}
}
