package testserver

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const (
	loopback = "127.0.0.1"

	// Generous, for a loaded machine: a server that exits is noticed at once.
	startTimeout = 90 * time.Second
	probeTimeout = 2 * time.Second
	pollInterval = 20 * time.Millisecond

	logTail = 4000 // bytes of a server's log that a failed test shows
)

// A Server is one running node.
type Server struct {
	// Addr is 127.0.0.1:port. It is the same after a restart.
	Addr string
	// URL is a redis://, rediss://, etcd:// or postgres:// URL with the user and
	// password. Under [TLS], only PostgreSQL's can name the CA file, and does.
	URL string
	// CAFile is the PEM file of the authority to trust. It is empty without [TLS].
	CAFile string
	// TLSConfig trusts that authority. It is nil without [TLS].
	TLSConfig *tls.Config

	runner  runner
	command command
	opts    options
	port    string
	busPort string // of a Redis Cluster node
	shared  bool

	beforeStart func() error                // optional
	ready       func(context.Context) error // nil error once clients are served

	active atomic.Bool // launched, and neither killed nor paused

	mu       sync.Mutex
	instance instance // nil while killed
}

// Addrs returns the address of each server.
func Addrs(servers []*Server) []string {
	addrs := make([]string, len(servers))
	for i, s := range servers {
		addrs[i] = s.Addr
	}
	return addrs
}

// newServer gives a server its port, directory and certificate. The caller sets
// its arguments and its readiness check, and starts it.
func newServer(t testing.TB, p program, opts []Option) *Server {
	t.Helper()
	s := &Server{runner: runnerFor(t, p), port: reservePort(t)}
	s.Addr = net.JoinHostPort(loopback, s.port)
	s.command = command{program: p, dir: newDir(t, p)}
	for _, opt := range opts {
		opt(&s.opts)
	}
	t.Cleanup(func() {
		if s.shared {
			return
		}
		if t.Failed() && s.instance != nil {
			log := s.instance.log()
			t.Logf("the log of %s ends:\n%s", s.name(), log[max(0, len(log)-logTail):])
		}
		if err := s.close(); err != nil {
			t.Errorf("testserver: %v", err)
		}
	})
	if s.opts.tls {
		s.writeCertificate(t)
	}
	return s
}

// Start starts a killed server on the same port and data, and waits until it
// answers. Redis keeps no data, so it comes back empty.
func (s *Server) Start(t testing.TB) {
	t.Helper()
	startAll(t, s)
}

// Kill ends the server and its child processes as kill -9 does.
func (s *Server) Kill(t testing.TB) {
	t.Helper()
	s.control(t, "kill", func() error {
		s.active.Store(false)
		err := s.instance.kill()
		s.instance = nil
		return err
	})
}

// Pause freezes the server. Its connections stay open and get no answer.
func (s *Server) Pause(t testing.TB) {
	t.Helper()
	s.control(t, "pause", func() error {
		s.active.Store(false)
		return s.instance.pause()
	})
}

// Resume lets a paused server run again.
func (s *Server) Resume(t testing.TB) {
	t.Helper()
	s.control(t, "resume", func() error {
		s.active.Store(true)
		return s.instance.resume()
	})
}

func (s *Server) control(t testing.TB, verb string, do func() error) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	var err error
	switch {
	case s.shared:
		err = errors.New("it is shared with other tests; start a private one")
	case s.instance == nil:
		err = errors.New("it is not running")
	default:
		err = do()
	}
	if err != nil {
		t.Fatalf("testserver: %s %s: %v", verb, s.name(), err)
	}
}

// startAll launches every server before it waits for any: a member of a cluster
// isn't ready without the others.
func startAll(t testing.TB, servers ...*Server) {
	t.Helper()
	for _, s := range servers {
		if err := s.launch(); err != nil {
			t.Fatalf("testserver: start %s: %v", s.name(), err)
		}
	}
	for _, s := range servers {
		s.await(t, "serve", s.ready)
	}
}

func (s *Server) launch() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.instance != nil {
		return errors.New("it is already running")
	}
	if s.beforeStart != nil {
		if err := s.beforeStart(); err != nil {
			return err
		}
	}
	s.instance, err = s.runner.start(s.command)
	s.active.Store(err == nil)
	return err
}

// await polls until check passes. If the server exits or time runs out first,
// the test fails with the server's log.
func (s *Server) await(t testing.TB, goal string, check func(context.Context) error) {
	t.Helper()
	s.mu.Lock()
	instance := s.instance
	s.mu.Unlock()
	deadline := time.Now().Add(startTimeout)
	for {
		ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
		err := check(ctx)
		cancel()
		if err == nil {
			return
		}
		if instance.exited() || time.Now().After(deadline) {
			t.Fatalf("testserver: %s did not %s: %v\n%s", s.name(), goal, err, instance.log())
		}
		time.Sleep(pollInterval)
	}
}

func (s *Server) close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.instance != nil {
		if err := s.instance.stop(); err != nil {
			return fmt.Errorf("stop %s: %w", s.name(), err)
		}
		s.instance = nil
	}
	return os.RemoveAll(s.command.dir)
}

func (s *Server) name() string { return s.command.program.name + " at " + s.Addr }

func (s *Server) path(name string) string { return filepath.Join(s.command.dir, name) }

// writeFile puts a file in the server's directory and returns its path.
func (s *Server) writeFile(t testing.TB, name, content string) string {
	t.Helper()
	path := s.path(name)
	must(t, os.WriteFile(path, []byte(content), 0o600))
	must(t, s.command.program.own(path))
	return path
}

// url names the user only if there is a password to go with it.
func (s *Server) url(scheme, user string) *url.URL {
	u := &url.URL{Scheme: scheme, Host: s.Addr}
	if s.opts.password != "" {
		u.User = url.UserPassword(user, s.opts.password)
	}
	return u
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("testserver: %v", err)
	}
}
