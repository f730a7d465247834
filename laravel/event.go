package laravel

import (
	"context"
	"crypto/sha1"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lock/lock"
)

const (
	tickTTL  = time.Hour        // Laravel's, for an onOneServer key
	maxAge   = 55 * time.Minute // of a tick whose key is sure to be there, if it was set
	leaseTTL = 30 * time.Second // of a lock that is renewed
)

// Event is an entry in Laravel's schedule. Describe it as the PHP code does:
//
//	app.Call("report").OnOneServer().WithoutOverlapping()
type Event struct {
	app                  *App
	names                []string
	err                  error
	oneServer, noOverlap bool
}

// Call returns the event of $schedule->call(...)->name(name). For $schedule->job,
// name is the job's class, as in `App\Jobs\Report`.
func (a *App) Call(name string) Event {
	return a.event(name != "", "Call needs the event's name", mutexName(name))
}

// Exec returns the event of $schedule->exec(command). cron is its expression
// exactly as Laravel has it: "0 20 * * 5" and "0 20 * * FRI" name different events.
func (a *App) Exec(cron, command string) Event {
	return a.event(cron != "" && command != "", "Exec needs a cron expression and a command", mutexName(cron+command))
}

// Command returns the event of $schedule->command(command), with cron as for
// [App.Exec]. php is PHP_BINARY on the servers that run the scheduler, such as
// "/usr/bin/php8.2". Laravel names the event by that path before 11.36 and without
// it since, and both names are taken.
func (a *App) Command(cron, command, php string) Event {
	command = strings.TrimPrefix(command, "php artisan ") // as schedule:list shows it
	quoted := "'" + strings.ReplaceAll(php, "'", `'\''`) + "'"
	return a.event(cron != "" && command != "" && strings.HasPrefix(php, "/"),
		"Command needs a cron expression, a command and the absolute path in PHP_BINARY",
		mutexName(cron+quoted+" 'artisan' "+command), mutexName(cron+"php artisan "+command))
}

// Named returns the event whose mutexName() is name, as set by createMutexNameUsing.
func (a *App) Named(name string) Event {
	return a.event(name != "", "Named needs the event's mutex name", name)
}

func (a *App) event(valid bool, fault string, names ...string) Event {
	if !valid {
		return Event{app: a, err: invalid(fault)}
	}
	return Event{app: a, names: names}
}

func mutexName(text string) string {
	return fmt.Sprintf("framework/schedule-%x", sha1.Sum([]byte(text)))
}

// MutexNames returns what mutexName() gives in PHP. A Command has two: that before
// Laravel 11.36, and that since.
func (e Event) MutexNames() []string { return slices.Clone(e.names) }

// OnOneServer returns e with each tick run by only one server, in PHP or Go.
func (e Event) OnOneServer() Event {
	e.oneServer = true
	return e
}

// WithoutOverlapping returns e with no run begun while another is going, in PHP or
// Go. Go renews the lock, so its death blocks the event for 30 seconds, not a day.
func (e Event) WithoutOverlapping() Event {
	e.noOverlap = true
	return e
}

// Run calls fn, unless OnOneServer or WithoutOverlapping forbids it; e must have at
// least one of them. ran says whether fn was called.
//
// tick is the minute that the run was scheduled for. OnOneServer refuses one over
// 55 minutes from now with [lock.ErrInvalid], as Laravel forgets a tick in an hour.
// Under WithoutOverlapping, fn runs as in [lock.Handle.TryDo].
func (e Event) Run(ctx context.Context, tick time.Time, fn func(context.Context) error) (ran bool, err error) {
	switch err := e.check(); {
	case err != nil:
		return false, err
	case fn == nil:
		return false, invalid("the function is nil")
	case !e.oneServer && !e.noOverlap:
		return false, invalid("an event without OnOneServer or WithoutOverlapping excludes nobody")
	}
	// In Laravel's order. The other way round, we could hold the overlap key just
	// as PHP won the tick, and neither would run.
	if e.oneServer {
		if won, err := e.claim(ctx, tick); !won {
			return false, err
		}
	}
	if !e.noOverlap {
		return true, fn(ctx)
	}
	handles, err := e.handles(ctx, "", leaseTTL)
	if err != nil {
		return false, err
	}
	return tryDoAll(ctx, handles, fn)
}

func (e Event) check() error {
	if e.app == nil {
		return invalid("the Event is not from an App")
	}
	return e.err
}

// claim takes all of the tick's keys and leaves them to expire, or keeps none.
func (e Event) claim(ctx context.Context, tick time.Time) (won bool, err error) {
	suffix, err := e.suffix(tick)
	if err != nil {
		return false, err
	}
	handles, err := e.handles(ctx, suffix, tickTTL)
	if err != nil {
		return false, err
	}
	for i, h := range handles {
		if won, err := h.TryLock(ctx); !won {
			for _, taken := range handles[:i] {
				err = errors.Join(err, taken.Unlock(ctx))
			}
			return false, err
		}
	}
	return true, nil
}

// suffix is what follows the mutex name in the tick's key.
func (e Event) suffix(tick time.Time) (string, error) {
	if !tick.Equal(tick.Truncate(time.Minute)) || time.Since(tick).Abs() > maxAge {
		return "", invalid(fmt.Sprintf("a tick is the scheduled time, a whole minute within %v of now, not %v", maxAge, tick.Round(0)))
	}
	return tick.In(e.app.config.Zone).Format("1504"), nil
}

// handles returns one for each key that some version of Laravel would use. Every
// Go server has them in the same order, so the first decides among those.
func (e Event) handles(ctx context.Context, suffix string, ttl time.Duration) ([]*lock.Handle, error) {
	lockers, err := e.app.databases(ctx)
	var handles []*lock.Handle
	for _, locker := range lockers {
		for _, name := range e.names {
			handles = append(handles, locker.Mutex(name+suffix, ttl))
		}
	}
	return handles, err
}

func tryDoAll(ctx context.Context, handles []*lock.Handle, fn func(context.Context) error) (ran bool, err error) {
	if len(handles) == 0 {
		return true, fn(ctx)
	}
	_, err = handles[0].TryDo(ctx, func(ctx context.Context) (err error) {
		ran, err = tryDoAll(ctx, handles[1:], fn)
		return err
	})
	return ran, err
}
