package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/lock/lock"
	"github.com/lock/lock/internal/testproxy"
	"github.com/lock/lock/postgres"
)

func TestLockerThatHoldsManyWonLocksStillGetsItsTurn(t *testing.T) {
	db := newDatabase(t)
	l, rival := db.locker(), db.locker()
	var all []*lock.Handle
	for i := range 24 {
		name := fmt.Sprint(i)
		ahead := db.take(rival, name, time.Hour)
		won := db.queue(l, name, time.Hour)
		db.queue(rival, name, time.Hour) // behind l, so it must not win
		db.must(ahead.Unlock(t.Context()))
		all = append(all, won())
		db.must(rival.Close())
		rival = db.locker()
	}
	db.eventually("the locks share a few connections", func() bool { return db.locks() == 24 && db.connections() <= 12 })
	for _, h := range all {
		db.must(h.Unlock(t.Context()))
	}
}

func TestFourCutOffWaitersDelayTheNextByUnderFiveSeconds(t *testing.T) {
	db := newDatabase(t)
	proxy := testproxy.New(t, db.server.Addr)
	h := db.take(db.locker(), "a", time.Hour)
	for range 4 {
		db.queue(db.locker(via(proxy.Addr)), "a", time.Hour)
	}
	won := db.queue(db.locker(), "a", time.Hour)
	proxy.Cut()
	defer proxy.Heal()
	db.must(h.Unlock(t.Context()))
	db.within(5*time.Second, "the queue is through", func() bool { return db.waiters("a") == 0 })
	db.wantHeld(won())
}

func TestWaiterOnASilentConnectionStillGetsTheLock(t *testing.T) {
	db := newDatabase(t)
	network, through := db.newNetwork()
	h := db.take(db.locker(), "a", time.Hour)
	won := db.queue(db.locker(through), "a", time.Hour)
	network.silence()
	db.must(h.Unlock(t.Context()))
	db.wantHeld(won())
}

func TestWaiterWhoseBackendWasEndedQueuesAgain(t *testing.T) {
	db := newDatabase(t)
	h := db.take(db.locker(), "a", time.Hour)
	won := db.queue(db.locker(), "a", time.Hour)
	db.exec("select pg_terminate_backend(pid, 5000)" + advisory + " and not granted")
	db.eventually("it is back", func() bool { return db.waiters("a") == 1 })
	db.must(h.Unlock(t.Context()))
	db.wantHeld(won())
}

func TestWaiterWithNoConnectionToSparePolls(t *testing.T) {
	db := newDatabase(t)
	_, as := db.newRole("connection limit 1")
	l := db.locker(as)
	db.take(l, "other", time.Hour)
	db.take(db.locker(), "a", time.Second)
	db.must(l.Mutex("a", time.Hour).Lock(t.Context()))
}

func TestWaitFailsInAnOutageThatLasts(t *testing.T) {
	db := newDatabase(t)
	db.take(db.locker(), "a", time.Hour)
	role, as := db.newRole("")
	ctx, cancel := context.WithTimeout(t.Context(), 15*time.Second)
	defer cancel()
	l, done := db.locker(as), make(chan error, 1)
	go func() { done <- l.Mutex("a", time.Hour).Lock(ctx) }()
	db.eventually("the waiter is queued", func() bool { return db.waiters("a") == 1 })

	db.exec("alter role " + role + " connection limit 0")
	db.exec("select pg_terminate_backend(pid) from pg_stat_activity where usename = $1", role)
	err := <-done
	db.wantError(err, nil, "too many connections")
	if errors.Is(err, lock.ErrBusy) || ctx.Err() != nil {
		t.Errorf("the outage passed for a holder: %v", err)
	}
}

func TestLongWaitsLetVacuumGoOnAndKeepTheirOrder(t *testing.T) {
	db := newDatabase(t)
	h := db.take(db.locker(), "a", time.Hour)
	var turns []func() *lock.Handle
	for range 3 {
		turns = append(turns, db.queue(db.lockerOn(db.pool(), postgres.RequeueEvery(6*time.Second)), "a", time.Hour))
	}
	written := db.number("select txid_current()")
	db.within(15*time.Second, "every waiter has a newer snapshot", func() bool {
		return db.number("select count(*) from pg_stat_activity where datname = current_database() and wait_event = 'advisory' and backend_xmin::text::int8 > $1", written) == 3
	})
	for _, won := range turns {
		db.must(h.Unlock(t.Context()))
		h = won()
	}
}
