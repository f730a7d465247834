package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/lock/lock/schedule"
)

const (
	// early is how long before an interval a call already counts as in it. Cron goes
	// by the same clock as we do, so it is never much early, but it can be late.
	early = 2 * time.Second

	maxOffset = time.Hour
)

// A timetable is the flags of once that choose the tick.
type timetable struct {
	every            duration
	cron, zone       string
	hasCron, hasZone bool
}

func (t timetable) tick(now time.Time) (time.Time, error) {
	if t.hasCron {
		return t.cronTick(now)
	}
	if t.hasZone {
		return time.Time{}, errors.New("--tz goes with --cron: minutes and intervals are the same in every time zone")
	}
	every := time.Duration(t.every)
	s, err := schedule.Every(every)
	if err != nil {
		return time.Time{}, err
	}
	return s.Next(now.Add(min(early, every/20) - every)), nil
}

func (t timetable) cronTick(now time.Time) (time.Time, error) {
	// Not the local zone: servers whose zones differ would each run a tick of their own.
	name := cmp.Or(t.zone, os.Getenv("CRON_TZ"), "UTC")
	if own := regexp.MustCompile(`(?i)^\s*(?:CRON_)?TZ=(\S+)`).FindStringSubmatch(t.cron); own != nil {
		name = cmp.Or(t.zone, own[1])
	}
	zone, err := loadZone(name)
	if err != nil {
		return time.Time{}, err
	}
	s, err := schedule.Cron(t.cron, zone)
	if err != nil {
		return time.Time{}, err
	}
	tick := s.Nearest(now)
	if off := now.Sub(tick).Abs(); off > maxOffset {
		return time.Time{}, fmt.Errorf("it is %s, %v from the nearest tick of %q; the likely cause is the time zone, taken to be %s: set --tz to the one that cron uses, or leave out --cron to run the job now",
			now.In(zone).Format("15:04 MST"), off.Round(time.Second), t.cron, zone)
	}
	return tick, nil
}

// loadZone also takes names such as "utc" and "america/new york".
func loadZone(name string) (*time.Location, error) {
	name = strings.ReplaceAll(strings.TrimSpace(name), " ", "_")
	titled := regexp.MustCompile(`\b[a-z]|_[a-z]`).ReplaceAllStringFunc(strings.ToLower(name), strings.ToUpper)
	for _, spelling := range []string{name, titled, strings.ToUpper(name)} {
		if zone, err := time.LoadLocation(spelling); err == nil {
			return zone, nil
		}
	}
	return nil, fmt.Errorf("unknown time zone %q: want a name such as UTC or Europe/Paris", name)
}
