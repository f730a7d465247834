//go:build unix

package child

import (
	"errors"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"
)

// Notify returns the signals that are meant for the command. Those that the caller
// ignores, as nohup does, stay ignored.
func Notify() <-chan os.Signal {
	signals := make(chan os.Signal, 16)
	for _, sig := range []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM} {
		if !signal.Ignored(sig) {
			signal.Notify(signals, sig)
		}
	}
	// A message to a closed stderr must not end us before the release.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return signals
}

// lingerTime is how long the rest of an interrupted command has to end by itself.
const lingerTime = time.Second

// A group is the command's process group. Its leader is the command itself, so
// that one that makes a group of its own, as timeout does, stays in it.
type group struct {
	id     int
	guard  *guard
	events chan os.Signal
	tty    terminal

	deadline    time.Time
	code        int
	ended       time.Time // when the leader did
	interrupted bool
	terminated  bool
	suspended   bool
}

func (c *Command) start(env []string, deadline time.Time) (*group, error) {
	g := &group{guard: c.guard, events: make(chan os.Signal, 16), tty: openTerminal()}
	signal.Notify(g.events, syscall.SIGCHLD, syscall.SIGCONT, syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU, syscall.SIGWINCH)
	attr := &syscall.SysProcAttr{Setpgid: true, Foreground: g.tty.wanted, Ctty: g.tty.fd}
	tie(attr)
	runtime.LockOSThread() // the tie is to the thread

	env = append(env, mark(g.guard.process.Pid))
	g.extend(deadline)
	var err error
	g.id, err = syscall.ForkExec(c.path, c.args, &syscall.ProcAttr{Env: env, Files: []uintptr{0, 1, 2}, Sys: attr})
	if err != nil {
		if attr.Foreground {
			g.id = g.tty.owner() // it took the terminal before it failed
		}
		g.close()
		return nil, err
	}
	g.extend(deadline)
	return g, nil
}

func (g *group) close() {
	g.guard.dismiss()
	if g.tty.ownedBy(g.id) {
		g.passTerminal(ownGroup())
	}
	signal.Stop(g.events)
	signal.Ignore(syscall.SIGTTOU) // else a message from the background would raise it for ever
	g.tty.close()
	runtime.UnlockOSThread()
}

func (g *group) signal(sig syscall.Signal) { _ = syscall.Kill(-g.id, sig) }

func (g *group) extend(deadline time.Time) {
	g.deadline = deadline
	g.guard.watch(g.id, deadline)
}

func (g *group) kill() { g.signal(syscall.SIGKILL) }

func (g *group) terminate() { g.handle(syscall.SIGTERM) }

func (g *group) handle(sig os.Signal) {
	switch sig {
	case nil, syscall.SIGCHLD:
	case syscall.SIGTSTP:
		g.suspend()
	case syscall.SIGCONT:
		g.resume()
	case syscall.SIGTTIN, syscall.SIGTTOU:
		g.neighbourWantsTerminal()
	case syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM:
		g.interrupted = g.interrupted || sig != syscall.SIGHUP // which may only mean reload
		g.terminated = g.terminated || sig == syscall.SIGTERM
		g.signal(sig.(syscall.Signal))
		g.signal(syscall.SIGCONT) // a stopped process would not act on it
	default:
		g.signal(sig.(syscall.Signal))
	}
}

// gone reaps our children, and reports whether the group is empty.
func (g *group) gone() (code int, gone bool) {
	for {
		var status syscall.WaitStatus
		pid, _ := syscall.Wait4(-1, &status, syscall.WNOHANG|syscall.WUNTRACED, nil)
		if pid <= 0 {
			break
		}
		switch {
		case status.Stopped():
			if id, _ := syscall.Getpgid(pid); id == g.id {
				g.stopped(status.StopSignal())
			}
		case pid == g.guard.process.Pid:
			g.replaceGuard()
		case pid != g.id:
		case status.Signaled():
			g.code, g.ended, g.interrupted = 128+int(status.Signal()), time.Now(), true
		default:
			g.code, g.ended = status.ExitStatus(), time.Now()
		}
	}
	if g.ended.IsZero() {
		return 0, false
	}
	// A shell's background children ignore INT, and would keep the lock after Ctrl-C.
	if g.interrupted && !g.terminated && time.Since(g.ended) > lingerTime {
		g.terminate()
	}
	return g.code, errors.Is(syscall.Kill(-g.id, 0), syscall.ESRCH)
}

// replaceGuard is for a guard that somebody killed.
func (g *group) replaceGuard() {
	_ = g.guard.process.Release()
	next, err := startGuard()
	if err != nil {
		g.kill()
		return
	}
	_ = g.guard.orders.Close()
	*g.guard = *next
	g.extend(g.deadline)
}
