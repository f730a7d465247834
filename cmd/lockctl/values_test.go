package main

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

func TestDurationsAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"30": 30 * time.Second, " 1.5 ": 1500 * time.Millisecond, ".5": time.Second / 2, "0": 0, "250MS": 250 * time.Millisecond,
		"5M": 5 * time.Minute, "10 mins": 10 * time.Minute, "1h 30m": 90 * time.Minute, "2 Days": 48 * time.Hour,
	} {
		var d duration
		if err := d.Set(text); time.Duration(d) != want || err != nil {
			t.Errorf("%q = %v, %v; want %v", text, &d, err, want)
		}
	}
	for _, text := range []string{"", "-1", "soon", "1h30", "1,5", "1 2", "3 months", "1e9", "999999999999d"} {
		if d := new(duration); d.Set(text) == nil {
			t.Errorf("%q was read as %v", text, d)
		}
	}
	random := rand.New(rand.NewPCG(1, 0))
	for range 1000 {
		want, got := duration(random.Int64N(1e9)*1e6), new(duration)
		if err := got.Set(want.String()); *got != want || err != nil {
			t.Fatalf("%v was read as %v, %v", &want, got, err)
		}
	}
}

func TestZonesAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]string{"utc": "UTC", " america/new york": "America/New_York", "EUROPE/BERLIN": "Europe/Berlin", "local": "Local"} {
		if zone, err := loadZone(text); err != nil || !strings.EqualFold(zone.String(), want) {
			t.Errorf("%q = %v, %v", text, zone, err)
		}
	}
}

func TestCallsALittleEarlyOrLateAgreeOnTheTick(t *testing.T) {
	want := time.Date(2027, time.January, 8, 19, 0, 0, 0, time.UTC)
	for flag, o := range map[string]timetable{
		"":      {every: duration(time.Minute)},
		"every": {every: duration(time.Hour)},
		"cron":  {cron: "0 20 * * fri", zone: "Europe/Berlin", hasCron: true},
	} {
		for _, off := range []time.Duration{-2 * time.Second, 0, 55 * time.Second} {
			if got, err := o.tick(want.Add(off)); !got.Equal(want) || err != nil {
				t.Errorf("--%s, %v late: got %v, %v", flag, off, got, err)
			}
		}
	}
}
