package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/lock/lock"
	"github.com/lock/lock/driver"
)

var (
	errStandby = driver.Refused(fmt.Errorf("%w: the server is a standby, whose locks don't exclude the primary's; connect to the primary", lock.ErrUnsafe))
	errPooler  = driver.Refused(fmt.Errorf("%w: a pooler in transaction or statement mode lends one client's locks to the next; connect directly, or in session mode", lock.ErrUnsafe))
)

// server is what a new connection finds out about its far end.
type server struct {
	pid       string // of the backend
	seen      string // a time when the backend was alive, since pids are reused
	pooled    bool   // there is a pooler in between
	lockTable int    // how many locks the server has room for, in all
	roundTrip time.Duration
}

// greeting changes nothing, since the backend may yet prove to be shared.
const greeting = `set local statement_timeout = 0;
select current_setting('server_version_num'), pg_is_in_recovery(), pg_backend_pid(), extract(epoch from now()),
	current_setting('max_locks_per_transaction')::int8 * current_setting('max_connections')::int8`

// settings overrides whatever the role, the database or the pool has set that
// would cut a wait short or let a commit be lost. Without the connection check, a
// dead waiter's backend would stay until its turn; not every system has it.
const settings = `set statement_timeout = 0;
set lock_timeout = 0;
set search_path = pg_catalog;
set default_transaction_isolation = 'read committed';
set plan_cache_mode = force_generic_plan;
set jit = off;
select where concat(
	case when current_setting('transaction_timeout', true) <> '0' then set_config('transaction_timeout', '0', false) end,
	case when current_setting('synchronous_commit') <> 'remote_apply' then set_config('synchronous_commit', 'on', false) end,
	case when strpos(version(), 'linux') > 0 then set_config('client_connection_check_interval', '1s', false) end) is null;
` + listen

// connect opens a connection that is safe to hold locks on. Its settings are left
// queued, to share a round trip with its first statement.
func (d *store) connect(ctx context.Context) (*conn, error) {
	ctx, cancel := context.WithTimeout(ctx, driver.Timeout)
	defer cancel()
	c, err := d.dial(ctx)
	if err == nil {
		stop := context.AfterFunc(ctx, func() { c.socket.Close() })
		if err = c.greet(); err == nil && c.pooled {
			err = d.checkPooler(ctx, c)
		}
		if stop() && err == nil {
			c.sendScript(settings)
			c.sendTimeout(parkedTimeout)
			c.commit()
			return c, nil
		}
		c.hangUp()
	}
	if ctx.Err() != nil {
		return nil, d.errNoAnswer // not a context's error, which the caller would take for its own
	}
	state := sqlState(err)
	if errors.Is(err, context.DeadlineExceeded) { // one host's timeout, likewise
		err = fmt.Errorf("%w: %s", d.errNoAnswer, err.Error())
	}
	if state == badAuthorization || state == badPassword || state == noSuchDatabase {
		err = driver.Refused(err)
	}
	return nil, err
}

// dial connects as the pool would.
func (d *store) dial(ctx context.Context) (*conn, error) {
	if d.pool == nil {
		return nil, driver.Refused(fmt.Errorf("%w: the Postgres pool is nil", lock.ErrInvalid))
	}
	cfg := d.pool.Config()
	if cfg.BeforeConnect != nil {
		if err := cfg.BeforeConnect(ctx, cfg.ConnConfig); err != nil {
			return nil, fmt.Errorf("the pool's BeforeConnect: %w", err)
		}
	}
	// Each host gets a share of the time, or a silent one would hide those after it.
	share := driver.Timeout / time.Duration(len(hosts(cfg.ConnConfig)))
	cfg.ConnConfig.ConnectTimeout = min(cmp.Or(cfg.ConnConfig.ConnectTimeout, share), share)
	opened, err := pgx.ConnectConfig(ctx, cfg.ConnConfig)
	if err != nil {
		return nil, err
	}
	pg := opened.PgConn()
	if cfg.AfterConnect != nil {
		if err = cfg.AfterConnect(ctx, opened); err == nil && pg.TxStatus() != 'I' {
			err = errors.New("it left a transaction open, in which no lock would expire")
		}
		if err != nil {
			opened.Close(ctx)
			return nil, fmt.Errorf("the pool's AfterConnect: %w", err)
		}
	}
	if err := pg.SyncConn(ctx); err != nil {
		opened.Close(ctx)
		return nil, err
	}
	return &conn{pg: pg, socket: pg.Conn(), wire: pg.Frontend(), prepared: map[string]string{}}, nil
}

// hosts lists the addresses that pgx tries in turn.
func hosts(cfg *pgx.ConnConfig) (addrs []string) {
	for _, host := range append([]*pgconn.FallbackConfig{{Host: cfg.Host, Port: cfg.Port}}, cfg.Fallbacks...) {
		_, addr := pgconn.NetworkAddress(host.Host, host.Port)
		addrs = append(addrs, addr)
	}
	return slices.Compact(addrs) // a host may be tried with TLS and without
}

func (c *conn) greet() error {
	began := time.Now()
	row, err := c.ask(greeting, 5)
	if err != nil {
		return err
	}
	c.server = server{pid: row[2], seen: row[3], pooled: row[2] != decimal(int64(c.pg.PID())), roundTrip: time.Since(began)}
	c.lockTable, _ = strconv.Atoi(row[4])
	if version, _ := strconv.Atoi(row[0]); version < 14_0000 {
		return driver.Refused(fmt.Errorf("%w: PostgreSQL %d can't free a frozen holder's locks; 14 or later is needed", errors.ErrUnsupported, version/1_0000))
	}
	if row[1] == "t" {
		return errStandby
	}
	return nil
}

// checkPooler makes sure that c has its backend to itself, by taking turns with a
// second client. A pooler that lends out the backend used last gives c's to the
// other client, and one that rotates them gives c another. The rounds are
// repeated because other traffic can hide both.
func (d *store) checkPooler(ctx context.Context, c *conn) error {
	other, err := d.dial(ctx)
	if err != nil {
		return err
	}
	defer other.hangUp()
	defer context.AfterFunc(ctx, func() { other.socket.Close() })()
	for range 4 {
		for _, client := range [...]*conn{other, c, c} {
			row, err := client.ask("select pg_backend_pid()", 1)
			if err != nil {
				return err
			}
			if (row[0] == c.pid) != (client == c) {
				return errPooler
			}
		}
	}
	return nil
}

// ask runs a script that returns one row.
func (c *conn) ask(sql string, columns int) ([]string, error) {
	rows, err := c.script(sql)
	if err != nil {
		return nil, err
	}
	if len(rows) != 1 || len(rows[0]) != columns {
		return nil, driver.Refused(fmt.Errorf("%w: the server doesn't answer as PostgreSQL does", errors.ErrUnsupported))
	}
	return rows[0], nil
}
