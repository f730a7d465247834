package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/lock/lock"
	"github.com/lock/lock/internal/testserver"
)

// A caller is what an operation works with. If the operation is on a held lock,
// held is it.
type caller struct {
	ctx    context.Context
	locker *lock.Locker
	name   string
	held   *lock.Handle
	round  int
}

func nothing(context.Context) error { return nil }

var mixedTTLs = []time.Duration{2 * time.Second, 10 * time.Second, 30 * time.Second, 5 * time.Minute, time.Hour}

var operations = []struct {
	name    string
	holding bool
	do      func(c *caller) error
}{
	{"TryLock + Unlock", false, func(c *caller) error { return tryAndUnlock(c, c.name, ttl) }},
	{"the same, 1,000-byte names", false, func(c *caller) error { return tryAndUnlock(c, longName+c.name, ttl) }},
	{"the same, 5 TTLs from 2 s to 1 h", false, func(c *caller) error { return tryAndUnlock(c, c.name, mixedTTLs[c.round%len(mixedTTLs)]) }},
	{"Do", false, func(c *caller) error { return c.locker.Mutex(c.name, ttl).Do(c.ctx, nothing) }},
	{"Do with Fence", false, func(c *caller) error {
		return c.locker.Mutex(c.name, ttl).Do(c.ctx, func(ctx context.Context) error { return errOf(lock.Fence(ctx)) })
	}},
	{"Extend", true, func(c *caller) error { return c.held.Extend(c.ctx) }},
	{"TTL", true, func(c *caller) error { return errOf(c.held.TTL(c.ctx)) }},
	{"Inspect", true, func(c *caller) error {
		_, _, err := c.locker.Inspect(c.ctx, c.name)
		return err
	}},
	{"Lock + Resume + Unlock", false, func(c *caller) error {
		h := c.locker.Mutex(c.name, ttl)
		if err := h.Lock(c.ctx); err != nil {
			return err
		}
		_, err := c.locker.Resume(c.ctx, c.name, h.Token(), ttl)
		return cmp.Or(err, h.Unlock(c.ctx))
	}},
	{"Once, winning", false, func(c *caller) error {
		return errOf(c.locker.Once(c.ctx, c.name, time.Unix(int64(c.round), 0), nothing))
	}},
	{"Once, losing", false, func(c *caller) error { return errOf(c.locker.Once(c.ctx, c.name, time.Unix(1, 0), nothing)) }},
}

var longName = strings.Repeat("n", 990)

func errOf[T bool | uint64 | time.Duration](_ T, err error) error { return err }

func tryAndUnlock(c *caller, name string, ttl time.Duration) error {
	h := c.locker.Mutex(name, ttl)
	return cmp.Or(errOf(h.TryLock(c.ctx)), h.Unlock(c.ctx))
}

func BenchmarkOperations(b *testing.B) {
	onEachStore(b, func(b *testing.B, be backend, server *testserver.Server) {
		addrs := []string{server.Addr}
		var rows [][]string
		for _, op := range operations {
			if !strings.Contains(op.name, *only) || be.name == postgresBackend.name && strings.Contains(op.name, "Resume") {
				continue
			}
			row := []string{op.name}
			for _, callers := range []int{1, 64} {
				row = append(row, within(b, func(b *scope) sample {
					be.tidy(b, addrs)
					l := be.locker(b, addrs)
					return load(b, callers, func(ctx context.Context, name string) func() error {
						c := &caller{ctx: ctx, locker: l, name: name, held: l.Mutex(name, ttl)}
						if op.holding {
							b.must(c.held.Lock(ctx))
						}
						return func() error {
							c.round++
							return op.do(c)
						}
					})
				}).String())
			}
			rows = append(rows, row)
		}
		printTable([]string{be.name + ", operations/s", "1 caller", "64 callers"}, rows)
	})
}

// BenchmarkCommandLine times whole commands. It needs etcdctl on the PATH, since
// starting it in a container would be timed too.
func BenchmarkCommandLine(b *testing.B) {
	lockctl := filepath.Join(b.TempDir(), "lockctl")
	build := exec.Command("go", "build", "-C", "..", "-o", lockctl, "./cmd/lockctl")
	if out, err := build.CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, out)
	}
	type command struct {
		name  string
		args  []string
		times []time.Duration
	}
	var commands []*command
	for _, s := range stores {
		server := s.start(b)
		commands = append(commands,
			&command{name: "`lockctl run x -- true`, " + s.name, args: []string{lockctl, "--url", server.URL, "run", "x", "--", "true"}},
			&command{name: "`lockctl once x --every 10ms -- true`, " + s.name, args: []string{lockctl, "--url", server.URL, "once", "x", "--every", "10ms", "--", "true"}})
		if s.name == etcdBackend.name {
			commands = append(commands, &command{name: "`etcdctl lock x true`", args: []string{"etcdctl", "--endpoints", server.Addr, "lock", "x", "true"}})
		}
	}
	for range 10 * *rounds {
		for _, c := range commands {
			began := time.Now()
			if out, err := exec.Command(c.args[0], c.args[1:]...).CombinedOutput(); err != nil && !errors.Is(err, exec.ErrNotFound) {
				b.Fatalf("%s: %v: %s", c.name, err, out)
			} else if err == nil {
				c.times = append(c.times, time.Since(began))
			}
		}
	}
	var rows [][]string
	for _, c := range commands {
		if len(c.times) == 0 {
			rows = append(rows, []string{c.name, "not installed"})
		} else {
			rows = append(rows, []string{c.name, fmt.Sprintf("%.1f", millis(percentile(c.times, 50)))})
		}
	}
	printTable([]string{"Command", "median ms"}, rows)
}
