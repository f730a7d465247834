package laravel

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/lock/lock"
)

// ErrUnverified means that [Event.Verify] didn't find Laravel's key.
var ErrUnverified = errors.New("no sign that Laravel uses the same key")

const (
	// maxLag is how long after a tick PHP may have set its key. It is under the
	// 15 minutes by which the closest time zones differ.
	maxLag = 14 * time.Minute

	maxScans = 100 // of 1,000 keys each
)

// Verify proves that Go and PHP agree on the databases, prefix, time zone and name
// of an onOneServer event, by finding the key that PHP left for tick. So tick is
// one that PHP has run in the last 55 minutes. Verify writes nothing.
//
// If the key isn't there, the error matches [ErrUnverified] and names the likely
// cause, going by the scheduler's keys that are.
func (e Event) Verify(ctx context.Context, tick time.Time) error {
	if err := e.check(); err != nil {
		return err
	}
	suffix, err := e.suffix(tick)
	if err != nil {
		return err
	}
	var cause string
	for _, locker := range []*lock.Locker{e.app.cache, e.app.locks} {
		for _, name := range e.names {
			holder, held, err := locker.Inspect(ctx, name+suffix)
			set := time.Now().Add(holder.TTL - tickTTL)
			switch {
			case err != nil:
				return fmt.Errorf("laravel: verify: %w", err)
			case !held:
			case holder.PID != 0:
				cause = "a Go server took this tick, which proves nothing; use one that PHP ran"
			case set.Sub(tick).Abs() > maxLag:
				cause = fmt.Sprintf("it was set at %s, for another tick; check Zone", set.In(tick.Location()).Format(time.TimeOnly))
			default:
				return nil
			}
		}
	}
	if cause == "" {
		cause = e.diagnose(ctx, suffix)
	}
	return fmt.Errorf("laravel: %w: %q: %s", ErrUnverified, e.app.config.Prefix+e.names[0]+suffix, cause)
}

// diagnose explains a missing key by the closest one that is present.
func (e Event) diagnose(ctx context.Context, suffix string) string {
	config := e.app.config
	cached, cacheErr := schedulerKeys(ctx, config.Cache)
	locked, locksErr := schedulerKeys(ctx, config.Locks)
	if err := errors.Join(cacheErr, locksErr); err != nil {
		return "it is missing, and looking for similar keys failed: " + err.Error()
	}
	keys := slices.Concat(cached, locked)
	if len(keys) == 0 {
		return "found no key of Laravel's scheduler; check the databases of Cache and Locks, and that PHP ran the event with onOneServer"
	}
	for _, key := range keys {
		for _, name := range e.names {
			switch prefix, rest, found := strings.Cut(key, name); {
			case found && prefix != config.Prefix:
				return fmt.Sprintf("found the event under the prefix %q; check Prefix", prefix)
			case found && rest != "":
				return fmt.Sprintf("found the event at the time %q, not %q; check Zone and the tick", rest, suffix)
			}
		}
	}
	return fmt.Sprintf("found only other keys, such as %.200q; check the event's name, or its cron expression, command and PHP path", keys[0])
}

func schedulerKeys(ctx context.Context, client goredis.UniversalClient) (keys []string, err error) {
	var cursor uint64
	for range maxScans {
		var page []string
		page, cursor, err = client.Scan(ctx, cursor, "*framework/schedule-*", 1000).Result()
		if keys = append(keys, page...); cursor == 0 || err != nil {
			break
		}
	}
	return keys, err
}
