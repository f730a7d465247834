package postgres_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/lock/lock"
	"github.com/lock/lock/internal/testserver"
	"github.com/lock/lock/postgres"
)

var tick = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func (db *database) once(l *lock.Locker, job string) bool {
	db.Helper()
	ran, err := l.Once(db.Context(), job, tick, func(ctx context.Context) error {
		_, err := lock.Fence(ctx)
		return err
	})
	db.must(err)
	return ran
}

func (db *database) fence(l *lock.Locker) uint64 {
	db.Helper()
	h := db.take(l, "a", time.Minute)
	fence, err := h.Fence(db.Context())
	db.must(err)
	db.must(h.Unlock(db.Context()))
	return fence
}

func TestTenLockersCreateTheSchemaAtOnce(t *testing.T) {
	db := newDatabase(t)
	var holders []*lock.Handle
	for range 10 {
		holders = append(holders, db.take(db.locker(), randomName(), time.Minute))
	}
	for range 3 {
		var wg sync.WaitGroup
		for _, h := range holders {
			wg.Go(func() {
				if _, err := h.Fence(t.Context()); err != nil {
					t.Error(err)
				}
			})
		}
		wg.Wait()
		db.exec("drop sequence lock_fence; drop table lock_fence_writes, lock_jobs")
		for _, h := range holders {
			db.must(h.Unlock(t.Context()))
			db.must(h.Lock(t.Context()))
		}
	}
}

func TestSchemaCanRunWhileAnotherRunIsUncommitted(t *testing.T) {
	db := newDatabase(t)
	tx, err := db.admin.Begin(t.Context())
	db.must(err)
	defer func() { _ = tx.Rollback(t.Context()) }()
	_, err = tx.Exec(t.Context(), postgres.Schema)
	db.must(err)

	second := make(chan error, 1)
	go func() {
		_, err := db.admin.Exec(t.Context(), postgres.Schema)
		second <- err
	}()
	db.eventually("the second waits", func() bool {
		return db.number("select count(*) from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'") == 1
	})
	db.must(tx.Commit(t.Context()))
	db.must(<-second)
}

func TestReadingCreatesNothing(t *testing.T) {
	db := newDatabase(t)
	l := db.locker()
	if runs, err := l.Runs(t.Context(), "job"); len(runs) > 0 || err != nil {
		t.Errorf("Runs = %v, %v", runs, err)
	}
	db.must(l.Forget(t.Context(), "job"))
	if n := db.number("select count(*) from pg_class where relnamespace = 'public'::regnamespace"); n > 0 {
		t.Errorf("%d relations were created", n)
	}
}

func TestRoleThatMayNotCreateIsToldWhatToDo(t *testing.T) {
	db := newDatabase(t)
	role, as := db.newRole("")
	l := db.locker(as)
	_, err := db.take(l, "b", time.Minute).Fence(t.Context())
	db.wantError(err, nil, "postgres.Schema")

	db.exec(postgres.Schema)
	_, err = l.Runs(t.Context(), "job")
	db.wantError(err, nil, "grant")

	db.exec("grant usage on public.lock_fence to " + role)
	db.exec("grant select, insert, update, delete on public.lock_fence_writes, public.lock_jobs to " + role)
	if !db.once(l, "job") {
		t.Error("the job didn't run")
	}
}

func TestJobsAreSharedAcrossSearchPathsButNotPrefixes(t *testing.T) {
	db := newDatabase(t)
	role, as := db.newRole("superuser")
	db.exec("create schema " + role) // first in its search_path
	const job = "a\x00'\xff"
	if !db.once(db.locker(as), job) || db.once(db.locker(), job) {
		t.Error("two roles didn't share a job")
	}
	if !db.once(db.lockerOn(db.admin, postgres.WithPrefix("lock:a")), job[1:]) || !db.once(db.lockerOn(db.admin, postgres.WithPrefix("")), job) {
		t.Error("two prefixes shared a job")
	}
}

func TestFencesRiseAcrossACrash(t *testing.T) {
	t.Parallel()
	db := defaultDatabase(t, testserver.Postgres(t, testserver.Args("-c", "synchronous_commit=off", "-c", "wal_writer_delay=10s")))
	l := db.locker()
	db.fence(l)
	db.exec("checkpoint") // so the next nextval is the one that logs the sequence

	other, err := pgx.Connect(t.Context(), db.server.URL)
	db.must(err)
	defer other.Close(t.Context())
	_, err = other.Exec(t.Context(), "begin; select nextval('lock_fence')")
	db.must(err)
	db.fence(l)
	before := db.fence(l)

	db.server.Kill(t)
	db.server.Start(t)
	if after := db.fence(l); after <= before {
		t.Errorf("fence %d came after %d", after, before)
	}
}

func TestCommitThatWaitsHoldsUpNoLock(t *testing.T) {
	db := newDatabase(t)
	l := db.locker()
	db.fence(l)
	tx, err := db.admin.Begin(t.Context())
	db.must(err)
	defer func() { _ = tx.Rollback(t.Context()) }()
	_, err = tx.Exec(t.Context(), "lock table lock_fence_writes")
	db.must(err)

	h, fenced := db.take(l, "a", time.Minute), make(chan error, 1)
	go func() {
		_, err := h.Fence(t.Context())
		fenced <- err
	}()
	db.eventually("the fence is blocked", func() bool { return db.number("select count(*)"+backends+" and wait_event = 'relation'") == 1 })
	db.must(h.Extend(t.Context()))
	db.must(db.take(l, "b", time.Minute).Unlock(t.Context()))
	db.must(tx.Rollback(t.Context()))
	db.must(<-fenced)
}

func TestFencingExampleRejectsAStaleHoldersWrite(t *testing.T) {
	db := newDatabase(t)
	db.exec("create table report as select '' as body, 0::bigint as fence")
	l := db.locker()
	db.fence(l)
	stale, err := db.take(l, "report", 500*time.Millisecond).Fence(t.Context())
	db.must(err)

	// The first holder is paused here until its lease is over.
	db.must(db.locker().Mutex("report", time.Minute).Do(t.Context(), func(ctx context.Context) error {
		fence, err := lock.Fence(ctx)
		db.must(err)
		return saveReport(ctx, db.admin, fence, "new")
	}))
	db.wantError(saveReport(t.Context(), db.admin, stale, "old"), errStale, "")
	if db.number("select count(*) from report where body = 'new'") != 1 {
		t.Error("the stale write went through")
	}
}
