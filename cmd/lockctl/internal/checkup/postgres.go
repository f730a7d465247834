package checkup

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/lock/lock/internal/storeurl"
)

const postgresSettings = `select current_setting('server_version'), pg_is_in_recovery(), current_setting('fsync') = 'off',
	exists (select from pg_stat_replication) and current_setting('synchronous_standby_names') = '',
	case when to_regclass('public.lock_jobs') is null then has_schema_privilege('public', 'create')
		else has_table_privilege('public.lock_jobs', 'insert') end,
	(select count(*) from pg_locks) * 2 > current_setting('max_locks_per_transaction')::int8 * current_setting('max_connections')::int8`

func (r *Report) postgres(ctx context.Context, s *storeurl.Postgres) error {
	conn, err := pgx.ConnectConfig(ctx, s.Config.ConnConfig)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	var version string
	var standby, noFsync, async, canRecord, crowded bool
	err = conn.QueryRow(ctx, postgresSettings, pgx.QueryExecModeSimpleProtocol).Scan(&version, &standby, &noFsync, &async, &canRecord, &crowded)
	if err != nil {
		return err
	}
	r.Version = "PostgreSQL " + version
	r.warnIf(standby, "this server is a standby", "connect to the primary")
	r.warnIf(noFsync, "fsync is off, so after a crash fences can repeat and a tick can run again", "set fsync = on")
	r.warnIf(async, "replication is asynchronous, so after a failover fences can repeat and a tick can run again", "set synchronous_standby_names")
	r.warnIf(!canRecord, "this role can't write job records or draw fences, so once and --fence will fail", "run postgres/schema.sql, with the grants in docs/postgres.md")
	r.warnIf(crowded, "the server's lock table is over half full", "raise max_locks_per_transaction")
	return nil
}
