// Package laravel shares locks and scheduled jobs with a Laravel application,
// through the Redis keys that Laravel itself uses.
//
// [App.Locker] gives the locks of Cache::lock. [App.Call], [App.Exec] and
// [App.Command] name an entry in Laravel's schedule, for onOneServer and
// withoutOverlapping. If Go and PHP disagree on a key, both run and neither can
// tell, so prove the settings with [Event.Verify].
package laravel

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/lock/lock"
	"github.com/lock/lock/redis"
)

// Config describes the Laravel application. Nothing has a default, since Laravel's
// own change from version to version and a wrong guess is a silent double run.
type Config struct {
	// Cache is a client for the cache store's "connection", usually database 1,
	// and Locks for its "lock_connection", usually database 0. They may be the
	// same. Versions differ in which one the scheduler uses, so its keys are
	// taken in both.
	Cache, Locks goredis.UniversalClient

	// Prefix is all that precedes a name in a key: the Redis prefix, then the
	// cache prefix with any separator, as in "laravel_database_laravel_cache:".
	// It may be empty only if NoPrefix is set.
	Prefix   string
	NoPrefix bool

	// Zone is app.timezone, even for an event that has a time zone of its own.
	Zone *time.Location
}

// App is a Laravel application's locks. It is safe for concurrent use.
type App struct {
	config       Config
	cache, locks *lock.Locker
	distinct     atomic.Pointer[[]*lock.Locker]
}

// New returns the App that config describes, or [lock.ErrInvalid] if a field is
// missing. It does no I/O. opts are for settings such as [redis.WithReplicas].
func New(config Config, opts ...redis.Option) (*App, error) {
	switch {
	case config.Cache == nil || config.Locks == nil:
		return nil, invalid("Config needs both Cache (usually database 1) and Locks (usually database 0)")
	case config.NoPrefix != (config.Prefix == ""):
		return nil, invalid("Config needs either Prefix, the Redis prefix and the cache prefix together, or NoPrefix")
	case config.Zone == nil:
		return nil, invalid("Config needs Zone, the application's app.timezone")
	}
	opts = append(opts[:len(opts):len(opts)], redis.WithPrefix(config.Prefix), redis.WithPHPTokens())
	return &App{config: config, cache: redis.New(config.Cache, opts...), locks: redis.New(config.Locks, opts...)}, nil
}

func invalid(fault string) error { return fmt.Errorf("laravel: %w: %s", lock.ErrInvalid, fault) }

// Locker returns the Locker whose names are those of Cache::lock. A Handle's token
// is an owner for Cache::restoreLock, and a PHP lock's owner() is a token for
// [lock.Locker.Resume].
func (a *App) Locker() *lock.Locker { return a.locks }

// Observe adds an observer, as [lock.Locker.Observe] does, for both databases. It
// may be called for one while it is still running for the other.
func (a *App) Observe(o lock.Observer) {
	a.cache.Observe(o)
	a.locks.Observe(o)
}

// Close is [lock.Locker.Close] for the App's Lockers. The clients stay open.
func (a *App) Close() error { return errors.Join(a.cache.Close(), a.locks.Close()) }

// databases returns a Locker for each database. Were the two clients' the same,
// taking a key in both would always fail. Addresses can't tell, but a lock can.
func (a *App) databases(ctx context.Context) ([]*lock.Locker, error) {
	if known := a.distinct.Load(); known != nil {
		return *known, nil
	}
	name, lockers := "probe-"+rand.Text(), []*lock.Locker{a.cache}
	_, err := a.cache.Mutex(name, leaseTTL).TryDo(ctx, func(ctx context.Context) error {
		_, same, err := a.locks.Inspect(ctx, name)
		if !same {
			lockers = append(lockers, a.locks)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("laravel: compare the two databases: %w", err)
	}
	a.distinct.Store(&lockers)
	return lockers, nil
}
