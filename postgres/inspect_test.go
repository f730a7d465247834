package postgres_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/lock/lock"
)

// foreign takes locks as another program would, on one connection.
func (db *database) foreign(names ...string) {
	pool := db.pool(func(cfg *pgxpool.Config) { cfg.MaxConns = 1 })
	for _, name := range names {
		_, err := pool.Exec(db.Context(), "select pg_advisory_lock($1)", key(name))
		db.must(err)
	}
}

func TestAnyRoleCanInspectOursAndForeignHolders(t *testing.T) {
	db := newDatabase(t)
	db.take(db.locker(), "ours", time.Minute)
	db.foreign("theirs")
	_, as := db.newRole("")
	l := db.locker(as)

	h, held, err := l.Inspect(t.Context(), "ours")
	if !held || h.PID != os.Getpid() || h.NoExpiry || h.TTL != time.Minute {
		t.Errorf("Inspect = %+v, %v, %v", h, held, err)
	}
	h, held, err = l.Inspect(t.Context(), "theirs")
	if !held || h.PID != 0 || !h.NoExpiry || !strings.HasSuffix(h.Foreign, ", app") {
		t.Errorf("Inspect = %+v, %v, %v", h, held, err)
	}
}

func TestForceUnlockFreesOneLockOfARunningHolder(t *testing.T) {
	db := newDatabase(t)
	l, operator := db.locker(), db.locker()
	h, bystander := db.take(l, "a", time.Hour), db.take(l, "b", time.Hour)
	db.must(operator.ForceUnlock(t.Context(), "a"))
	if !isLost(h) || db.isHeld("a") {
		t.Fatal("the holder wasn't told, or the lock wasn't freed")
	}
	db.wantError(h.Unlock(t.Context()), lock.ErrNotHeld, "by force")
	db.wantHeld(bystander)
}

func TestForceUnlockSparesTheNextHolderOnTheSameConnection(t *testing.T) {
	db := newDatabase(t)
	l, operator := db.locker(), db.locker()
	h := db.take(l, "a", time.Hour)
	for range 5 {
		done := make(chan error, 1)
		go func() { done <- operator.ForceUnlock(t.Context(), "a") }()
		<-h.Lost()
		h = l.Mutex("a", time.Hour)
		for ok := false; !ok; {
			var err error
			ok, err = h.TryLock(t.Context())
			db.must(err)
		}
		db.must(<-done)
		db.wantHeld(h)
	}
}

func TestForceUnlockReachesALockThatWasWaitedFor(t *testing.T) {
	db := newDatabase(t)
	ahead := db.take(db.locker(), "a", time.Hour)
	won := db.queue(db.locker(), "a", time.Hour)
	db.must(ahead.Unlock(t.Context()))
	h := won()
	db.must(db.locker().ForceUnlock(t.Context(), "a"))
	db.wantError(h.Unlock(t.Context()), lock.ErrNotHeld, "by force")
}

func TestForceUnlockEndsAConnectionOnlyIfItHoldsNothingElse(t *testing.T) {
	for name, hold := range map[string]func(db *database, names ...string){
		"Foreign": (*database).foreign,
		"CutOff": func(db *database, names ...string) {
			network, through := db.newNetwork()
			l := db.locker(through)
			for _, name := range names {
				db.take(l, name, time.Hour)
			}
			network.silence()
		},
	} {
		t.Run(name, func(t *testing.T) {
			db := newDatabase(t)
			hold(db, "alone")
			hold(db, "a", "b")
			l := db.locker()
			db.must(l.ForceUnlock(t.Context(), "alone"))
			db.wantError(l.ForceUnlock(t.Context(), "a"), nil, "other locks")
			if db.isHeld("alone") || !db.isHeld("a") || !db.isHeld("b") {
				t.Error("the wrong locks were freed")
			}
		})
	}
}
