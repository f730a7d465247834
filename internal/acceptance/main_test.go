//go:build unix

package acceptance

import (
	"bufio"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lock/lock"
	"github.com/lock/lock/internal/testproxy"
	"github.com/lock/lock/internal/testserver"
	"github.com/lock/lock/lockurl"
)

const (
	holdTTL = 2 * time.Second
	leeway  = 750 * time.Millisecond // on upper bounds, for a busy machine
)

func TestMain(m *testing.M) {
	if len(os.Args) == 6 && os.Args[1] == "child" {
		if err := playRole(os.Args[2], os.Args[3], os.Args[4], os.Args[5]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	testserver.Main(m)
}

// A store is a backend under test, with a lock name for the test's own use.
type store struct {
	*testing.T
	Addr, URL string
	ctx       context.Context
	name      string

	deadSlack, frozenSlack time.Duration // for a lease of holdTTL
}

// onEveryStore runs test on each backend at once.
func onEveryStore(t *testing.T, test func(s store)) {
	for name, backend := range map[string]struct {
		server       func(testing.TB) *testserver.Server
		dead, frozen time.Duration
	}{
		"redis":    {testserver.SharedRedis, 0, 0},
		"etcd":     {testserver.SharedEtcd, 3 * time.Second, 3 * time.Second},
		"postgres": {testserver.SharedPostgres, 0, 2 * holdTTL},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := backend.server(t)
			ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
			defer cancel()
			test(store{t, server.Addr, server.URL, ctx, rand.Text(), backend.dead, backend.frozen})
		})
	}
}

func (s store) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s store) behind(proxy *testproxy.Proxy) store {
	s.URL = strings.Replace(s.URL, s.Addr, proxy.Addr, 1)
	return s
}

func (s store) open() *lock.Locker {
	s.Helper()
	l, err := lockurl.Open(s.ctx, s.URL)
	s.must(err)
	s.Cleanup(func() { _ = l.Close() })
	return l
}

// take locks the test's name from a new Locker.
func (s store) take(ttl time.Duration) *lock.Handle {
	s.Helper()
	h := s.open().Mutex(s.name, ttl)
	s.must(h.Lock(s.ctx))
	return h
}

func (s store) within(what string, start time.Time, limit time.Duration) {
	s.Helper()
	if took := time.Since(start); took > limit+leeway {
		s.Errorf("%s took %v, want %v at most", what, took, limit)
	}
}

type process struct {
	store
	cmd    *exec.Cmd
	output *bufio.Scanner
}

func (s store) spawn(role, arg string) process {
	s.Helper()
	cmd := exec.CommandContext(s.ctx, os.Args[0], "child", role, s.URL, s.name, arg)
	cmd.Stderr = s.Output()
	cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	stdout, err := cmd.StdoutPipe()
	s.must(err)
	s.must(cmd.Start())
	s.Cleanup(func() { _ = cmd.Wait() }) // the context has ended by then, which kills it
	return process{s, cmd, bufio.NewScanner(stdout)}
}

func (p process) line() string {
	p.output.Scan()
	return p.output.Text()
}

func (p process) expect(want string) {
	p.Helper()
	if got := p.line(); got != want {
		p.Fatalf("the child said %q, want %q", got, want)
	}
}

func (p process) signal(sig syscall.Signal) { p.must(p.cmd.Process.Signal(sig)) }

// finish waits for the child to succeed, and returns the rest of its lines.
func (p process) finish() (lines []string) {
	p.Helper()
	for p.output.Scan() {
		lines = append(lines, p.output.Text())
	}
	p.must(p.cmd.Wait())
	return lines
}
