package main

import (
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/lock/lock/internal/testserver"
)

func TestMain(m *testing.M) { testserver.Main(m) }

type output struct {
	mu    sync.Mutex
	lines []string
}

func (o *output) Write(line []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.lines = append(o.lines, string(line))
	return len(line), nil
}

var report = regexp.MustCompile(`^(\S+)  server [1-3] made the report\n$`)

// reports runs the example, and counts its reports after checking that no tick has two.
func reports(t *testing.T, address string) int {
	t.Helper()
	var out output
	if err := run(&out, address); err != nil {
		t.Fatal(err)
	}
	seen := map[string]bool{}
	for _, line := range out.lines {
		m := report.FindStringSubmatch(line)
		if m == nil || seen[m[1]] {
			t.Fatalf("malformed or repeated line %q in %q", line, out.lines)
		}
		seen[m[1]] = true
	}
	return len(seen)
}

func TestOneReportEachTickInMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if n := reports(t, ""); n != ticks {
			t.Errorf("%d reports, want %d", n, ticks)
		}
	})
}

func TestOneReportEachTickOnRedis(t *testing.T) {
	t.Parallel()
	for name, address := range map[string]func(*testing.T) string{
		"address": func(t *testing.T) string { return testserver.Redis(t).Addr },
		"URL":     func(t *testing.T) string { return testserver.Redis(t, testserver.Password("secret")).URL },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// On real time, a stalled machine may not fit every tick in.
			if n := reports(t, address(t)); n < 1 || n > ticks {
				t.Errorf("%d reports, want up to %d", n, ticks)
			}
		})
	}
}

func TestDeadRedisIsAnError(t *testing.T) {
	t.Parallel()
	server := testserver.Redis(t)
	server.Kill(t)
	var out output
	if err := run(&out, server.Addr); err == nil || len(out.lines) > 0 {
		t.Errorf("got %v and the lines %q", err, out.lines)
	}
}

func TestBadURLDoesNotShowItsPassword(t *testing.T) {
	if _, err := connector("redis://user:secret@127.0.0.1:port"); err == nil || strings.Contains(err.Error(), "secret") {
		t.Errorf("got %v", err)
	}
}
