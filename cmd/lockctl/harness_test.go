//go:build unix

package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/lock/lock/internal/testproxy"
	"github.com/lock/lock/internal/testserver"
)

func TestMain(m *testing.M) { testserver.Main(m) }

// binary builds lockctl where make test's other tools go. The build cache makes
// that quick when nothing has changed.
var binary = sync.OnceValues(func() (string, error) {
	path, _ := filepath.Abs("../../bin/lockctl")
	if out, err := exec.Command("go", "build", "-o", path, ".").CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, out)
	}
	return path, nil
})

// A shell is where a test runs lockctl: a directory, a LOCK_URL and a lock name.
type shell struct {
	*testing.T
	dir, addr, url, name string
}

func newShell(t *testing.T, server *testserver.Server) shell {
	if server == nil {
		server = new(testserver.Server)
	}
	return shell{t, t.TempDir(), server.Addr, server.URL, "n" + rand.Text()}
}

func onEveryStore(t *testing.T, test func(s shell)) {
	t.Parallel()
	for name, server := range map[string]func(testing.TB) *testserver.Server{
		"redis": testserver.SharedRedis, "etcd": testserver.SharedEtcd, "postgres": testserver.SharedPostgres,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newShell(t, server(t)))
		})
	}
}

func (s shell) behindProxy() (shell, *testproxy.Proxy) {
	proxy := testproxy.New(s.T, s.addr)
	s.url = strings.Replace(s.url, s.addr, proxy.Addr, 1)
	return s, proxy
}

func (s shell) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s shell) command(args ...string) *exec.Cmd {
	path, err := binary()
	s.must(err)
	ctx, cancel := context.WithTimeout(s.Context(), time.Minute)
	s.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = s.dir, append(os.Environ(), "LOCK_URL="+s.url, "LOCK_FENCE=stale", "CRON_TZ="), time.Second
	return cmd
}

type process struct {
	shell
	*exec.Cmd
	stdout, stderr bytes.Buffer
}

func (s shell) start(args ...string) *process {
	p := &process{shell: s, Cmd: s.command(args...)}
	p.Stdin, p.Stdout, p.Stderr = strings.NewReader("typed\n"), &p.stdout, &p.stderr
	p.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // as under cron, with no terminal
	s.must(p.Start())
	s.Cleanup(func() { _ = p.Wait() })
	return p
}

func (p *process) code() int {
	_ = p.Wait()
	return p.ProcessState.ExitCode()
}

// exits checks the exit code, and that stderr has the text, or nothing if that is
// empty. It returns stdout.
func (p *process) exits(code int, text string) string {
	p.Helper()
	if got := p.code(); got != code || !strings.Contains(p.stderr.String(), text) || text == "" && p.stderr.Len() > 0 {
		p.Fatalf("lockctl %q exited with %d and %q; want %d and %q", p.Args[1:], got, &p.stderr, code, text)
	}
	return p.stdout.String()
}

func (s shell) ok(args ...string) string {
	s.Helper()
	return s.start(args...).exits(0, "")
}

func (s shell) contains(got string, wants ...string) {
	s.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			s.Errorf("%q is missing from:\n%s", want, got)
		}
	}
}

func (s shell) eventually(what string, holds func() bool) {
	s.Helper()
	for deadline := time.Now().Add(20 * time.Second); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("still waiting until %s", what)
		}
	}
}

func (s shell) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(s.dir, name))
	return string(text)
}

func (s shell) write(name, text string) {
	s.must(os.WriteFile(filepath.Join(s.dir, name), []byte(text), 0o600))
}

// sleeper is a script that starts a child, which writes its pid and sleeps.
const sleeper = `sh -c 'echo $$ >pid; exec sleep 60' & wait`

// startSleeper runs lockctl on a script that has sleeper in it, and returns once
// the sleeper runs, with a way to tell whether it still does.
func (s shell) startSleeper(script string, args ...string) (p *process, alive func() bool) {
	s.Helper()
	s.write("pid", "")
	p = s.start(append(args, "--", "sh", "-c", script)...)
	return p, s.awaitSleeper()
}

func (s shell) awaitSleeper() (alive func() bool) {
	s.Helper()
	s.eventually("the sleeper runs", func() bool { return strings.HasSuffix(s.read("pid"), "\n") })
	pid, err := strconv.Atoi(strings.TrimSpace(s.read("pid")))
	s.must(err)
	return func() bool {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		return syscall.Kill(pid, 0) == nil && !bytes.Contains(stat, []byte(") Z "))
	}
}
