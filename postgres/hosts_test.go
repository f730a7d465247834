package postgres_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/lock/lock"
	"github.com/lock/lock/internal/testproxy"
	"github.com/lock/lock/postgres"
)

func (db *database) silentHost() string {
	proxy := testproxy.New(db.T, db.server.Addr)
	proxy.Cut()
	return proxy.Addr
}

func (db *database) lockerOnHosts(hosts, params string) *lock.Locker {
	pool, err := pgxpool.New(db.Context(), "postgres://postgres@"+hosts+"/"+db.name+"?sslmode=prefer"+params)
	db.must(err)
	return db.lockerOn(pool, postgres.OwnPool())
}

func TestSilentFirstHostLeavesTimeForTheNext(t *testing.T) {
	t.Parallel()
	for name, params := range map[string]string{"no timeout": "", "a long timeout": "&connect_timeout=30"} {
		t.Run(name, func(t *testing.T) {
			db := newDatabase(t)
			db.take(db.lockerOnHosts(db.silentHost()+","+db.server.Addr, params), "a", time.Hour)
		})
	}
}

func TestErrorNamesEachSilentHostOnce(t *testing.T) {
	db := newDatabase(t)
	first, second := db.silentHost(), db.silentHost()
	_, _, err := db.lockerOnHosts(first+","+second, "&connect_timeout=1").Inspect(t.Context(), "a")
	db.wantError(err, nil, "no answer from Postgres at "+first+", "+second)
	if errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("%v passes for the caller's own deadline", err)
	}
}
