//go:build unix

package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
)

// A terminal has an interactive shell on it, with lockctl on its PATH.
type terminal struct {
	shell
	keys io.Writer
}

func (s shell) terminal() terminal {
	lockctl := s.command()
	cmd := exec.CommandContext(s.Context(), "bash", "--norc", "-i")
	cmd.Dir, cmd.Env = s.dir, append(lockctl.Env, "PATH="+filepath.Dir(lockctl.Path)+":"+os.Getenv("PATH"), "HISTFILE=", "TERM=dumb")
	screen, err := os.Create(filepath.Join(s.dir, "screen"))
	s.must(err)
	tty, err := pty.Start(cmd)
	s.must(err)
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		_, _ = io.Copy(screen, tty)
	}()
	s.Cleanup(func() {
		_, _ = cmd.Wait(), tty.Close()
		<-copied
		_ = screen.Close()
		if s.Failed() {
			s.Log(s.read("screen"))
		}
	})
	return terminal{s, tty}
}

func (t terminal) press(keys string) {
	_, err := io.WriteString(t.keys, keys)
	t.must(err)
}

func (t terminal) shows(text string) {
	t.Helper()
	t.eventually("the screen shows "+text, func() bool { return strings.Contains(t.read("screen"), text) })
}

func TestOnATerminalInputWorksInAPipelineAndAfterCtrlZ(t *testing.T) {
	onEveryStore(t, func(s shell) {
		term := s.terminal()
		term.press("lockctl run " + s.name + ` -- sh -c 'echo ask$((1)); read x; echo "got-$x"' | cat; echo "code-$?"` + "\n")
		term.shows("ask1")
		term.press("piped\n")
		term.shows("got-piped")
		term.shows("code-0")

		term.press("lockctl run " + s.name + ` -- sh -c 'echo ask$((2)); read x; echo "got-$x"'` + "\n")
		term.shows("ask2")
		term.press("\x1a")
		term.shows("Stopped")
		term.press("fg\nresumed\n")
		term.shows("got-resumed")
	})
}

func TestOnATerminalAWaitNamesTheHolderAndCtrlCWorks(t *testing.T) {
	onEveryStore(t, func(s shell) {
		holder, _ := s.startSleeper(sleeper, "run", s.name)
		term := s.terminal()
		term.press("lockctl run " + s.name + ` --wait -- true; echo "wait-$?"` + "\n")
		term.shows(fmt.Sprintf("(pid %d)", holder.Process.Pid))
		term.press("\x03")
		term.shows("wait-130")
		s.must(holder.Process.Signal(syscall.SIGTERM))
		holder.exits(143, "")

		s.write("pid", "")
		s.write("script", sleeper)
		term.press("lockctl run " + s.name + ` -- sh script; echo "run-$?"` + "\n")
		alive := s.awaitSleeper()
		term.press("\x03")
		if term.shows("run-130"); alive() {
			s.Error("the sleeper outlived Ctrl-C")
		}
		s.ok("run", s.name, "--", "true")
	})
}
