package postgres

import (
	"context"
	"encoding/hex"
	"fmt"
	"strconv"

	"github.com/lock/lock/driver"
	"github.com/lock/lock/internal/batch"
)

// nextFences also writes a row. nextval alone may write no WAL, its commit then
// waits for nothing, and after a crash the same numbers can be drawn again.
const nextFences = `with drawn as (select nextval('public.lock_fence') as fence from generate_series(1, $1::int)),
written as (
	insert into public.lock_fence_writes select pg_backend_pid() % 64, max(fence) from drawn
	on conflict (slot) do update set fence = excluded.fence)
select fence from drawn`

// Bytes travel as hex, which no encoding or setting changes.
const (
	isJob     = `prefix = decode($1, 'hex') and job = decode($2, 'hex')`
	selectJob = `select encode(record, 'hex') from public.lock_jobs where ` + isJob
	insertJob = `insert into public.lock_jobs values (decode($1, 'hex'), decode($2, 'hex'), decode($3, 'hex')) on conflict do nothing returning 1`
	updateJob = `update public.lock_jobs set record = decode($4, 'hex') where ` + isJob + ` and record = decode($3, 'hex') returning 1`
	deleteJob = `delete from public.lock_jobs where ` + isJob + ` and record = decode($3, 'hex') returning 1`
)

func (d *store) drawFences(ctx context.Context, ops []*batch.Op) error {
	rows, err := d.write(ctx, nextFences, strconv.Itoa(len(ops)))
	for i := 0; i < len(ops) && err == nil; i++ {
		ops[i].N, err = strconv.ParseInt(rows[i][0], 10, 64)
	}
	return err
}

func (d *store) Load(ctx context.Context, job string) ([]byte, error) {
	rows, err := d.read(ctx, selectJob, d.jobArgs(job)...)
	switch {
	case sqlState(err) == noSuchTable:
		return nil, nil
	case len(rows) == 0:
		return nil, explainDenial(err)
	}
	return hex.DecodeString(rows[0][0])
}

func (d *store) Swap(ctx context.Context, job string, prev, next []byte) (bool, error) {
	sql, args := updateJob, d.jobArgs(job, prev, next)
	switch {
	case len(prev) == 0 && len(next) == 0:
		record, err := d.Load(ctx, job)
		return err == nil && len(record) == 0, err
	case len(prev) == 0:
		sql = insertJob
	case len(next) == 0:
		sql = deleteJob
	}
	rows, err := d.write(ctx, sql, args...)
	return err == nil && len(rows) > 0, err
}

// jobArgs leaves out the records that are absent.
func (d *store) jobArgs(job string, records ...[]byte) []string {
	args := []string{hex.EncodeToString([]byte(d.prefix)), hex.EncodeToString([]byte(job))}
	for _, record := range records {
		if len(record) > 0 {
			args = append(args, hex.EncodeToString(record))
		}
	}
	return args
}

// write runs a statement on the tables, and creates them if they are missing.
func (d *store) write(ctx context.Context, sql string, args ...string) ([][]string, error) {
	rows, err := d.borrow(ctx, d.writes, func(c *conn) ([][]string, error) {
		c.send(sql, args...)
		if rows, err := c.exchange(); sqlState(err) != noSuchTable {
			return rows, err
		}
		if _, err := c.script(Schema); err != nil {
			return nil, fmt.Errorf("creating the tables: %w", err)
		}
		c.send(sql, args...)
		return c.exchange()
	})
	return rows, explainDenial(err)
}

func explainDenial(err error) error {
	if sqlState(err) != noPrivilege {
		return err
	}
	return driver.Refused(fmt.Errorf("%w; have an owner run postgres.Schema, and grant this role "+
		"the use of lock_fence, lock_fence_writes and lock_jobs in schema public", err))
}
