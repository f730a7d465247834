package main

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// A duration is a flag that takes a length of time as people type it.
type duration time.Duration

// forever is what --wait means without a value.
const forever = duration(math.MaxInt64)

func (d *duration) Type() string { return "DURATION" }

func (d *duration) String() string {
	if *d == 0 {
		return "0" // which help takes for no default
	}
	return time.Duration(*d).String()
}

var errDuration = errors.New("want seconds, or a time such as 500ms, 30s, 10min, 1h30m or 2d")

func (d *duration) Set(text string) error {
	const number = `(\d+\.?\d*|\.\d+)`
	text = strings.ToLower(strings.TrimSpace(text))
	if regexp.MustCompile(`^` + number + `$`).MatchString(text) {
		text += "s" // as in flock
	}
	term := regexp.MustCompile(`^` + number + `\s*(\pL+)\s*`)
	var total float64
	for first := true; first || text != ""; first = false {
		match := term.FindStringSubmatch(text)
		if match == nil || unit(match[2]) == 0 {
			return errDuration
		}
		n, _ := strconv.ParseFloat(match[1], 64) // too large is infinite
		total += math.Round(n * float64(unit(match[2])))
		text = text[len(match[0]):]
	}
	if total >= math.MaxInt64 {
		return errors.New("that is too long")
	}
	*d = duration(total)
	return nil
}

func unit(name string) time.Duration {
	switch name {
	case "ns":
		return time.Nanosecond
	case "us", "µs":
		return time.Microsecond
	case "ms", "msec", "msecs", "millisecond", "milliseconds":
		return time.Millisecond
	case "s", "sec", "secs", "second", "seconds":
		return time.Second
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour
	case "d", "day", "days":
		return 24 * time.Hour
	case "w", "week", "weeks":
		return 7 * 24 * time.Hour
	}
	return 0
}

// A wait is a duration that may be forever.
type wait struct{ duration }

func (w *wait) Set(text string) error {
	if strings.EqualFold(text, "forever") {
		w.duration = forever
		return nil
	}
	return w.duration.Set(text)
}
