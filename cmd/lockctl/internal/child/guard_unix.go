//go:build unix

package child

import (
	"encoding/binary"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A guard is a second process of this program. It kills the command's group when
// this one can't, having been killed or stopped: that is, when the pipe between
// them closes, or a deadline passes.
type guard struct {
	process *os.Process
	orders  *os.File
}

const guardName = "lock-guard"

type order struct {
	Group    int64         // 0 while the command is being started
	Deadline time.Duration // on the clock
}

// clock is a monotonic time that processes share.
func clock() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now)
	return time.Duration(now.Nano())
}

// startGuard doesn't wait for the guard to be ready: its orders keep in the pipe.
func startGuard() (*guard, error) {
	path, err := executable()
	if err != nil {
		return nil, err
	}
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	// In a session of its own, it gets no signal that is meant for our job.
	cmd := &exec.Cmd{Path: path, Args: []string{guardName}, Stdin: r, SysProcAttr: &syscall.SysProcAttr{Setsid: true}}
	if err := cmd.Start(); err != nil {
		_ = w.Close()
		return nil, err
	}
	return &guard{process: cmd.Process, orders: w}, nil
}

func (g *guard) watch(group int, deadline time.Time) {
	_ = binary.Write(g.orders, binary.NativeEndian, order{int64(group), clock() + time.Until(deadline)})
}

// dismiss must follow the end of the group at once, since its id can be used again.
func (g *guard) dismiss() { _ = g.process.Kill() }

func (g *guard) close() {
	g.dismiss()
	_, _ = g.process.Wait()
	_ = g.orders.Close()
}

// Guard returns at once, unless this process was started as a guard. Then it does
// that work and exits. The program's main function must call it first.
func Guard() {
	if len(os.Args) != 1 || os.Args[0] != guardName {
		return
	}
	_ = syscall.SetNonblock(0, true) // for read deadlines
	orders := os.NewFile(0, "orders")
	var last order
	for binary.Read(orders, binary.NativeEndian, &last) == nil {
		// A guard that starts late must still get to read the newer orders.
		_ = orders.SetReadDeadline(time.Now().Add(max(last.Deadline-clock(), 10*time.Millisecond)))
	}
	if last.Group > 1 {
		_ = syscall.Kill(-int(last.Group), syscall.SIGKILL)
	} else if last.Deadline != 0 {
		killMarked()
	}
	os.Exit(0)
}

// mark goes in the command's environment. The command runs for a moment before its
// guard can be told its group, and we may be killed or stopped just then.
func mark(guardPID int) string { return "LOCK_GUARD=" + strconv.Itoa(guardPID) }

// killMarked finds nothing where there is no /proc.
func killMarked() {
	paths, _ := filepath.Glob("/proc/[0-9]*/environ")
	for _, path := range paths {
		env, _ := os.ReadFile(path)
		pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
		if slices.Contains(strings.Split(string(env), "\x00"), mark(os.Getpid())) {
			if group, _ := syscall.Getpgid(pid); group > 1 {
				_ = syscall.Kill(-group, syscall.SIGKILL)
			}
		}
	}
}
