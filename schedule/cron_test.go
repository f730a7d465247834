package schedule_test

import (
	"errors"
	"strings"
	"sync"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/lock/lock"
	"github.com/lock/lock/schedule"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func at(text string) time.Time { return must(time.Parse(time.RFC3339Nano, text)) }

func TestCronReadsWhatCrontabsHold(t *testing.T) {
	start := at("2027-01-01T00:00:00Z") // a Friday
	for expr, want := range map[string]string{
		"0 20 * * 5":                "01-01 20:00:00, 01-08 20:00:00",
		" 0\t20  *\t * fRi\r\n":     "01-01 20:00:00, 01-08 20:00:00",
		"00 08 * * Sunday":          "01-03 08:00:00, 01-10 08:00:00",
		"0 0 * * 0":                 "01-03 00:00:00, 01-10 00:00:00",
		"0 0 * * 7":                 "01-03 00:00:00, 01-10 00:00:00",
		"0 0 * * 6-7":               "01-02 00:00:00, 01-03 00:00:00, 01-09 00:00:00",
		"0 0 * * sat-sun":           "01-02 00:00:00, 01-03 00:00:00, 01-09 00:00:00",
		"0 0 * * sun-sun":           "01-03 00:00:00, 01-10 00:00:00",
		"0 0 * * mon-fri/2":         "01-04 00:00:00, 01-06 00:00:00, 01-08 00:00:00",
		"0 0 * * tues,thurs":        "01-05 00:00:00, 01-07 00:00:00",
		"0 0 1 april,JUL-aug *":     "04-01 00:00:00, 07-01 00:00:00, 08-01 00:00:00",
		"0 0 5 * mon":               "01-04 00:00:00, 01-05 00:00:00, 01-11 00:00:00",
		"0 0 */2 * mon":             "01-11 00:00:00, 01-25 00:00:00",
		"0 0 30 2 mon":              "02-01 00:00:00, 02-08 00:00:00",
		"0 0 ? * mon":               "01-04 00:00:00, 01-11 00:00:00",
		"0 0 5 * ?":                 "01-05 00:00:00, 02-05 00:00:00",
		"0 0 31 * *":                "01-31 00:00:00, 03-31 00:00:00",
		"0 0 l * *":                 "01-31 00:00:00, 02-28 00:00:00",
		"0 0 16W * *":               "01-15 00:00:00, 02-16 00:00:00",
		"0 0 * * friL":              "01-29 00:00:00, 02-26 00:00:00",
		"0 0 * * mon#2":             "01-11 00:00:00, 02-08 00:00:00",
		"5/25 * * * *":              "01-01 00:05:00, 01-01 00:30:00, 01-01 00:55:00, 01-01 01:05:00",
		"*/20 1 * * * *":            "01-01 00:01:00, 01-01 00:01:20, 01-01 00:01:40, 01-01 01:01:00",
		"@hourly":                   "01-01 01:00:00, 01-01 02:00:00",
		"@Daily":                    "01-02 00:00:00, 01-03 00:00:00",
		"@midnight ":                "01-02 00:00:00, 01-03 00:00:00",
		"@weekly":                   "01-03 00:00:00, 01-10 00:00:00",
		"@monthly":                  "02-01 00:00:00, 03-01 00:00:00",
		"@yearly":                   "01-01 00:00:00, 01-01 00:00:00",
		"@annually":                 "01-01 00:00:00, 01-01 00:00:00",
		"TZ=UTC @every 1h":          "01-01 01:00:00, 01-01 02:00:00",
		"@EVERY  90S":               "01-01 00:01:30, 01-01 00:03:00",
		"CRON_TZ=Asia/Tokyo @daily": "01-01 15:00:00, 01-02 15:00:00",
	} {
		s, err := schedule.Cron(expr, nil)
		if err != nil {
			t.Error(err)
			continue
		}
		var got []string
		tick := start
		for range strings.Count(want, ",") + 1 {
			tick = s.Next(tick)
			got = append(got, tick.UTC().Format("01-02 15:04:05"))
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("%q ticks at %q, want %q", expr, got, want)
		}
	}
}

func TestCronNamesWhatIsWrong(t *testing.T) {
	for expr, want := range map[string]string{
		"":                             "not 0",
		"* * * *":                      "not 4",
		"0 0 0 * * * 2030":             "not 7",
		"0 0 * * * 2030":               "day of week",
		"0 0 * * * /bin/report":        "day of week",
		"60 * * * * *":                 "second",
		"60 * * * *":                   "minute",
		"*,99 * * * *":                 "minute",
		"70/5 * * * *":                 "minute",
		"1-2-3 * * * *":                "minute",
		"1,,2 * * * *":                 "minute",
		"*/0 * * * *":                  "minute",
		"99999999999999999999 * * * *": "minute",
		"0 22-2 * * *":                 "upwards",
		"0 1-24 * * *":                 "hour",
		"0 0 0 * *":                    "day of month",
		"0 0 32W * *":                  "day of month",
		"0 0 * MON *":                  "month",
		"0 0 * * JAN":                  "day of week",
		"0 0 * * 8":                    "day of week",
		"0 0 * * 9L":                   "day of week",
		"0 0 * * 5#6":                  "day of week",
		"0 0 30 2 *":                   "never fires",
		"0 0 31 apr,jun *":             "never fires",
		"@reboot":                      "shorthands",
		"@every":                       "shorthands",
		"@every 5":                     "missing unit",
		"@every -1s":                   "at least",
		"CRON_TZ=Mars/Base @daily":     "unknown time zone",
	} {
		if _, err := schedule.Cron(expr, nil); !errors.Is(err, lock.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want ErrInvalid with %q", expr, err, want)
		}
	}
	if _, err := schedule.Cron("CRON_TZ=Asia/Tokyo @daily", time.UTC); !errors.Is(err, lock.ErrInvalid) {
		t.Errorf("two time zones: got %v", err)
	}
}

func TestRareTicksAreFound(t *testing.T) {
	newYork := must(time.LoadLocation("America/New_York"))
	for _, c := range []struct{ expr, after, want string }{
		{"0 0 29 2 *", "2096-03-01T00:00:00Z", "2104-02-29T05:00:00Z"},
		{"0 0 * 2 sun#5", "2088-03-01T00:00:00Z", "2128-02-29T05:00:00Z"},
		{"0 12 * * *", "2040-12-31T01:00:00Z", "2040-12-31T17:00:00Z"},
	} {
		if got := must(schedule.Cron(c.expr, newYork)).Next(at(c.after)); !got.Equal(at(c.want)) {
			t.Errorf("%q after %s: got %v, want %s", c.expr, c.after, got, c.want)
		}
	}
}

func TestIntervalsCountFromTheUnixEpoch(t *testing.T) {
	now := at("2027-01-02T10:11:12.345Z")
	for _, d := range []time.Duration{10 * time.Millisecond, 7 * time.Second, 11 * time.Minute, 7 * 24 * time.Hour} {
		s := must(schedule.Every(d))
		tick := s.Next(now)
		if tick.UnixNano()%int64(d) != 0 || !tick.After(now) || tick.Sub(now) > d || s.Next(tick).Sub(tick) != d {
			t.Errorf("every %v: the tick after %v is %v", d, now, tick)
		}
		for _, off := range []time.Duration{-d/2 + 1, 0, d / 2} {
			if got := s.Nearest(tick.Add(off)); !got.Equal(tick) {
				t.Errorf("every %v: %v from %v is nearest to %v", d, off, tick, got)
			}
		}
	}
	if _, err := schedule.Every(30); !errors.Is(err, lock.ErrInvalid) {
		t.Errorf("30 ns: got %v", err)
	}
}

func TestSchedulesAreSafeForConcurrentUse(t *testing.T) {
	shared, now := must(schedule.Cron("0 20 L * *", nil)), at("2027-01-02T00:00:00Z")
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			if own := must(schedule.Cron("0 20 L * *", nil)); !own.Nearest(now).Equal(shared.Nearest(now)) {
				t.Error("two schedules of one expression disagree")
			}
		})
	}
	wg.Wait()
}

func BenchmarkTicks(b *testing.B) {
	zone, now := must(time.LoadLocation("America/New_York")), at("2029-01-02T10:11:12.345Z")
	for name, expr := range map[string]string{
		"second": "* * * * * *", "friday": "0 20 * * FRI", "leapday": "0 0 29 2 *", "leapday-seconds": "* * * 29 2 *",
	} {
		s := must(schedule.Cron(expr, zone))
		for op, call := range map[string]func(){
			"Cron":    func() { must(schedule.Cron(expr, zone)) },
			"Next":    func() { s.Next(now) },
			"Nearest": func() { s.Nearest(now) },
		} {
			b.Run(op+"/"+name, func(b *testing.B) {
				for b.Loop() {
					call()
				}
			})
		}
	}
}
