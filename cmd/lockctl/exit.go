package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/lock/lock"
	"github.com/lock/lock/cmd/lockctl/internal/child"
)

// The codes of sysexits.h.
const (
	exitUsage       = 64
	exitUnavailable = 69
	exitBusy        = 75
	exitLost        = 76
)

// An exit ends the program with a code, and with a message unless err is nil.
type exit struct {
	code int
	err  error
}

func (e *exit) Error() string { return fmt.Sprintf("exit status %d", e.code) }

// storeError gives its exit code to an error from the library.
func storeError(err error) error {
	if _, decided := errors.AsType[*exit](err); decided || err == nil || errors.Is(err, lock.ErrInvalid) {
		return err
	}
	if errors.Is(err, io.EOF) {
		err = fmt.Errorf("%w: the server hung up; check the URL's scheme and port, and whether it needs TLS", err)
	}
	return &exit{exitUnavailable, err}
}

// exitCode reports err. One with no code of its own, such as cobra's, is about usage.
func exitCode(err error) int {
	if err == nil {
		return 0
	}
	code := exitUsage
	if e, ok := errors.AsType[*exit](err); ok {
		code, err = e.code, e.err
	} else if e, ok := errors.AsType[*child.StartError](err); ok {
		code = e.Code
	}
	if err != nil {
		say("%v", err)
	}
	return code
}
