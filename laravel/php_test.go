package laravel_test

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/lock/lock"
	"github.com/lock/lock/internal/testserver"
	"github.com/lock/lock/laravel"
)

func (s *site) command(t *testing.T, args ...string) *exec.Cmd {
	return testserver.PHP(t, "testdata/app.php", append([]string{s.server.Addr}, args...)...)
}

// php runs the application, and returns its lines joined by spaces.
func (s *site) php(t *testing.T, args ...string) string {
	t.Helper()
	out, err := s.command(t, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("php %q: %v\n%s", args, err, out)
	}
	return strings.Join(strings.Fields(string(out)), " ")
}

func scheduleRun(tick time.Time, kindAndGuards ...string) []string {
	return append([]string{"schedule", strconv.FormatInt(tick.Unix(), 10)}, kindAndGuards...)
}

func (s *site) wantPHPRun(t *testing.T, ran bool, tick time.Time, kindAndGuards ...string) {
	t.Helper()
	want := "survived"
	if ran {
		want = "ran survived"
	}
	if got := s.php(t, scheduleRun(tick, kindAndGuards...)...); got != want {
		t.Fatalf("schedule:run printed %q, want %q", got, want)
	}
}

func TestCacheLockExcludesBothWaysAndChangesHands(t *testing.T) {
	t.Parallel()
	s, ctx := newSite(t), t.Context()
	locker := s.app(t, nil).Locker()

	ours := locker.Mutex("order:1", time.Minute)
	if won, err := ours.TryLock(ctx); !won || err != nil {
		t.Fatal(won, err)
	}
	if got := s.php(t, "lock", "order:1"); got != "busy" {
		t.Fatalf("PHP took Go's lock: %q", got)
	}
	if got := s.php(t, "release", "order:1", "a stranger"); got != "refused" {
		t.Fatalf("release by another token: %q", got)
	}
	if got := s.php(t, "release", "order:1", ours.Token()); got != "released" {
		t.Fatalf("release by Go's token: %q", got)
	}

	owner := s.php(t, "lock", "order:1")
	if won, err := locker.Mutex("order:1", time.Minute).TryLock(ctx); won || err != nil {
		t.Fatalf("Go tried PHP's lock: %v, %v", won, err)
	}
	resumed, err := locker.Resume(ctx, "order:1", owner, time.Minute)
	if err != nil {
		t.Fatal(err)
	}
	if err := resumed.Unlock(ctx); err != nil {
		t.Fatal(err)
	}
	if got := s.php(t, "lock", "order:1"); got == "busy" {
		t.Fatal("the lock is held after Go released it")
	}
}

func TestOnOneServerExcludesBothWays(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	app := s.app(t, nil)
	for kind, event := range map[string]laravel.Event{
		"call":    app.Call("report"),
		"exec":    app.Exec("* * * * *", "true"),
		"command": app.Command("* * * * *", "report:send --force", s.php(t, "binary")),
	} {
		t.Run(kind, func(t *testing.T) {
			phpFirst := thisMinute()
			goFirst := phpFirst.Add(time.Minute)
			s.wantPHPRun(t, true, phpFirst, kind, "onOneServer")
			wantRun(t, false, event.OnOneServer(), phpFirst)
			if err := event.Verify(t.Context(), phpFirst); err != nil {
				t.Error(err)
			}

			wantRun(t, true, event.OnOneServer(), goFirst)
			s.wantPHPRun(t, false, goFirst, kind, "onOneServer")
		})
	}
}

func TestWithoutOverlappingKeepsPHPOutAndScheduleRunSurvives(t *testing.T) {
	t.Parallel()
	s, tick := newSite(t), thisMinute()
	ran, err := s.app(t, nil).Call("report").WithoutOverlapping().Run(t.Context(), tick, func(context.Context) error {
		s.wantPHPRun(t, false, tick, "call", "withoutOverlapping")
		return nil
	})
	if !ran || err != nil {
		t.Fatal(ran, err)
	}
	s.wantPHPRun(t, true, tick, "call", "withoutOverlapping")
}

func TestWithoutOverlappingKeepsGoOut(t *testing.T) {
	t.Parallel()
	s, tick := newSite(t), thisMinute()
	event := s.app(t, nil).Call("report").OnOneServer().WithoutOverlapping()

	php := s.command(t, scheduleRun(tick, "call", "onOneServer", "withoutOverlapping")...)
	php.Stderr = os.Stderr
	stdin, stdout := must(php.StdinPipe()), bufio.NewReader(must(php.StdoutPipe()))
	if err := php.Start(); err != nil {
		t.Fatal(err)
	}
	if line, err := stdout.ReadString('\n'); line != "ran\n" {
		t.Fatalf("PHP printed %q: %v", line, err)
	}
	wantRun(t, false, event, tick.Add(time.Minute))

	closeErr := stdin.Close()
	_, readErr := io.Copy(io.Discard, stdout)
	if err := errors.Join(closeErr, readErr, php.Wait()); err != nil {
		t.Fatal(err)
	}
	wantRun(t, true, event, tick.Add(2*time.Minute))
}

func TestVerifyNamesEachTrap(t *testing.T) {
	t.Parallel()
	s, tick := newSite(t), thisMinute()
	s.wantPHPRun(t, true, tick, "call", "onOneServer")
	wantRun(t, true, s.app(t, nil).Call("ours").OnOneServer(), tick)

	for want, event := range map[string]laravel.Event{
		"check the databases": s.app(t, func(c *laravel.Config) { c.Cache, c.Locks = s.client(t, 2), s.client(t, 3) }).Call("report"),
		`"` + prefix + `"`:    s.app(t, func(c *laravel.Config) { c.Prefix = "laravel_cache:" }).Call("report"),
		"check Zone":          s.app(t, func(c *laravel.Config) { c.Zone = time.UTC }).Call("report"),
		"PHP path":            s.app(t, nil).Command("* * * * *", "report", "/opt/php"),
		"a Go server":         s.app(t, nil).Call("ours"),
	} {
		if err := event.Verify(t.Context(), tick); !errors.Is(err, laravel.ErrUnverified) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want ErrUnverified with %s", err, want)
		}
	}

	// Half an hour off, an earlier tick's name is that of this one.
	shifted := s.app(t, func(c *laravel.Config) { c.Zone = time.FixedZone("", 6*60*60) }).Call("report")
	if err := shifted.Verify(t.Context(), tick.Add(-30*time.Minute)); !errors.Is(err, laravel.ErrUnverified) {
		t.Errorf("another tick's key: got %v", err)
	}
	if err := shifted.Verify(t.Context(), tick.Add(-time.Hour)); !errors.Is(err, lock.ErrInvalid) {
		t.Errorf("an expired tick: got %v", err)
	}
}
