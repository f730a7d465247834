// Package postgres keeps locks in PostgreSQL 14 or later, as session advisory locks.
//
//	locker := postgres.New(pool)
//	defer locker.Close()
//
// An advisory lock belongs to a connection, so the Locker opens a few of its own
// from the pool's configuration, with many locks on each. It takes none from the
// pool. It releases each lock at its TTL, and the server's idle_session_timeout
// does so if the process is frozen or cut off.
//
// Plain locking needs no table and no privilege. Fences and job records need
// [Schema], which is run on first use. A standby, and a pooler in transaction or
// statement mode, are refused with [lock.ErrUnsafe].
package postgres

import (
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/lock/lock"
)

// DefaultPrefix is the prefix of a Locker that was given no [WithPrefix].
const DefaultPrefix = "lock:"

// Option changes how [New] sets up a Locker.
type Option func(*store)

// WithPrefix sets the text that is hashed with each name: see [Key]. Lockers share
// locks and job records if they have the same database and prefix.
func WithPrefix(prefix string) Option { return func(d *store) { d.prefix = prefix } }

// OwnPool makes [lock.Locker.Close] close the pool as well.
func OwnPool() Option { return func(d *store) { d.ownsPool = true } }

// New returns a Locker on the pool's database. It does no I/O. Its connections
// run the pool's BeforeConnect and AfterConnect hooks.
func New(pool *pgxpool.Pool, opts ...Option) *lock.Locker {
	d := newStore(pool)
	for _, opt := range opts {
		opt(d)
	}
	return lock.New(d)
}
