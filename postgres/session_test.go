package postgres_test

import (
	"bytes"
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/lock/lock"
	"github.com/lock/lock/internal/testproxy"
)

func TestHolderHearsAtOnceThatItsBackendWasEnded(t *testing.T) {
	db := newDatabase(t)
	l := db.locker()
	h := db.take(l, "a", time.Hour)
	db.exec("select pg_terminate_backend(pid)" + advisory)
	db.eventually("the holder is told", func() bool { return isLost(h) })
	db.wantError(h.Unlock(t.Context()), lock.ErrNotHeld, "connection")
	db.take(l, "a", time.Hour)
}

func TestLostRepliesGiveNoFalseAnswer(t *testing.T) {
	db := newDatabase(t)
	proxy := testproxy.New(t, db.server.Addr)
	l := db.locker(via(proxy.Addr))
	namesKey := func(request []byte) bool { return bytes.Contains(request, fmt.Append(nil, key("a"))) }
	for range 10 {
		proxy.LoseReply(namesKey)
		h := db.take(l, "a", time.Hour)
		if proxy.Armed() {
			t.Fatal("no reply was lost")
		}
		proxy.LoseReply(namesKey)
		db.must(h.Unlock(t.Context()))
		if proxy.Armed() || db.isHeld("a") {
			t.Fatal("no reply was lost, or the lock is still held")
		}
	}
}

func TestCutOffHolderLosesItsLockWithinTheSlack(t *testing.T) {
	db := newDatabase(t)
	proxy := testproxy.New(t, db.server.Addr)
	l, rival := db.locker(via(proxy.Addr)), db.locker()

	// Each way in finds a connection that last served a much longer TTL.
	const ttl = time.Second
	ahead := db.take(rival, "waited for", time.Hour)
	db.must(db.take(l, "long", time.Hour).Unlock(t.Context()))
	taken := db.take(l, "taken", ttl)
	db.must(db.take(l, "long", time.Hour).Unlock(t.Context()))
	won := db.queue(l, "waited for", ttl)
	db.must(ahead.Unlock(t.Context()))
	holders := map[string]*lock.Handle{"waited for": won(), "taken": taken}
	long := db.take(l, "long", time.Hour)
	proxy.Cut()
	defer proxy.Heal()

	db.within(3*ttl, "the server frees both", func() bool {
		for name, h := range holders {
			if !db.isHeld(name) && !isLost(h) {
				t.Fatalf("%q was freed before its holder heard", name)
			}
		}
		return db.locks() == 1
	})
	proxy.Heal()
	db.wantHeld(long)
}

func TestStallShorterThanTheTTLDropsNothing(t *testing.T) {
	db := newDatabase(t)
	proxy := testproxy.New(t, db.server.Addr)
	l := db.locker(via(proxy.Addr))
	kept, released := db.take(l, "kept", time.Hour), db.take(l, "released", time.Hour)
	proxy.Cut()
	ctx, cancel := context.WithTimeout(t.Context(), 1500*time.Millisecond)
	defer cancel()
	db.wantError(released.Unlock(ctx), context.DeadlineExceeded, "")
	proxy.Heal()
	db.wantHeld(kept)
	db.eventually("the release arrives", func() bool { return !db.isHeld("released") })
}

func TestSilentConnectionHoldsUpNoOtherAndIsEnded(t *testing.T) {
	db := newDatabase(t)
	network, through := db.newNetwork()
	l := db.locker(through)
	first, second := db.take(l, "first", time.Hour), db.take(l, "second", time.Hour)
	network.silence()

	unlocked := make(chan error, 1)
	go func() { unlocked <- first.Unlock(t.Context()) }()
	db.take(l, "another TTL", time.Minute)
	db.eventually("the same TTL works again", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		ok, _ := l.Mutex("same TTL", time.Hour).TryLock(ctx)
		return ok
	})
	if isLost(second) {
		t.Fatal("a lease that could still be relied on was dropped")
	}

	// Nothing relies on the connection now, so its backend is ended through another.
	db.must(second.Unlock(t.Context()))
	db.must(<-unlocked)
	db.eventually("both are free", func() bool { return !db.isHeld("first") && !db.isHeld("second") })
}
