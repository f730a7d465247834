package testserver

import (
	"fmt"
	"os"
	"sync"
	"testing"

	"go.uber.org/goleak"
)

// Main runs the tests, stops the shared servers, checks for leaked goroutines
// and exits. Servers start on first use, so it costs nothing in a child process
// that is given their addresses.
func Main(m *testing.M) {
	code := m.Run()
	for _, sh := range []*shared{&sharedRedis, &sharedEtcd, &sharedPostgres} {
		if sh.server == nil {
			continue
		}
		if err := sh.server.close(); err != nil {
			fmt.Fprintln(os.Stderr, "testserver:", err)
			code = 1
		}
	}
	// A failed test may have stopped before its own clean-up.
	if code == 0 {
		if err := goleak.Find(); err != nil {
			fmt.Fprintln(os.Stderr, "testserver:", err)
			code = 1
		}
	}
	os.Exit(code)
}

var sharedRedis, sharedEtcd, sharedPostgres shared

// SharedRedis returns the test binary's one Redis. Tests keep apart on it by
// their key names, and can't kill or pause it.
func SharedRedis(t testing.TB) *Server { t.Helper(); return sharedRedis.get(t, Redis) }

// SharedEtcd is [SharedRedis] for etcd.
func SharedEtcd(t testing.TB) *Server { t.Helper(); return sharedEtcd.get(t, Etcd) }

// SharedPostgres is [SharedRedis] for PostgreSQL.
func SharedPostgres(t testing.TB) *Server { t.Helper(); return sharedPostgres.get(t, Postgres) }

// Not a sync.Once: every caller must see a skip or a failure, not just the first.
type shared struct {
	mu     sync.Mutex
	server *Server
}

func (sh *shared) get(t testing.TB, start func(testing.TB, ...Option) *Server) *Server {
	t.Helper()
	sh.mu.Lock()
	defer sh.mu.Unlock()
	if sh.server == nil {
		sh.server = start(t)
		sh.server.shared = true
	}
	return sh.server
}
