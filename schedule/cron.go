package schedule

import (
	"fmt"
	"math/bits"
	"time"
)

// A set holds numbers from 0 to 63.
type set uint64

// from returns the least member that is at least n, or 64.
func (s set) from(n int) int { return bits.TrailingZeros64(uint64(s) >> n << n) }

func (s set) has(n int) bool { return s>>n&1 != 0 }

// A cron is a compiled expression. It deals in wall times: what a clock in the
// zone shows, kept as a time in UTC, where no day has a gap or a repeat.
type cron struct {
	text                            string
	zone                            *time.Location
	seconds, minutes, hours, months set
	days                            monthTable

	catchUp bool // a skipped time ticks at the first instant after it
	repeat  bool // a repeated time ticks at both occurrences
}

// A monthTable holds a set of days for each shape that a month can have: its
// length, and the weekday that it starts on. No day field depends on more.
type monthTable [4][7]set

func (t *monthTable) of(year int, month time.Month) *set {
	last := date(year, month+1, 0)
	return &t[last.Day()-28][date(year, month, 1).Weekday()]
}

func date(year int, month time.Month, day int) time.Time {
	return time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
}

func (c *cron) String() string { return fmt.Sprintf("%q in %v", c.text, c.zone) }

func (c *cron) Nearest(now time.Time) time.Time { return nearest(c, now) }

// Next searches one stretch of constant UTC offset after another.
func (c *cron) Next(after time.Time) time.Time {
	from := after.Truncate(time.Second).Add(time.Second).In(c.zone)
	for {
		start, end := from.ZoneBounds()
		if !end.IsZero() && !end.After(from) {
			// ZoneBounds ends a leap year a day early when it works from a zone's rule.
			end = end.Add(24 * time.Hour)
		}
		now, wall := offset(from), from.UTC().Add(offset(from))
		if !start.IsZero() {
			// What clocks would have shown at start, had they not been changed.
			unchanged := start.UTC().Add(offset(start.Add(-time.Second)))
			if c.catchUp && from.Equal(start) && c.match(unchanged).Before(wall) {
				return start
			}
			if !c.repeat && wall.Before(unchanged) {
				wall = unchanged
			}
		}
		if tick := c.match(wall).Add(-now); end.IsZero() || tick.Before(end) {
			return tick.In(c.zone)
		}
		from = end
	}
}

func offset(t time.Time) time.Duration {
	_, seconds := t.Zone()
	return time.Duration(seconds) * time.Second
}

// match returns the first wall time from t on that the fields allow. Cron has
// made sure that there is one.
func (c *cron) match(t time.Time) time.Time {
	year, month, day := t.Date()
	hour, minute, second := t.Clock()
	for {
		// A field that has to move on resets those below it.
		if m := c.months.from(int(month)); m > 12 {
			year, month, day, hour, minute, second = year+1, 1, 1, 0, 0, 0
		} else if m > int(month) {
			month, day, hour, minute, second = time.Month(m), 1, 0, 0, 0
		} else if d := c.days.of(year, month).from(day); d > 31 {
			month, day, hour, minute, second = month+1, 1, 0, 0, 0
		} else if d > day {
			day, hour, minute, second = d, 0, 0, 0
		} else if h := c.hours.from(hour); h > 23 {
			day, hour, minute, second = day+1, 0, 0, 0
		} else if h > hour {
			hour, minute, second = h, 0, 0
		} else if m := c.minutes.from(minute); m > 59 {
			hour, minute, second = hour+1, 0, 0
		} else if m > minute {
			minute, second = m, 0
		} else if s := c.seconds.from(second); s > 59 {
			minute, second = minute+1, 0
		} else {
			return time.Date(year, month, day, hour, minute, s, 0, time.UTC)
		}
	}
}
