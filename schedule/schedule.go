// Package schedule runs a job on one server for each tick of a cron expression or
// an interval.
//
// Every server defines the same [Job]. [Job.Run] then keeps time by itself, and
// [Job.Fire] is for a scheduler that the program already has. Both work out the
// tick, on which all servers agree, and pass it to [lock.Locker.Once].
package schedule

import (
	"fmt"
	"time"

	"github.com/lock/lock"
)

// Schedule is an endless series of instants, called ticks, that is the same on
// every server. Those from [Cron] and [Every] are safe for concurrent use.
type Schedule interface {
	// Next returns the first tick that is later than after.
	Next(after time.Time) time.Time

	// Nearest returns the tick closest to now, past or future, and the earlier
	// of two that are equally close.
	Nearest(now time.Time) time.Time
}

const minInterval = 10 * time.Millisecond

// Every returns a Schedule that ticks at each multiple of d since the Unix epoch,
// so that servers agree whenever they were started. d is at least 10 ms. It knows
// no time zone: for a local time of day, use [Cron].
func Every(d time.Duration) (Schedule, error) {
	if d < minInterval {
		return nil, fmt.Errorf("schedule: %w: an interval is at least %v, not %v", lock.ErrInvalid, minInterval, d)
	}
	// Truncate counts from the year 1, which is out of step with 1970 by this much.
	epoch := time.Unix(0, 0)
	return interval{length: d, phase: epoch.Sub(epoch.Truncate(d))}, nil
}

type interval struct{ length, phase time.Duration }

func (i interval) Next(after time.Time) time.Time {
	return after.Add(-i.phase).Truncate(i.length).Add(i.phase).Add(i.length).UTC()
}

func (i interval) Nearest(now time.Time) time.Time { return nearest(i, now) }

func (i interval) String() string { return "@every " + i.length.String() }

// nearest needs only Next, so that the two can't disagree on what is a tick.
func nearest(s Schedule, now time.Time) time.Time {
	now = now.Round(0)
	next := s.Next(now)
	past := s.Next(now.Add(-next.Sub(now)).Add(-1))
	if past.After(now) {
		return next
	}
	// A past tick is closer. Bisect for the last one: none lies after limit.
	for limit := now; !s.Next(past).After(now); {
		middle := past.Add(limit.Sub(past) / 2)
		if tick := s.Next(middle); tick.After(now) {
			limit = middle
		} else {
			past = tick
		}
	}
	return past
}
