package schedule_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/lock/lock/schedule"
)

// A column is a random field together with the values it stands for, so that the
// oracle needs no parser.
type column struct {
	text   string
	allows [60]bool
}

func (c column) star() bool { return c.text[0] == '*' }

func (c column) all(n int) bool { return !slices.Contains(c.allows[:n], false) }

func randomColumn(r *rand.Rand, lo, hi int, names ...string) column {
	spell := func(v int) string {
		if v-lo < len(names) && r.IntN(2) == 0 {
			return names[v-lo]
		}
		return strconv.Itoa(v)
	}
	var c column
	var items []string
	for range 1 + r.IntN(3)*r.IntN(2) {
		first := lo + r.IntN(hi-lo+1)
		last, step := first+r.IntN(hi-first+1), 1
		item := spell(first) + "-" + spell(last)
		switch r.IntN(6) {
		case 0:
			last, item = first, spell(first)
		case 1:
			step = 1 + r.IntN(hi)
			item += fmt.Sprint("/", step)
		case 2:
			first, last, step = lo, hi, 1+r.IntN(hi)
			item = fmt.Sprint("*/", step)
		case 3, 4:
			first, last, item = lo, hi, "*"
		}
		for v := first; v <= last; v += step {
			c.allows[v] = true
		}
		items = append(items, item)
	}
	c.text = strings.Join(items, ",")
	return c
}

type oracle struct{ minute, hour, day, month, weekday column }

func randomOracle(r *rand.Rand) oracle {
	return oracle{
		randomColumn(r, 0, 59), randomColumn(r, 0, 23), randomColumn(r, 1, 31),
		randomColumn(r, 1, 12, strings.Fields("jan FEB Mar apr may jun jul aug sep oct nov dec")...),
		randomColumn(r, 0, 7, strings.Fields("sun MON Tue wed thu fri sat")...),
	}
}

func (o *oracle) expr() string {
	return strings.Join([]string{o.minute.text, o.hour.text, o.day.text, o.month.text, o.weekday.text}, " ")
}

func (o *oracle) onDay(t time.Time) bool {
	day := o.day.allows[t.Day()]
	weekday := o.weekday.allows[t.Weekday()] || t.Weekday() == time.Sunday && o.weekday.allows[7]
	if o.day.star() || o.weekday.star() {
		return o.month.allows[t.Month()] && day && weekday
	}
	return o.month.allows[t.Month()] && (day || weekday)
}

func (o *oracle) matches(t time.Time) bool {
	return o.minute.allows[t.Minute()] && o.hour.allows[t.Hour()] && o.onDay(t)
}

// ticks watches the clock minute by minute, as a cron daemon does.
func (o *oracle) ticks(from, to time.Time) (ticks []time.Time) {
	var latest time.Time // that the clock has shown
	for t := from; t.Before(to); t = t.Add(time.Minute) {
		_, offset := t.Zone()
		wall := t.UTC().Add(time.Duration(offset) * time.Second)
		due := o.matches(wall) && (wall.After(latest) || o.hour.all(24) || o.minute.star() || o.minute.all(60))
		for skipped := latest.Add(time.Minute); t != from && skipped.Before(wall); skipped = skipped.Add(time.Minute) {
			due = due || o.matches(skipped) && !o.hour.all(24)
		}
		if wall.After(latest) {
			latest = wall
		}
		if due {
			ticks = append(ticks, t)
		}
	}
	return ticks
}

func TestTicksAroundClockChangesMatchBruteForce(t *testing.T) {
	t.Parallel()
	r := rand.New(rand.NewPCG(1, 2))
	// Changes of an hour, half an hour, two hours and a day, and at midnight.
	zones := strings.Fields("America/New_York Australia/Lord_Howe Antarctica/Troll Pacific/Apia America/Santiago America/Havana Europe/Dublin")
	for range 400 {
		o, zone := randomOracle(r), must(time.LoadLocation(zones[r.IntN(len(zones))]))
		if r.IntN(4) > 0 { // or few expressions would tick on the day of the change
			always := column{text: "*", allows: [60]bool(slices.Repeat([]bool{true}, 60))}
			o.day, o.month, o.weekday = always, always, always
		}
		s, err := schedule.Cron(o.expr(), zone)
		if err != nil {
			continue // the next test checks refusals
		}
		around := time.Date(2010+r.IntN(40), time.Month(1+r.IntN(12)), 1, 0, 0, 0, 0, zone)
		if zone.String() == "Pacific/Apia" {
			around = time.Date(2011, 12, 1, 0, 0, 0, 0, zone)
		}
		_, change := around.ZoneBounds()
		change = change.Truncate(time.Minute) // zone files have a dummy one at 2^31-1 seconds
		from, to := change.Add(-36*time.Hour), change.Add(36*time.Hour)

		want := o.ticks(from, to)
		var got []time.Time
		for tick := s.Next(from.Add(-1)); tick.Before(to); tick = s.Next(tick) {
			got = append(got, tick)
		}
		if !slices.EqualFunc(got, want, time.Time.Equal) {
			t.Fatalf("%v around %v: got %d ticks, want %d", s, change, len(got), len(want))
		}
		for range min(20, max(0, len(want)-1)) {
			i := r.IntN(len(want) - 1)
			past, next := want[i], want[i+1]
			now, nearest := past.Add(time.Duration(r.Int64N(int64(next.Sub(past))))), past
			if next.Sub(now) < now.Sub(past) {
				nearest = next
			}
			if !s.Next(now).Equal(next) || !s.Nearest(now).Equal(nearest) {
				t.Fatalf("%v at %v: next %v and nearest %v, want %v and %v", s, now, s.Next(now), s.Nearest(now), next, nearest)
			}
		}
	}
}

func TestDaysMatchBruteForce(t *testing.T) {
	t.Parallel()
	r := rand.New(rand.NewPCG(3, 4))
	for range 300 {
		o := randomOracle(r)
		o.minute.text, o.hour.text = "0", "0"
		s, err := schedule.Cron(o.expr(), nil)
		tick := time.Date(2020+r.IntN(100), 1, 1+r.IntN(365), 0, 0, 0, 0, time.UTC)
		found := 0
		for day, end := tick.AddDate(0, 0, 1), tick.AddDate(41, 0, 0); day.Before(end) && found < 200; day = day.Add(24 * time.Hour) {
			if !o.onDay(day) {
				continue
			}
			if err != nil {
				t.Fatalf("fires on %v, but: %v", day, err)
			}
			if found, tick = found+1, s.Next(tick); !tick.Equal(day) {
				t.Fatalf("%v: got %v, want %v", s, tick, day)
			}
		}
		if found == 0 && err == nil {
			t.Fatalf("%v never fires, but was accepted", s)
		}
	}
}
