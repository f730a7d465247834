package child

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
)

// A Command is a program that has been found, and its arguments.
type Command struct {
	path  string
	args  []string
	guard *guard
}

// A StartError says why a command can't run.
type StartError struct {
	Code int // as in a shell: 127 if it was not found, else 126
	name string
	err  error
}

func (e *StartError) Error() string { return fmt.Sprintf("can't run %q: %v", e.name, e.err) }

func startError(name string, err error) *StartError {
	e := &StartError{Code: 126, name: name, err: err}
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		e.Code = 127
	}
	return e
}

// Prepare does all that can be done before there is a lock, so that a command that
// can't run takes none. The caller must Close the Command.
func Prepare(args []string) (*Command, error) {
	path, err := find(args[0])
	if err == nil {
		err = checkScript(path)
	}
	if err != nil {
		return nil, startError(args[0], err)
	}
	g, err := startGuard()
	if err != nil {
		return nil, &StartError{Code: 126, name: args[0], err: fmt.Errorf("start its guard: %w", err)}
	}
	return &Command{path: path, args: args, guard: g}, nil
}

// Close frees what Prepare took.
func (c *Command) Close() { c.guard.close() }

// find searches as a shell does.
func find(name string) (string, error) {
	path, err := exec.LookPath(name)
	if err == nil || errors.Is(err, exec.ErrDot) {
		return path, nil
	}
	if errors.Is(err, exec.ErrNotFound) {
		for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
			if info, err := os.Stat(filepath.Join(dir, name)); err == nil && !info.IsDir() {
				return "", fs.ErrPermission
			}
		}
	}
	return "", errors.Unwrap(err)
}
