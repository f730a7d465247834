//go:build unix

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lock/lock"
	"github.com/lock/lock/lockurl"
)

const decade = "--every=3650d" // a tick that won't change during a test

func (s shell) runs() (runs []runJSON) {
	s.must(json.Unmarshal([]byte(s.ok("runs", s.name, "--json")), &runs))
	return runs
}

func TestTenSimultaneousCallsRunTheCommandOnce(t *testing.T) {
	onEveryStore(t, func(s shell) {
		var calls []*process
		for range 10 {
			calls = append(calls, s.start("once", s.name, decade, "--", "echo", "ran"))
		}
		var output string
		for _, p := range calls {
			output += p.exits(0, "")
		}
		runs := s.runs()
		if output != "ran\n" || len(runs) != 1 || runs[0].Outcome != lock.Succeeded {
			s.Fatalf("the output is %q, and the runs %+v", output, runs)
		}
		s.start("once", s.name, decade, "-v", "--", "false").exits(0, fmt.Sprintf("(pid %d)", runs[0].PID))

		s.ok("forget", s.name)
		s.start("once", s.name, decade, "--", "no-such-command").exits(127, "can't run") // and takes no tick
		s.start("once", s.name, decade, "--", "sh", "-c", "exit 3").exits(3, "")
		s.contains(s.ok("runs", s.name), "failed", "exit status 3")
	})
}

func TestTickIsTheCurrentMinuteOrThatOfTheExpression(t *testing.T) {
	onEveryStore(t, func(s shell) {
		tick := s.ok("once", s.name, "--", "printenv", "LOCK_TICK")
		if run := s.runs()[0]; tick != run.Tick.Format(time.RFC3339)+"\n" || run.Tick.Second() != 0 || run.Start.Sub(run.Tick) > 90*time.Second || run.Tick.Sub(run.Start) > early {
			s.Errorf("the run is %+v", run)
		}
		s.ok("forget", s.name)

		tokyo := time.Now().In(time.FixedZone("", 9*3600)).Truncate(time.Minute)
		expr := fmt.Sprintf("%d %d * * *", tokyo.Minute(), tokyo.Hour())
		s.start("once", s.name, "--cron", expr, "--", "true").exits(64, "time zone")
		s.ok("once", s.name, "--cron", expr, "--tz", "asia/tokyo", "--", "true")
		if tick := s.runs()[0].Tick; !tick.Equal(tokyo) {
			s.Errorf("the tick is %v, want %v", tick, tokyo)
		}
	})
}

func TestTicksOverlapOnlyIfAllowed(t *testing.T) {
	onEveryStore(t, func(s shell) {
		first, _ := s.startSleeper(sleeper, "once", s.name, decade)
		s.ok("once", s.name, "--every", "10ms", "--", "false")
		time.Sleep(20 * time.Millisecond)
		s.start("once", s.name, "--every", "10ms", "--allow-overlap", "--", "false").exits(1, "")
		s.contains(s.ok("runs", s.name), "running", "skipped", "failed")
		s.start("status", s.name).exits(0, "is running on")
		s.must(first.Process.Signal(syscall.SIGTERM))
		first.exits(143, "")
	})
}

func TestTextFromTheStoreIsPrintedEscaped(t *testing.T) {
	onEveryStore(t, func(s shell) {
		const nasty = "\x1b[2J\u009b\u202e\n"
		s.name += nasty
		l, err := lockurl.Open(s.Context(), s.url)
		s.must(err)
		defer l.Close()
		s.must(l.Mutex(s.name, time.Minute).Lock(s.Context()))
		_, _ = l.Once(s.Context(), s.name, time.Now(), func(context.Context) error { return errors.New(nasty) })

		busy := s.start("run", s.name, "--", "true")
		busy.exits(75, `\x1b[2J`)
		all := busy.stderr.String() + s.ok("status", s.name) + s.ok("status", s.name, "--json") + s.ok("runs", s.name) + s.ok("runs", s.name, "--json")
		if strings.ContainsAny(all, "\x1b\u009b\u202e") || strings.Count(all, "\\n") != 5 || s.runs()[0].Message != nasty {
			s.Errorf("got %q", all)
		}
	})
}
