package etcd_test

import (
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"go.etcd.io/etcd/client/v3/namespace"

	"github.com/lock/lock"
	"github.com/lock/lock/etcd"
)

func (s site) foreignMutex(t *testing.T, name string) *concurrency.Mutex {
	session, err := concurrency.NewSession(s.admin, concurrency.WithTTL(60))
	must(t, err)
	t.Cleanup(func() { _ = session.Close() })
	return concurrency.NewMutex(session, s.prefix+name)
}

func TestConcurrencyMutexAndOursExcludeEachOther(t *testing.T) {
	t.Parallel()
	s := shared(t)
	name := "send_report:" + s.prefix[:8]
	s.prefix = "lock/"
	l, theirs := etcd.New(s.admin), s.foreignMutex(t, name)
	defer l.Close()

	must(t, theirs.Lock(t.Context()))
	wantBusy(t, l, name)
	ours, won := s.queue(t, l, name)
	must(t, theirs.Unlock(t.Context()))
	must(t, await(t, "our waiter wins", won))

	wantErr(t, theirs.TryLock(t.Context()), concurrency.ErrLocked)
	theyWon := make(chan error, 1)
	go func() { theyWon <- theirs.Lock(t.Context()) }()
	eventually(t, "their waiter is in line", func() bool { return len(s.keys(t, name+"/")) == 2 })
	must(t, ours.Extend(t.Context()))
	if _, err := ours.TTL(t.Context()); err != nil || len(theyWon) > 0 {
		t.Fatalf("Extend gave up our place: %v", err)
	}
	must(t, ours.Unlock(t.Context()))
	must(t, await(t, "their waiter wins", theyWon))
}

func TestInspectDescribesForeignHolders(t *testing.T) {
	t.Parallel()
	s := shared(t)
	l, theirs := s.locker(t), s.foreignMutex(t, "leased")
	must(t, theirs.Lock(t.Context()))
	h, held, err := l.Inspect(t.Context(), "leased")
	if !held || err != nil || h.Foreign != "key "+theirs.Key() || h.NoExpiry || h.TTL < 30*time.Second || h.TTL > 61*time.Second {
		t.Errorf("Inspect = %v, %v, %v; want their key, with about a minute left", h, held, err)
	}

	_, err = s.admin.Put(t.Context(), s.prefix+"pinned/x", "maintenance")
	must(t, err)
	h, held, err = l.Inspect(t.Context(), "pinned")
	if want := (lock.Holder{Foreign: "maintenance", NoExpiry: true}); h != want || !held || err != nil {
		t.Errorf("Inspect = %v, %v, %v; want %v", h, held, err, want)
	}
}

func TestForceUnlockFreesAForeignHolderAndKeepsTheLine(t *testing.T) {
	t.Parallel()
	s := shared(t)
	must(t, s.foreignMutex(t, "a").Lock(t.Context()))
	second, secondWon := s.queue(t, s.locker(t), "a")
	_, thirdWon := s.queue(t, s.locker(t), "a")

	must(t, s.locker(t).ForceUnlock(t.Context(), "a"))
	must(t, await(t, "the first waiter wins", secondWon))
	must(t, second.Unlock(t.Context()))
	must(t, await(t, "the second waiter wins", thirdWon))
}

func TestPrefixInsideALocksDirectoryDoesNotInterfere(t *testing.T) {
	t.Parallel()
	outer := shared(t)
	inner := outer
	inner.prefix += "billing/"
	l, rival, nested := outer.locker(t), outer.locker(t), inner.locker(t)
	_, err := nested.Once(t.Context(), "job", time.Unix(60, 0), nothing)
	must(t, err)
	deep := take(t, nested, "a", time.Minute)

	must(t, l.ForceUnlock(t.Context(), "billing"))
	h := take(t, l, "billing", time.Hour)
	wantBusy(t, rival, "billing")
	_, won := outer.queue(t, rival, "billing")
	must(t, h.Unlock(t.Context()))
	must(t, await(t, "the waiter wins", won))

	must(t, deep.Unlock(t.Context()))
	if runs, err := nested.Runs(t.Context(), "job"); len(runs) != 1 || err != nil {
		t.Errorf("Runs = %v, %v; want the one run", runs, err)
	}
}

func TestNamespacedClientSharesLocksWithThePlainPrefix(t *testing.T) {
	t.Parallel()
	s := shared(t)
	client := connect(t, clientv3.Config{Endpoints: []string{s.addr}})
	client.KV, client.Watcher = namespace.NewKV(client.KV, s.prefix), namespace.NewWatcher(client.Watcher, s.prefix)
	l := etcd.New(client)
	defer l.Close()
	s.prefix += "lock/"

	h := take(t, s.locker(t), "a", time.Minute)
	next, won := s.queue(t, l, "a")
	must(t, h.Unlock(t.Context()))
	must(t, await(t, "the waiter wins", won))
	must(t, next.Unlock(t.Context()))
}
