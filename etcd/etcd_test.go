package etcd_test

import (
	"context"
	"crypto/rand"
	"errors"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/lock/lock"
	"github.com/lock/lock/conformance"
	"github.com/lock/lock/driver"
	"github.com/lock/lock/etcd"
	"github.com/lock/lock/internal/testproxy"
	"github.com/lock/lock/internal/testserver"
)

const slack = 3 * time.Second

func TestMain(m *testing.M) { testserver.Main(m) }

func TestConformance(t *testing.T) {
	t.Parallel()
	s := shared(t)
	conformance.Run(t, conformance.Config{
		NewLocker: func(t *testing.T) *lock.Locker { return s.locker(t) },
		NewUnreachable: func(t *testing.T) *lock.Locker {
			proxy := testproxy.New(t, s.addr)
			proxy.Cut()
			return s.via(proxy).locker(t)
		},
		Slack: slack,
	})
}

func TestDriverConformance(t *testing.T) {
	t.Parallel()
	s := shared(t)
	conformance.RunDriver(t, func(*testing.T) driver.Driver { return etcd.NewDriver(s.admin) })
}

// A site is a prefix on a server, with a client to look behind the Lockers.
type site struct {
	addr, prefix string
	admin        *clientv3.Client
}

func shared(t *testing.T) site { return siteOn(t, testserver.SharedEtcd(t)) }

func siteOn(t *testing.T, server *testserver.Server) site {
	return site{server.Addr, rand.Text() + "/", connect(t, clientv3.Config{Endpoints: []string{server.Addr}})}
}

func (s site) via(proxy *testproxy.Proxy) site {
	s.addr = proxy.Addr
	return s
}

func (s site) locker(t *testing.T, opts ...grpc.DialOption) *lock.Locker {
	return s.lockerOn(t, connect(t, clientv3.Config{Endpoints: []string{s.addr}, DialOptions: opts}))
}

func (s site) lockerOn(t *testing.T, client *clientv3.Client) *lock.Locker {
	l := etcd.New(client, etcd.WithPrefix(s.prefix))
	t.Cleanup(func() { must(t, l.Close()) })
	return l
}

// keys returns what is stored under the prefix and then under, oldest first.
func (s site) keys(t *testing.T, under string) []*mvccpb.KeyValue {
	t.Helper()
	reply, err := s.admin.Get(t.Context(), s.prefix+under, clientv3.WithPrefix(),
		clientv3.WithSort(clientv3.SortByCreateRevision, clientv3.SortAscend))
	must(t, err)
	return reply.Kvs
}

// queue starts a wait for name, and returns once it is at the back of the line.
func (s site) queue(t *testing.T, l *lock.Locker, name string) (*lock.Handle, <-chan error) {
	t.Helper()
	h, won, before := l.Mutex(name, time.Hour), make(chan error, 1), len(s.keys(t, name+"/"))
	go func() { won <- h.Lock(t.Context()) }()
	eventually(t, "the waiter is in line", func() bool { return len(s.keys(t, name+"/")) > before })
	return h, won
}

func connect(t *testing.T, cfg clientv3.Config) *clientv3.Client {
	t.Helper()
	if cfg.Logger == nil {
		cfg.Logger = zap.NewNop()
	}
	client, err := clientv3.New(cfg)
	must(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func take(t *testing.T, l *lock.Locker, name string, ttl time.Duration) *lock.Handle {
	t.Helper()
	h := l.Mutex(name, ttl)
	if ok, err := h.TryLock(t.Context()); !ok || err != nil {
		t.Fatalf("TryLock(%.40q) = %v, %v; want the lock", name, ok, err)
	}
	return h
}

func wantBusy(t *testing.T, l *lock.Locker, name string) {
	t.Helper()
	if ok, err := l.Mutex(name, time.Minute).TryLock(t.Context()); ok || err != nil {
		t.Fatalf("TryLock(%q) = %v, %v; want busy", name, ok, err)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantErr(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

const patience = 15 * time.Second

func await[T any](t *testing.T, what string, c <-chan T) T {
	t.Helper()
	select {
	case v := <-c:
		return v
	case <-time.After(patience):
		t.Fatalf("timed out waiting until %s", what)
		panic("unreachable")
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for began := time.Now(); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Since(began) > patience {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func nothing(context.Context) error { return nil }
