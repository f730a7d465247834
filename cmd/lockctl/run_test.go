//go:build unix

package main

import (
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lock/lock/internal/testserver"
)

func TestCommandGetsItsArgumentsStreamsAndEnvironment(t *testing.T) {
	onEveryStore(t, func(s shell) {
		const script = `printf '[%s]' "$@" "$LOCK_NAME" "$LOCK_FENCE"; cat; echo oops >&2; exit 7`
		got := s.start("run", s.name, "--", "sh", "-c", script, "sh", "a b", "$HOME;*", "", "--ttl").exits(7, "oops")
		if want := "[a b][$HOME;*][][--ttl][" + s.name + "][]typed\n"; got != want {
			s.Errorf("got %q, want %q", got, want)
		}
		var last uint64
		for range 2 {
			fence, err := strconv.ParseUint(strings.TrimSpace(s.ok("run", s.name, "--fence", "--", "printenv", "LOCK_FENCE")), 10, 64)
			if fence <= last || err != nil {
				s.Errorf("LOCK_FENCE = %d, %v after %d", fence, err, last)
			}
			last = fence
		}
	})
}

func TestExitCodesAreAsInAShell(t *testing.T) {
	onEveryStore(t, func(s shell) {
		s.write("data", "")
		s.start("run", s.name, "--", "sh", "-c", "kill -9 $$").exits(137, "")
		s.start("run", s.name, "--", "no-such-command").exits(127, "no-such-command")
		s.start("run", s.name, "--", "./data").exits(126, "permission denied")
		s.contains(s.ok("status", s.name), "is free")
	})
}

func TestBusyLockIsReportedOrWaitedForWhileItIsRenewed(t *testing.T) {
	onEveryStore(t, func(s shell) {
		holder, _ := s.startSleeper(sleeper, "run", s.name, "--ttl", "3")
		who := fmt.Sprintf("(pid %d)", holder.Process.Pid)
		s.start("run", s.name, "--", "true").exits(75, who)
		s.start("run", s.name, "--conflict-exit-code", "0", "--", "false").exits(0, "")
		s.contains(s.ok("status", s.name), who)
		s.contains(s.ok("status", s.name, "--json"), `"held": true`, fmt.Sprintf(`"pid": %d,`, holder.Process.Pid))

		began := time.Now()
		waiter := s.start("run", s.name, "--wait", "--", "echo", "my turn")
		if s.start("run", s.name, "--wait=6", "--conflict-exit-code=9", "--", "true").exits(9, who); time.Since(began) < 6*time.Second {
			s.Errorf("--wait=6 gave up after %v", time.Since(began))
		}
		s.must(holder.Process.Signal(syscall.SIGTERM))
		holder.exits(143, "")
		s.contains(waiter.exits(0, ""), "my turn")
	})
}

func TestWaitLimitDoesNotLimitTheCommand(t *testing.T) {
	onEveryStore(t, func(s shell) {
		holder, _ := s.startSleeper(sleeper, "run", s.name)
		waiter := s.start("run", s.name, "--wait=4", "--", "sleep", "4")
		time.Sleep(time.Second / 2)
		s.must(holder.Process.Signal(syscall.SIGTERM))
		waiter.exits(0, "")
	})
}

func TestLockIsKeptUntilTheWholeGroupHasGone(t *testing.T) {
	onEveryStore(t, func(s shell) {
		holder, alive := s.startSleeper(strings.TrimSuffix(sleeper, "wait"), "run", s.name)
		s.start("run", s.name, "--", "true").exits(75, "is held")
		s.must(holder.Process.Signal(syscall.SIGTERM))
		if holder.exits(0, ""); alive() {
			s.Error("the sleeper outlived lockctl")
		}
		s.ok("run", s.name, "--", "true")
	})
}

func TestForcedLockStopsTheWholeCommand(t *testing.T) {
	onEveryStore(t, func(s shell) {
		holder, alive := s.startSleeper("trap '' TERM;"+sleeper, "run", s.name, "--ttl", "1h")
		s.start("unlock", s.name).exits(64, "--force")
		s.ok("unlock", "--force", s.name)
		if holder.exits(76, "not held"); alive() {
			s.Error("the sleeper outlived the lock")
		}
	})
}

func TestCutOffCommandGetsTermThenKillBeforeARivalRuns(t *testing.T) {
	onEveryStore(t, func(s shell) {
		cutOff, proxy := s.behindProxy()
		holder, alive := cutOff.startSleeper(`trap 'echo term >told' TERM; (trap '' TERM; `+sleeper+`) & wait; wait`, "run", s.name, "--ttl", "4")
		proxy.Cut()
		rival := s.start("run", s.name, "--wait", "--", "sh", "-c", `! kill -0 $(cat pid) 2>/dev/null`)
		rival.exits(0, "")
		if holder.exits(76, "lockctl: "); alive() || s.read("told") != "term\n" {
			s.Errorf("alive = %v, and the command was told %q", alive(), s.read("told"))
		}
	})
}

func TestKilledOrStoppedLockctlTakesTheCommandAlong(t *testing.T) {
	onEveryStore(t, func(s shell) {
		for _, sig := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP} {
			holder, alive := s.startSleeper(sleeper, "run", s.name+sig.String(), "--ttl", "3")
			s.must(holder.Process.Signal(sig))
			s.eventually("the sleeper has gone", func() bool { return !alive() })
			if sig == syscall.SIGSTOP {
				s.must(holder.Process.Signal(syscall.SIGCONT))
				holder.exits(76, "lockctl: ")
			}
		}
	})
}

func TestSignalThatRacesWithAcquiringLeavesNothingRunning(t *testing.T) {
	onEveryStore(t, func(s shell) {
		for i := range 20 {
			p := s.start("run", s.name, "--wait", "--", "sleep", "60")
			time.Sleep(time.Duration(i*i) * 200 * time.Microsecond)
			s.must(p.Process.Signal(syscall.SIGTERM))
			// A sleeper left running would keep the output open, which is Wait's error.
			if err := p.Wait(); err.Error() != "exit status 143" && err.Error() != "signal: terminated" {
				s.Fatalf("round %d: %v: %s", i, err, &p.stderr)
			}
		}
		s.ok("run", s.name, "--wait=5", "--", "true")
	})
}

func TestFailedReleaseDoesNotHideTheCommandsCode(t *testing.T) {
	t.Parallel()
	s, proxy := newShell(t, testserver.SharedRedis(t)).behindProxy()
	holder, _ := s.startSleeper(`trap 'exit 3' TERM;`+sleeper, "run", s.name, "--ttl", "1h")
	proxy.Cut()
	s.must(holder.Process.Signal(syscall.SIGTERM))
	holder.exits(3, "unlock")
}
