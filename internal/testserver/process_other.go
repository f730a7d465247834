//go:build !linux

package testserver

import "syscall"

// With no parent-death signal, processes stay in the test's process group, where
// Ctrl-C reaches them.

func serverAttr(program) *syscall.SysProcAttr { return nil }

func clientAttr() *syscall.SysProcAttr { return nil }

func sweeperAttr() *syscall.SysProcAttr { return nil }
