package postgres_test

import (
	"bytes"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lock/lock"
	"github.com/lock/lock/internal/testserver"
)

func TestUnlockInAnOutageFailsAndIsFinishedAfterIt(t *testing.T) {
	db := newDatabase(t)
	network, through := db.newNetwork()
	h := db.take(db.locker(through), "a", time.Hour)
	network.down.Store(true)
	network.silence()
	db.wantError(h.Unlock(t.Context()), nil, "the network is down")
	if !db.isHeld("a") {
		t.Fatal("the outage didn't keep the lock in the server")
	}
	network.down.Store(false)
	db.eventually("the lock is free", func() bool { return !db.isHeld("a") })
}

func TestLockOfALostConnectionIsNotTakenForARivals(t *testing.T) {
	db := newDatabase(t)
	network, through := db.newNetwork()
	var first sync.Once
	network.sending = func(s *socket, request []byte) {
		switch {
		case bytes.Contains(request, fmt.Append(nil, key("a"))):
			first.Do(s.sever)
		case bytes.Contains(request, []byte("pg_terminate_backend")):
			time.Sleep(2 * time.Second) // so that the retries come first
		}
	}
	db.wantHeld(db.take(db.locker(through), "a", time.Hour))
}

func TestUnlockFailsIfTheLostBackendCannotBeEnded(t *testing.T) {
	for name, setUp := range map[string]func(*database) tweak{
		"behind a pooler": func(db *database) tweak { return via(testserver.PgBouncer(db.T, db.server, "session").Addr) },
		"with no right to": func(db *database) tweak {
			db.exec("revoke execute on function pg_terminate_backend from public")
			_, as := db.newRole("")
			return as
		},
	} {
		t.Run(name, func(t *testing.T) {
			db := newDatabase(t)
			network, through := db.newNetwork()
			l := db.locker(setUp(db), through)
			h := db.take(l, "a", time.Hour)
			network.silence()
			db.wantError(h.Unlock(t.Context()), nil, "may still hold the lock")

			network.each(func(s *socket) { _ = s.Conn.Close() })
			db.eventually("the server sees the connection end", func() bool { return !db.isHeld("a") })
			db.take(l, "a", time.Hour)
		})
	}
}

func TestLockThatWasDroppedBehindAPoolerCanBeTakenAtOnce(t *testing.T) {
	db := newDatabase(t)
	l := db.locker(via(testserver.PgBouncer(t, db.server, "session").Addr))
	for range 5 {
		h := db.take(l, "a", time.Hour)
		db.exec("select pg_terminate_backend(pid, 5000)" + advisory)
		db.eventually("the holder is told", func() bool { return isLost(h) })
		db.wantError(h.Unlock(t.Context()), lock.ErrNotHeld, "")
	}
}

func TestLostBackendsAreEndedTogether(t *testing.T) {
	db := newDatabase(t)
	network, through := db.newNetwork()
	var requests atomic.Int64
	network.sending = func(_ *socket, request []byte) {
		if bytes.Contains(request, []byte("pg_terminate_backend")) {
			time.Sleep(time.Second) // so that all are lost by the next request
		}
		requests.Add(1)
	}
	const sessions = 12
	l := db.locker(through)
	for i := range sessions {
		db.take(l, fmt.Sprint(i), time.Minute<<i)
	}
	requests.Store(0)
	network.each((*socket).sever)
	db.eventually("their locks are free", func() bool { return db.locks() == 0 })
	if n := requests.Load(); n >= sessions {
		t.Errorf("it took %d requests to end %d backends", n, sessions)
	}
}

func TestLostBackendIsEndedThoughConnectionsSwitchRole(t *testing.T) {
	db := newDatabase(t)
	group, _ := db.newRole("")
	login, as := db.newRole("in role " + group)
	db.exec("alter role " + login + " set role " + group)
	network, through := db.newNetwork()
	h := db.take(db.locker(as, through), "a", time.Hour)
	network.silence()
	db.must(h.Unlock(t.Context()))
	if db.isHeld("a") {
		t.Fatal("Unlock succeeded, and the lock is still held")
	}
}
