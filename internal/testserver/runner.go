package testserver

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"
)

// A runner runs programs, in containers or as local processes.
type runner interface {
	// start runs a server.
	start(command) (instance, error)
	// client prepares a short-lived program that reads files in the command's directory.
	client(testing.TB, command) *exec.Cmd
}

// An instance is one run of a server.
type instance interface {
	pause() error
	resume() error
	kill() error // as in a crash
	stop() error // leaving nothing behind
	exited() bool
	log() string
}

// A program is something a runner can run.
type program struct {
	name     string
	packages string // Debian's
	official string // its official image, if Docker has one

	refusesRoot bool
	// quit ends it at once but lets it free what would outlive kill -9.
	quit syscall.Signal
}

// A command is a program with its arguments and its working directory.
type command struct {
	program program
	dir     string
	args    []string
	// setup is a shell command that runs first, on every start.
	setup string
}

// argv is the command line, given the path of the program.
func (c command) argv(path string) []string {
	argv := append([]string{path}, c.args...)
	if c.setup == "" {
		return argv
	}
	return append([]string{"sh", "-c", c.setup + ` && exec "$@"`, "sh"}, argv...)
}

const nobody = 65534

// user is who the program runs as: the caller where possible, so that the
// caller can delete its files.
func (p program) user() (uid, gid int) {
	if p.refusesRoot && os.Getuid() == 0 {
		return nobody, nobody
	}
	return os.Getuid(), os.Getgid()
}

func (p program) own(path string) error {
	uid, gid := p.user()
	return os.Chown(path, uid, gid)
}

// runnerFor applies LOCK_TEST_SERVERS as the package comment describes.
func runnerFor(t testing.TB, p program) runner {
	t.Helper()
	debian := cmp.Or(os.Getenv("LOCK_TEST_IMAGE"), "lock-test:bookworm")
	switch mode := os.Getenv("LOCK_TEST_SERVERS"); mode {
	case "official", "debian":
		if mode == "official" && p.official != "" {
			return containers{p.official}
		}
		// Left to itself, Docker would look for our image's name in a registry.
		if !haveImage(debian) {
			t.Fatalf(`testserver: Docker is unreachable or lacks the image %s, which "make servers" builds`, debian)
		}
		return containers{debian}
	case "local", "":
		if mode == "" && p.official != "" && haveImage(p.official) {
			return containers{p.official}
		}
		r, err := findLocal(p)
		if err != nil {
			unavailable(t, err)
		}
		return r
	default:
		t.Fatalf("testserver: LOCK_TEST_SERVERS is %q; want official, debian or local", mode)
		return nil
	}
}

func notInstalled(name, packages string) error {
	return fmt.Errorf(`%s is not installed: run "make test", which gets its own servers, or install it (on Debian: %s)`, name, packages)
}

// unavailable skips the test, or fails it if servers were asked for.
func unavailable(t testing.TB, err error) {
	t.Helper()
	if os.Getenv("LOCK_TEST_SERVERS") == "" {
		t.Skipf("testserver: %v", err)
	}
	t.Fatalf("testserver: %v", err)
}
