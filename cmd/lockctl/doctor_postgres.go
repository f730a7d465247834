package main

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/lock/lock/internal/storeurl"
)

func (r *report) postgres(ctx context.Context, store *storeurl.Postgres) error {
	conn, err := pgx.ConnectConfig(ctx, store.Config.ConnConfig)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	if err := r.server("PostgreSQL "+conn.PgConn().ParameterStatus("server_version"), func() error { return conn.Ping(ctx) }); err != nil {
		return err
	}

	// The simple protocol works behind any pooler.
	var old, standby, pooled, noFsync, async, crowded bool
	err = conn.QueryRow(ctx, `select
		current_setting('server_version_num')::int < 140000,
		pg_is_in_recovery(),
		pg_backend_pid() <> $1::bigint,
		current_setting('fsync') = 'off',
		exists (select from pg_stat_replication) and
			(current_setting('synchronous_standby_names') = '' or current_setting('synchronous_commit') in ('off', 'local')),
		(select count(*) from pg_stat_activity where datname is not null) > 0.9 * current_setting('max_connections')::int`,
		pgx.QueryExecModeSimpleProtocol, int64(conn.PgConn().PID()),
	).Scan(&old, &standby, &pooled, &noFsync, &async, &crowded)
	if err != nil {
		return fmt.Errorf("read the settings: %w", err)
	}
	for _, check := range []struct {
		found        bool
		problem, fix string
	}{
		{old, "this version has no idle_session_timeout, which frees a frozen holder's lock", "upgrade to PostgreSQL 14 or later"},
		{standby, "the server is a standby, whose locks don't exclude the primary's", "connect to the primary"},
		{pooled, "a pooler is in between, which is safe only in session mode", "connect directly, or set pool_mode = session"},
		{noFsync, "fsync is off, so a power cut can repeat ticks and fencing tokens", "set fsync = on"},
		{async, "replication is asynchronous, so a failover can repeat ticks and fencing tokens", "set synchronous_standby_names, and synchronous_commit = on"},
		{crowded, "over 90% of max_connections are in use, and each lockctl needs its own", "raise max_connections"},
	} {
		if check.found {
			r.warn(check.problem, check.fix)
		}
	}
	return nil
}
