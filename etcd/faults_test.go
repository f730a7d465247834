package etcd_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lock/lock"
	"github.com/lock/lock/etcd"
	"github.com/lock/lock/internal/testserver"
)

var errReset = status.Error(codes.Unavailable, "connection reset")

// A trap catches a client's next transaction. The fault may send it, at any time.
type trap struct {
	fault atomic.Pointer[func(send func() error) error]
}

func (p *trap) set(fault func(send func() error) error) { p.fault.Store(&fault) }

func (p *trap) option(t *testing.T) grpc.DialOption {
	return grpc.WithChainUnaryInterceptor(func(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		if _, ok := req.(*pb.TxnRequest); ok {
			if fault := p.fault.Swap(nil); fault != nil {
				return (*fault)(func() error { return invoke(t.Context(), method, req, reply, conn) })
			}
		}
		return invoke(ctx, method, req, reply, conn, opts...)
	})
}

func TestLateAcquireDoesNotBringBackAHolder(t *testing.T) {
	t.Parallel()
	s := shared(t)
	var next trap
	l, late := s.locker(t, next.option(t)), make(chan func() error, 1)
	next.set(func(send func() error) error { late <- send; return errReset })
	must(t, take(t, l, "a", time.Hour).Unlock(t.Context()))

	must(t, (<-late)())
	take(t, s.locker(t), "a", time.Hour)
}

func TestOvertakenExtendDoesNotShortenTheLease(t *testing.T) {
	t.Parallel()
	s := shared(t)
	var next trap
	l := s.locker(t, next.option(t))
	h := take(t, l, "a", time.Minute)
	ctx, giveUp := context.WithCancel(t.Context())
	overtaken, applied := make(chan struct{}), make(chan error, 1)
	next.set(func(send func() error) error {
		giveUp()
		<-overtaken
		applied <- send()
		return errReset
	})
	wantErr(t, h.Extend(ctx), context.Canceled)
	_, err := l.Resume(t.Context(), "a", h.Token(), time.Hour)
	close(overtaken)
	must(t, err)

	must(t, await(t, "the first Extend arrives", applied))
	s.wantLeft(t, "a", 59*time.Minute)
}

func TestLostRepliesChangeNoAnswer(t *testing.T) {
	t.Parallel()
	s := shared(t)
	var next trap
	l := s.locker(t, next.option(t))
	loseReply := func() { next.set(func(send func() error) error { _ = send(); return errReset }) }

	loseReply()
	h := take(t, l, "a", time.Hour)
	loseReply()
	must(t, h.Extend(t.Context()))
	s.wantLeft(t, "a", 59*time.Minute)
	loseReply()
	must(t, h.Unlock(t.Context()))
	if keys := s.keys(t, "a/"); len(keys) > 0 {
		t.Errorf("%v is left", keys)
	}
}

func TestCallsToADeadClusterFailInTime(t *testing.T) {
	t.Parallel()
	var calls sync.WaitGroup
	for _, stop := range []func(*testserver.Server, testing.TB){(*testserver.Server).Kill, (*testserver.Server).Pause} {
		server, ctx := testserver.Etcd(t), t.Context()
		l := siteOn(t, server).locker(t)
		held, extended := take(t, l, "held", time.Hour), take(t, l, "extended", time.Hour)
		stop(server, t)
		for name, call := range map[string]func() error{
			"TryLock":     func() error { _, err := l.Mutex("a", time.Minute).TryLock(ctx); return err },
			"Lock":        func() error { return l.Mutex("b", time.Minute).Lock(ctx) },
			"Unlock":      func() error { return held.Unlock(ctx) },
			"Extend":      func() error { return extended.Extend(ctx) },
			"Inspect":     func() error { _, _, err := l.Inspect(ctx, "c"); return err },
			"ForceUnlock": func() error { return l.ForceUnlock(ctx, "d") },
			"Once":        func() error { _, err := l.Once(ctx, "e", time.Unix(60, 0), nothing); return err },
		} {
			calls.Go(func() {
				began := time.Now()
				err := call()
				misleading := errors.Is(err, lock.ErrBusy) || errors.Is(err, lock.ErrNotHeld) || errors.Is(err, context.DeadlineExceeded)
				if took := time.Since(began); err == nil || misleading || took > 10*time.Second {
					t.Errorf("%s gave %v after %v", name, err, took)
				}
			})
		}
	}
	calls.Wait()
}

func TestLockOutlivesTheLeader(t *testing.T) {
	t.Parallel()
	members := testserver.EtcdCluster(t)
	s := siteOn(t, members[0])
	client := connect(t, clientv3.Config{Endpoints: testserver.Addrs(members)})
	l, leader := s.lockerOn(t, client), slices.IndexFunc(members, func(m *testserver.Server) bool {
		state, err := client.Status(t.Context(), m.Addr)
		must(t, err)
		return state.Leader == state.Header.MemberId
	})
	h := take(t, l, "a", time.Minute)
	before, err := h.Fence(t.Context())
	must(t, err)

	members[leader].Kill(t)
	eventually(t, "the lock is extended", func() bool { return h.Extend(t.Context()) == nil })
	wantBusy(t, l, "a")
	must(t, h.Unlock(t.Context()))
	if after, err := take(t, l, "a", time.Minute).Fence(t.Context()); after <= before || err != nil {
		t.Errorf("Fence = %d, %v; want more than %d", after, err, before)
	}
}

func TestBatchesFitTheServersLimits(t *testing.T) {
	for name, s := range map[string]site{
		"default": shared(t),
		"lowered": siteOn(t, testserver.Etcd(t, testserver.Args("--max-txn-ops", "16", "--max-request-bytes", "100000"))),
	} {
		t.Run(name, func(t *testing.T) {
			s.prefix += strings.Repeat("p", 2000)
			l := s.locker(t)
			inParallel(t, 250, func(i int) error {
				ttl := time.Minute + time.Duration(i%20)*time.Second
				return l.Mutex(fmt.Sprint(i, strings.Repeat("/", 1020)), ttl).Do(t.Context(), nothing)
			})
		})
	}
}

func TestDeniedCallFailsAlone(t *testing.T) {
	t.Parallel()
	server, ctx := testserver.Etcd(t, testserver.Password("secret")), t.Context()
	root := connect(t, clientv3.Config{Endpoints: []string{server.Addr}, Username: "root", Password: "secret"})
	_, err := root.UserAdd(ctx, "app", "secret")
	must(t, err)
	_, err = root.RoleAdd(ctx, "app")
	must(t, err)
	_, err = root.UserGrantRole(ctx, "app", "app")
	must(t, err)
	for _, prefix := range []string{"lock/%", "lock/allowed"} {
		_, err = root.RoleGrantPermission(ctx, "app", prefix, clientv3.GetPrefixRangeEnd(prefix), clientv3.PermissionType(clientv3.PermReadWrite))
		must(t, err)
	}

	app := connect(t, clientv3.Config{Endpoints: []string{server.Addr}, Username: "app", Password: "secret"})
	wantErr(t, site{prefix: "other/"}.lockerOn(t, app).Mutex("a", time.Minute).Lock(ctx), rpctypes.ErrPermissionDenied)

	l := site{prefix: "lock/"}.lockerOn(t, app)
	inParallel(t, 60, func(i int) error {
		if i%10 != 0 {
			return l.Mutex(fmt.Sprint("allowed", i), time.Minute).Do(ctx, nothing)
		}
		if _, _, err := l.Inspect(ctx, fmt.Sprint("denied", i)); !errors.Is(err, rpctypes.ErrPermissionDenied) {
			t.Errorf("got %v, want permission denied", err)
		}
		return nil
	})
}

func TestNormalUseGivesTheClientNothingToLog(t *testing.T) {
	t.Parallel()
	s := shared(t)
	core, logged := observer.New(zap.InfoLevel)
	client := connect(t, clientv3.Config{Endpoints: []string{s.addr}, Logger: zap.New(core)})
	for range 10 {
		l := s.lockerOn(t, client)
		h := take(t, l, "a", time.Minute)
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Millisecond)
		wantErr(t, l.Mutex("a", time.Minute).Lock(ctx), context.DeadlineExceeded)
		cancel()
		must(t, h.Unlock(t.Context()))
		must(t, l.Close())
	}
	if logged.Len() > 0 {
		t.Errorf("the client logged %v", logged.All())
	}
}

func TestCloseClosesOnlyAnOwnedClient(t *testing.T) {
	t.Parallel()
	s := shared(t)
	must(t, etcd.New(s.admin).Close())
	l := s.lockerOn(t, s.admin)
	take(t, l, "a", time.Minute)

	must(t, etcd.New(s.admin, etcd.OwnClient()).Close())
	if _, err := l.Mutex("b", time.Minute).TryLock(t.Context()); !strings.Contains(fmt.Sprint(err), "client is closed") {
		t.Errorf("got %v, want an error that names the closed client", err)
	}
}

func TestNilClientIsInvalid(t *testing.T) {
	l := etcd.New(nil, etcd.OwnClient())
	wantErr(t, l.Mutex("a", time.Minute).Lock(t.Context()), lock.ErrInvalid)
	must(t, l.Close())
}
