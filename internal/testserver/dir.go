package testserver

import (
	_ "embed"
	"io"
	"os"
	"os/exec"
	"sync"
	"testing"
)

//go:embed sweep.sh
var sweepScript string

// sweeperInput is never written or closed. The kernel closes it when this process
// ends, however it ends, and that sets the sweeper off.
var sweeperInput io.WriteCloser //nolint:unused // held so that the garbage collector does not close it

// rootDir holds the directories of all this process's servers.
var rootDir = sync.OnceValues(func() (string, error) {
	dir, err := os.MkdirTemp(os.Getenv("LOCK_TEST_DIR"), "lock-test-")
	if err != nil {
		return "", err
	}
	// A server that runs as another user must get through to its own directory.
	if err := os.Chmod(dir, 0o711); err != nil {
		return "", err
	}
	sweeper := exec.Command("sh", "-c", sweepScript, "sweep.sh", dir)
	sweeper.SysProcAttr = sweeperAttr()
	if sweeperInput, err = sweeper.StdinPipe(); err != nil {
		return "", err
	}
	return dir, sweeper.Start()
})

func newDir(t testing.TB, p program) string {
	t.Helper()
	root, err := rootDir()
	must(t, err)
	dir, err := os.MkdirTemp(root, p.name+"-")
	must(t, err)
	must(t, p.own(dir))
	return dir
}
