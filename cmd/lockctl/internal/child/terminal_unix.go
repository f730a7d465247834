//go:build unix

package child

import (
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// A terminal serves one process group at a time, and a shell knows only of ours.
// So we lend it to the command, and stop and continue together with it.
type terminal struct {
	fd     int  // -1 without a controlling terminal
	wanted bool // the command gets it whenever our job is in the foreground
}

func openTerminal() terminal {
	fd, err := syscall.Open("/dev/tty", syscall.O_RDONLY|syscall.O_CLOEXEC|syscall.O_NONBLOCK, 0)
	if err != nil {
		return terminal{fd: -1}
	}
	// In a pipeline a neighbour such as less may need it, so the command has to ask.
	t := terminal{fd: fd}
	t.wanted = term.IsTerminal(0) && term.IsTerminal(1) && t.ownedBy(ownGroup())
	return t
}

func (t terminal) close() {
	if t.fd >= 0 {
		_ = syscall.Close(t.fd)
	}
}

// owner returns the foreground group, or 0.
func (t terminal) owner() int {
	id, _ := unix.IoctlGetInt(t.fd, unix.TIOCGPGRP)
	return id
}

func (t terminal) ownedBy(group int) bool { return group != 0 && t.owner() == group }

func ownGroup() int { return syscall.Getpgrp() }

func (g *group) passTerminal(to int) {
	signal.Ignore(syscall.SIGTTOU) // which the call raises in the background
	_ = unix.IoctlSetPointerInt(g.tty.fd, unix.TIOCSPGRP, to)
	signal.Notify(g.events, syscall.SIGTTOU)
}

// canSuspend reports whether there may be a shell to continue us. There is none
// under cron or ssh -t, where our group leads the session.
func canSuspend() bool {
	session, _ := unix.Getsid(0)
	return session != ownGroup()
}

// stopped acts on a stop of one of the command's processes.
func (g *group) stopped(by syscall.Signal) {
	switch {
	case g.suspended:
	case by == syscall.SIGTTIN || by == syscall.SIGTTOU:
		if g.tty.ownedBy(ownGroup()) || g.tty.ownedBy(g.id) {
			g.passTerminal(g.id)
			g.signal(syscall.SIGCONT)
		} else {
			g.suspendJob()
		}
	case !g.tty.ownedBy(g.id): // somebody paused it, and it keeps the lock
	case canSuspend():
		g.suspendJob()
	case by == syscall.SIGTSTP:
		g.signal(syscall.SIGCONT)
	}
}

// neighbourWantsTerminal serves another process of our own job, which has been
// stopped for using the terminal.
func (g *group) neighbourWantsTerminal() {
	if !g.tty.ownedBy(g.id) && !g.tty.ownedBy(ownGroup()) {
		g.suspend()
		return
	}
	g.passTerminal(ownGroup())
	_ = syscall.Kill(0, syscall.SIGCONT)
}

// suspendJob stops our whole group, as the terminal would have. It comes back to
// us as a call of suspend.
func (g *group) suspendJob() {
	if canSuspend() {
		g.suspended = true
		_ = syscall.Kill(0, syscall.SIGTSTP)
	}
}

// suspend stops the command and then this process. Renewals stop too, so the guard
// kills the command unless we are continued in time.
func (g *group) suspend() {
	if !canSuspend() {
		return
	}
	g.suspended = true
	g.signal(syscall.SIGSTOP)
	_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
}

func (g *group) resume() {
	if g.tty.wanted && g.tty.ownedBy(ownGroup()) && g.suspended {
		g.passTerminal(g.id)
	}
	g.suspended = false
	g.signal(syscall.SIGCONT)
}
