package etcd_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"

	"github.com/lock/lock"
	"github.com/lock/lock/driver"
	"github.com/lock/lock/etcd"
	"github.com/lock/lock/internal/batch"
)

// inParallel calls f(0) to f(n-1), on a bounded number of goroutines.
func inParallel(t *testing.T, n int, f func(i int) error) {
	t.Helper()
	const goroutines = 250
	var running sync.WaitGroup
	for g := range goroutines {
		running.Go(func() {
			for i := g; i < n; i += goroutines {
				if err := f(i); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	running.Wait()
	if t.Failed() {
		t.FailNow()
	}
}

func (s site) leaseOf(t *testing.T, name string) clientv3.LeaseID {
	t.Helper()
	return clientv3.LeaseID(s.keys(t, name+"/")[0].Lease)
}

func (s site) wantLeft(t *testing.T, name string, least time.Duration) {
	t.Helper()
	l, err := s.admin.TimeToLive(t.Context(), s.leaseOf(t, name))
	must(t, err)
	if left := time.Duration(l.TTL) * time.Second; left < least {
		t.Fatalf("the lease has %v left, want at least %v", left, least)
	}
}

func TestTenThousandLocksShareAHandfulOfLeases(t *testing.T) {
	s := shared(t)
	l, began := s.locker(t), time.Now()
	inParallel(t, 10_000, func(i int) error { return l.Mutex(fmt.Sprint(i), time.Hour).Lock(t.Context()) })
	most := 3 * (1 + int(time.Since(began).Seconds())) // each second, three flushes may each grant one

	keys, leases := s.keys(t, ""), map[int64]bool{}
	for _, kv := range keys {
		leases[kv.Lease] = true
	}
	if len(keys) != 10_000 || len(leases) > most {
		t.Errorf("%d keys are on %d leases, want 10000 on at most %d", len(keys), len(leases), most)
	}
}

func TestFractionalTTLIsNeverCutShort(t *testing.T) {
	t.Parallel()
	s := shared(t)
	l := s.locker(t)
	var running sync.WaitGroup
	for i := range 21 { // over the whole time for which a lease is shared, and beyond
		for _, ttl := range []time.Duration{300 * time.Millisecond, 1500 * time.Millisecond, 2 * time.Second} {
			name := fmt.Sprint(i, "-", ttl)
			deleted := s.admin.Watch(t.Context(), s.prefix+name+"/", clientv3.WithPrefix(), clientv3.WithFilterPut())
			sent := time.Now()
			take(t, l, name, ttl)
			granted := time.Now()
			running.Go(func() {
				select {
				case <-deleted:
				case <-time.After(patience):
				}
				if time.Since(sent) < ttl || time.Since(granted) > ttl+slack {
					t.Errorf("a lock of %v lasted for %v", ttl, time.Since(sent))
				}
			})
		}
		time.Sleep(100 * time.Millisecond)
	}
	running.Wait()
}

func TestRevokedLeaseIsReplaced(t *testing.T) {
	t.Parallel()
	s := shared(t)
	l := s.locker(t)
	lost := take(t, l, "a", time.Minute)
	_, err := s.admin.Revoke(t.Context(), s.leaseOf(t, "a"))
	must(t, err)

	take(t, l, "a", time.Minute)
	wantErr(t, lost.Extend(t.Context()), lock.ErrNotHeld)
}

func TestResumeWithASmallerTTLKeepsTheLease(t *testing.T) {
	t.Parallel()
	s := shared(t)
	first, second := s.locker(t), s.locker(t)
	token := take(t, first, "a", time.Hour).Token()
	for _, l := range []*lock.Locker{first, second} {
		h, err := l.Resume(t.Context(), "a", token, 10*time.Second)
		must(t, err)
		must(t, h.Extend(t.Context()))
		s.wantLeft(t, "a", 59*time.Minute)
	}
}

func TestFirstHolderCannotShortenAResumedLock(t *testing.T) {
	t.Parallel()
	s := shared(t)
	h := take(t, s.locker(t), "a", 10*time.Second)
	_, err := s.locker(t).Resume(t.Context(), "a", h.Token(), time.Hour)
	must(t, err)
	must(t, h.Extend(t.Context()))
	s.wantLeft(t, "a", 59*time.Minute)
}

func TestOldTokenLeavesTheNextUseOfItsKeyAlone(t *testing.T) {
	t.Parallel()
	for name, call := range map[string]func(*lock.Handle) error{
		"Unlock": func(h *lock.Handle) error { return h.Unlock(t.Context()) },
		"Extend": func(h *lock.Handle) error { return h.Extend(t.Context()) },
	} {
		s := shared(t)
		l := s.locker(t)
		old := take(t, l, "a", time.Minute)
		key := string(s.keys(t, "a/")[0].Key)
		resumed, err := s.locker(t).Resume(t.Context(), "a", old.Token(), time.Minute)
		must(t, err)
		must(t, resumed.Unlock(t.Context()))

		take(t, l, "a", time.Hour)
		before := s.keys(t, "a/")[0]
		wantErr(t, call(old), lock.ErrNotHeld)
		if after := s.keys(t, "a/"); len(after) != 1 || string(after[0].Key) != key || after[0].ModRevision != before.ModRevision {
			t.Errorf("after a stale %s the keys are %v, want %v under the name %s", name, after, before, key)
		}
	}
}

// Each deleted key slows reads of its directory until the next compaction, so a
// name stays as quick as it began only if its keys are used again.
func TestCyclesOnOneNameReuseItsKeys(t *testing.T) {
	t.Parallel()
	s := shared(t)
	l, keys := s.locker(t), map[string]bool{}
	h := take(t, l, "a", time.Minute)
	for range 20 {
		next, won := s.queue(t, l, "a")
		wantBusy(t, l, "a")
		for _, kv := range s.keys(t, "a/") {
			keys[string(kv.Key)] = true
		}
		must(t, h.Unlock(t.Context()))
		must(t, await(t, "the waiter wins", won))
		h = next
	}
	must(t, h.Unlock(t.Context()))
	for range 20 {
		h := take(t, l, "a", time.Minute)
		keys[string(s.keys(t, "a/")[0].Key)] = true
		must(t, h.Unlock(t.Context()))
	}
	if len(keys) != 2 {
		t.Errorf("the keys were %v, want one for the holder and one for the waiter", keys)
	}
}

func TestInspectsAskOnceForEachLeaseAndAllAtOnce(t *testing.T) {
	t.Parallel()
	const leases, locks = 4, 40
	s := shared(t)
	holder, ttlOf := s.locker(t), func(i int) time.Duration { return time.Duration(1+i%leases) * time.Hour }
	var ops []*batch.Op
	var ids []clientv3.LeaseID
	for i := range locks {
		name := fmt.Sprint(i)
		take(t, holder, name, ttlOf(i))
		ids = append(ids, s.leaseOf(t, name))
		ops = append(ops, &batch.Op{Kind: batch.Inspect, Claim: driver.Claim{Key: driver.Key{Name: name}}})
	}
	slices.Sort(ids)
	want := int64(len(slices.Compact(ids))) // more than leases, if taking the locks was slow

	// No question goes on to etcd until all have been asked.
	var asked atomic.Int64
	all := make(chan struct{})
	gate := grpc.WithChainUnaryInterceptor(func(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		if _, ok := req.(*pb.LeaseTimeToLiveRequest); ok {
			if asked.Add(1) == want {
				close(all)
			}
			select {
			case <-all:
			case <-ctx.Done():
			}
		}
		return invoke(ctx, method, req, reply, conn, opts...)
	})
	client := connect(t, clientv3.Config{Endpoints: []string{s.addr}, DialOptions: []grpc.DialOption{gate}})
	must(t, etcd.Flush(t.Context(), client, s.prefix, ops))

	for i, op := range ops {
		if left := time.Duration(op.N); op.Err != nil || !op.OK || (left-ttlOf(i)).Abs() > time.Minute {
			t.Fatalf("a lock of %v has %v left: held %v, error %v", ttlOf(i), left, op.OK, op.Err)
		}
	}
	if asked.Load() != want {
		t.Errorf("%d leases were asked about %d times", want, asked.Load())
	}
}
