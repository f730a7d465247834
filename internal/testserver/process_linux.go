package testserver

import (
	"os"
	"syscall"
)

// serverAttr makes a server die with the test binary, and only with it: a
// signal to the test's process group doesn't reach it.
func serverAttr(p program) *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	if uid, gid := p.user(); uid != os.Getuid() {
		attr.Credential = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	}
	return attr
}

func clientAttr() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}

// sweeperAttr shields the sweeper from whatever kills the test's process group.
func sweeperAttr() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }
