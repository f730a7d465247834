package faults

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	goredis "github.com/redis/go-redis/v9"

	"github.com/lock/lock/internal/testserver"
)

// replicasNoticed is how long Lockers are given to see a new replica. They look once a second.
const replicasNoticed = 1500 * time.Millisecond

func redisAdmin(t *testing.T, addr string) *goredis.Client {
	c := goredis.NewClient(&goredis.Options{Addr: addr})
	t.Cleanup(func() { _ = c.Close() })
	return c
}

// killPrimary kills a Redis primary, after it has served for lag with its replicas cut off.
func killPrimary(t *testing.T, primary *testserver.Server, lag time.Duration, replicas ...*goredis.Client) {
	t.Helper()
	logInWith := func(password string) {
		for _, replica := range replicas {
			must(t, replica.ConfigSet(t.Context(), "masterauth", password).Err())
		}
	}
	if lag > 0 {
		admin := redisAdmin(t, primary.Addr)
		logInWith("wrong") // which keeps them from connecting again
		defer logInWith("")
		must(t, admin.ClientKillByFilter(t.Context(), "type", "replica").Err())
		time.Sleep(lag)
		must(t, reports(admin.Info(t.Context(), "replication"), "connected_slaves:0"))
	}
	primary.Kill(t)
}

// reports turns a reply that lacks want into an error.
func reports(reply *goredis.StringCmd, want string) error {
	if !strings.Contains(reply.Val(), want) {
		return errors.New("no " + want + " in " + reply.String())
	}
	return nil
}

// query runs sql, which gives one value, on a connection of its own.
func query[T any](t *testing.T, addr, sql string) (value T) {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), postgresURL(addr))
	must(t, err)
	defer conn.Close(t.Context())
	if err := conn.QueryRow(t.Context(), sql).Scan(&value); !errors.Is(err, pgx.ErrNoRows) {
		must(t, err)
	}
	return value
}
