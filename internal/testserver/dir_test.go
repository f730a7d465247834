package testserver_test

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"testing"

	"github.com/lock/lock/internal/testserver"
)

func TestNothingOutlivesAKilledTestBinary(t *testing.T) {
	if os.Getenv("TESTSERVER_CHILD") != "" {
		s := testserver.Postgres(t, testserver.TLS())
		s.Pause(t)
		fmt.Println(s.Addr, s.CAFile)
		_, err := io.Copy(io.Discard, os.Stdin) // until killed
		check(t, err)
		return
	}
	t.Parallel()
	testserver.SharedPostgres(t) // skips if the child would

	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), "TESTSERVER_CHILD=1")
	_, err := child.StdinPipe()
	check(t, err)
	out, err := child.StdoutPipe()
	check(t, err)
	check(t, child.Start())
	var addr, file string
	_, err = fmt.Fscanln(out, &addr, &file)
	check(t, err)
	if !listening(addr) {
		t.Fatalf("the child's server is not at %q", addr)
	}

	check(t, child.Process.Kill())
	_ = child.Wait() // reports the kill
	eventually(t, "the server's files are gone", func() bool {
		_, err := os.Stat(file)
		return errors.Is(err, fs.ErrNotExist)
	})
	wantClosed(t, addr)
}
