package main

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// A duration is a flag that takes what people type: 30, 1.5, 90s, 1h30m, "2 days".
type duration time.Duration

// forever is --wait with no value.
const forever = duration(math.MaxInt64)

var (
	durationPart = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)\s*([a-z]*)\s*`)
	units        = map[string]time.Duration{
		"ms": time.Millisecond, "msec": time.Millisecond, "millisecond": time.Millisecond,
		"s": time.Second, "sec": time.Second, "second": time.Second,
		"m": time.Minute, "min": time.Minute, "minute": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hour": time.Hour,
		"d": 24 * time.Hour, "day": 24 * time.Hour,
		"w": 7 * 24 * time.Hour, "week": 7 * 24 * time.Hour,
	}
	errDuration = errors.New("write a duration such as 30 (seconds), 500ms, 5m, 1h30m or 2d")
)

func (d *duration) Set(text string) error {
	text = strings.ToLower(strings.TrimSpace(text))
	if text == "forever" {
		*d = forever
		return nil
	}
	var total float64
	for rest := text; ; {
		part := durationPart.FindStringSubmatch(rest)
		if part == nil {
			return errDuration
		}
		unit := units[part[2]]
		switch {
		case part[1] == text: // but not the 30 of 1h30, which could be minutes
			unit = time.Second
		case len(part[2]) > 2:
			unit = units[strings.TrimSuffix(part[2], "s")]
		}
		n, _ := strconv.ParseFloat(part[1], 64)
		if total += n * float64(unit); unit == 0 || total >= float64(forever) {
			return errDuration
		}
		if rest = rest[len(part[0]):]; rest == "" {
			*d = duration(math.Round(total))
			return nil
		}
	}
}

func (d *duration) String() string {
	if *d == 0 {
		return "0" // which --help takes for no default
	}
	return time.Duration(*d).String()
}

func (*duration) Type() string { return "duration" }

var zoneWord = regexp.MustCompile(`[a-z]+`)

// loadZone takes a zone's name in any case, and with spaces for underscores.
func loadZone(name string) (*time.Location, error) {
	name = strings.Join(strings.Fields(name), "_")
	titled := zoneWord.ReplaceAllStringFunc(strings.ToLower(name), func(word string) string {
		return strings.ToUpper(word[:1]) + word[1:]
	})
	for _, spelling := range []string{name, titled, strings.ToUpper(name)} {
		if zone, err := time.LoadLocation(spelling); err == nil {
			return zone, nil
		}
	}
	return nil, fmt.Errorf("unknown time zone %q: write one such as Europe/Berlin, UTC or local", name)
}
