package schedule

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/lock/lock"
)

// Cron returns the Schedule of a crontab expression, read in zone, or in UTC if
// that is nil. An expression that is malformed or never fires is [lock.ErrInvalid].
//
// There are five fields (minute, hour, day of month, month, day of week), or six
// with seconds first. A field is a list of values, ranges and steps, or * or ?.
// Names may be in any case, and Sunday is 0 or 7. The day fields also take L, 15W,
// 5L and 5#2. As in crontab, if neither day field starts with * or ?, a day need
// match only one of them. @daily and its like, "@every 90s" and a leading
// CRON_TZ=zone work too.
//
// When clocks change, a job at fixed times runs once for each: a skipped time at
// the first instant after it, and a repeated time at its first occurrence. A job
// for every hour keeps its pace, and one whose minute is * or */n keeps it through
// a repeated hour.
func Cron(expr string, zone *time.Location) (Schedule, error) {
	zone, words, err := cutZone(zone, strings.Fields(expr))
	if err != nil {
		return nil, invalid(expr, err)
	}
	if len(words) == 2 && strings.EqualFold(words[0], "@every") {
		d, err := time.ParseDuration(strings.ToLower(words[1]))
		if err != nil {
			return nil, invalid(expr, err)
		}
		return Every(d)
	}
	c := &cron{text: strings.Join(words, " "), zone: cmp.Or(zone, time.UTC)}
	if err := c.compile(); err != nil {
		return nil, invalid(expr, err)
	}
	return c, nil
}

func invalid(expr string, err error) error {
	return fmt.Errorf("schedule: %w: cron expression %.100q: %w", lock.ErrInvalid, expr, err)
}

// cutZone takes a leading CRON_TZ= or TZ= off words.
func cutZone(given *time.Location, words []string) (*time.Location, []string, error) {
	if len(words) == 0 {
		return given, words, nil
	}
	key, name, _ := strings.Cut(words[0], "=")
	if !strings.EqualFold(key, "CRON_TZ") && !strings.EqualFold(key, "TZ") {
		return given, words, nil
	}
	if given != nil && given.String() != name {
		return nil, nil, fmt.Errorf("it names the time zone %q, but %q was given too", name, given)
	}
	zone, err := time.LoadLocation(name)
	return zone, words[1:], err
}

var macros = map[string]string{
	"@YEARLY":   "0 0 1 1 *",
	"@ANNUALLY": "0 0 1 1 *",
	"@MONTHLY":  "0 0 1 * *",
	"@WEEKLY":   "0 0 * * 0",
	"@DAILY":    "0 0 * * *",
	"@MIDNIGHT": "0 0 * * *",
	"@HOURLY":   "0 * * * *",
}

func (c *cron) compile() error {
	text := strings.ReplaceAll(strings.ToUpper(c.text), "?", "*")
	words := strings.Fields(cmp.Or(macros[text], text))
	switch {
	case len(words) == 5:
		words = append([]string{"0"}, words...)
	case strings.HasPrefix(text, "@"):
		return errors.New("the shorthands are @yearly, @annually, @monthly, @weekly, @daily, @midnight, @hourly, and @every with a duration")
	case len(words) != 6:
		return fmt.Errorf("it needs 5 fields, or 6 with seconds first, not %d", len(words))
	}

	var monthDays, weekDays monthTable
	if err := cmp.Or(
		secondField.values(words[0], &c.seconds),
		minuteField.values(words[1], &c.minutes),
		hourField.values(words[2], &c.hours),
		monthDayField.days(words[3], &monthDays),
		monthField.values(words[4], &c.months),
		weekDayField.days(words[5], &weekDays),
	); err != nil {
		return err
	}
	needBoth := words[3][0] == '*' || words[5][0] == '*'
	for length := range c.days {
		for start := range c.days[length] {
			if a, b := monthDays[length][start], weekDays[length][start]; needBoth {
				c.days[length][start] = a & b
			} else {
				c.days[length][start] = a | b
			}
		}
	}

	everyHour := c.hours == 1<<24-1
	c.catchUp = !everyHour
	c.repeat = everyHour || words[1][0] == '*' || c.minutes == 1<<60-1

	for first := range calendarCycle {
		if c.months.has(int(first.Month())) && *c.days.of(first.Year(), first.Month()) != 0 {
			return nil
		}
	}
	return errors.New("it never fires: none of its months has such a day")
}

// calendarCycle yields the first day of each month for 28 years, in which every
// month takes every shape that it can.
func calendarCycle(yield func(time.Time) bool) {
	for i := range 28 * 12 {
		if !yield(date(2001, time.Month(1+i), 1)) {
			return
		}
	}
}
