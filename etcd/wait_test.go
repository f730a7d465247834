package etcd_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/stats"

	"github.com/lock/lock"
	"github.com/lock/lock/internal/testproxy"
	"github.com/lock/lock/internal/testserver"
)

// traffic counts a client's gRPC messages.
type traffic struct{ sent, received atomic.Int64 }

func (*traffic) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context   { return ctx }
func (*traffic) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }
func (*traffic) HandleConn(context.Context, stats.ConnStats)                       {}

func (c *traffic) HandleRPC(_ context.Context, event stats.RPCStats) {
	switch event.(type) {
	case *stats.OutPayload:
		c.sent.Add(1)
	case *stats.InPayload:
		c.received.Add(1)
	}
}

func TestDeadWaitersDelayTheRestByFiveSecondsInAll(t *testing.T) {
	t.Parallel()
	s := shared(t)
	h, proxy := take(t, s.locker(t), "a", time.Hour), testproxy.New(t, s.addr)
	defer proxy.Heal()
	for range 5 {
		s.queue(t, s.via(proxy).locker(t), "a")
	}
	_, won := s.queue(t, s.locker(t), "a")

	proxy.Cut()
	must(t, h.Unlock(t.Context()))
	freed := time.Now()
	must(t, await(t, "the live waiter wins", won))
	if delay := time.Since(freed); delay > 5*time.Second {
		t.Errorf("the dead waiters cost %v", delay)
	}
}

func TestThousandIdleWaitersCostFewRequestsAndKeepTheirPlace(t *testing.T) {
	t.Parallel()
	s := shared(t)
	take(t, s.locker(t), "a", time.Hour)
	var messages traffic
	l := s.locker(t, grpc.WithStatsHandler(&messages))
	s.queue(t, l, "a")
	var waiters sync.WaitGroup
	for range 999 {
		waiters.Go(func() { _ = l.Mutex("a", time.Hour).Lock(t.Context()) })
	}
	t.Cleanup(waiters.Wait)

	before, sent, began := s.keys(t, "a/")[1], messages.sent.Load(), time.Now()
	time.Sleep(5 * time.Second) // longer than a waiter's lease
	if rate := float64(messages.sent.Load()-sent) / time.Since(began).Seconds(); rate >= 10 {
		t.Errorf("%.1f requests a second, want under 10", rate)
	}
	line := s.keys(t, "a/")
	if len(line) != 2 || line[1].CreateRevision != before.CreateRevision || line[1].Version-before.Version > 5 {
		t.Errorf("the line is %v, want the holder and then %v, written a few times", line, before)
	}
}

func TestWaiterWinsThoughItsWatchIsDead(t *testing.T) {
	t.Parallel()
	s := shared(t)
	proxy := testproxy.New(t, s.addr)
	proxy.Cut()
	client := connect(t, clientv3.Config{Endpoints: []string{s.addr}})
	client.Watcher = connect(t, clientv3.Config{Endpoints: []string{proxy.Addr}}).Watcher

	h := take(t, s.locker(t), "a", time.Hour)
	_, won := s.queue(t, s.lockerOn(t, client), "a")
	must(t, h.Unlock(t.Context()))
	must(t, await(t, "the waiter wins", won))
	if writes := s.keys(t, "a/")[0].Version; writes != 2 {
		t.Errorf("its key was written %d times: a heartbeat should find the lock free, before any change of lease", writes)
	}
}

func TestWaiterWhoseKeyIsDeletedJoinsAgain(t *testing.T) {
	t.Parallel()
	s := shared(t)
	h := take(t, s.locker(t), "a", time.Hour)
	_, won := s.queue(t, s.locker(t), "a")
	_, err := s.admin.Delete(t.Context(), string(s.keys(t, "a/")[1].Key))
	must(t, err)
	must(t, h.Unlock(t.Context()))
	must(t, await(t, "the waiter wins", won))
	wantBusy(t, s.locker(t), "a")
}

func TestCompactionAcrossAReconnectHidesNothing(t *testing.T) {
	t.Parallel()
	s := siteOn(t, testserver.Etcd(t))
	proxy := testproxy.New(t, s.addr)
	near, far := s.locker(t), s.via(proxy).locker(t)
	probe, evicted, kept := take(t, far, "probe", time.Hour), take(t, far, "evicted", time.Hour), take(t, far, "kept", time.Hour)
	must(t, near.ForceUnlock(t.Context(), "probe"))
	await(t, "the watch is live", probe.Lost())
	h := take(t, near, "a", time.Hour)
	_, won := s.queue(t, far, "a")

	proxy.Cut()
	proxy.Reset()
	must(t, near.ForceUnlock(t.Context(), "evicted"))
	must(t, h.Unlock(t.Context()))
	last, err := s.admin.Put(t.Context(), "other", "")
	must(t, err)
	_, err = s.admin.Compact(t.Context(), last.Header.Revision, clientv3.WithCompactPhysical())
	must(t, err)
	proxy.Heal()

	must(t, await(t, "the waiter wins", won))
	await(t, "the evicted holder is told", evicted.Lost())
	must(t, near.ForceUnlock(t.Context(), "kept"))
	await(t, "a later eviction is told too", kept.Lost())
	wantErr(t, kept.Unlock(t.Context()), lock.ErrNotHeld)
}

func TestLockerWithNoWaitersHearsNothingOfOthers(t *testing.T) {
	t.Parallel()
	s := shared(t)
	var messages traffic
	idle, busy := s.locker(t, grpc.WithStatsHandler(&messages)), s.locker(t)
	h := take(t, busy, "a", time.Hour)
	next, won := s.queue(t, idle, "a")
	must(t, h.Unlock(t.Context()))
	must(t, await(t, "the waiter wins", won))
	must(t, next.Unlock(t.Context()))

	before := messages.received.Load()
	for range 50 {
		must(t, busy.Mutex("a", time.Hour).Do(t.Context(), nothing))
	}
	if n := messages.received.Load() - before; n > 5 { // its watches may still have been starting or ending
		t.Errorf("the idle Locker was sent %d messages", n)
	}
}
