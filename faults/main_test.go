package faults

import (
	"flag"
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9/logging"

	"github.com/lock/lock/internal/testserver"
)

var (
	seed         = flag.Uint64("seed", 1, "seed of the random choices")
	trials       = flag.Int("trials", 20, "times that each fault is aimed at each operation")
	acquisitions = flag.Int("acquisitions", 100_000, "acquisitions on each backend in the random run")
	soakFor      = flag.Duration("soak", 0, "add a soak of this length to TestResources")
)

// leeway is allowed on top of the contract's upper bounds, for a busy machine.
// What keeps two holders apart gets none.
const leeway = time.Second

func TestMain(m *testing.M) {
	logging.Disable()
	if plan := os.Getenv(workerEnv); plan != "" {
		if err := runWorker(plan); err != nil {
			fmt.Fprintln(os.Stderr, "worker:", err)
			os.Exit(1)
		}
		return
	}
	testserver.Main(m)
}

// together runs subtests at once. They mostly wait, and t.Parallel would run only
// as many as there are cores.
func together(t *testing.T, subtests map[string]func(*testing.T)) {
	var running sync.WaitGroup
	for name, subtest := range subtests {
		running.Go(func() { t.Run(name, subtest) })
	}
	running.Wait()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually polls until check passes. Only a check that began after limit can fail.
func eventually(t *testing.T, limit time.Duration, what string, check func() error) {
	t.Helper()
	for began := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		waited := time.Since(began)
		err := check()
		if err == nil {
			return
		}
		if waited > limit {
			t.Fatalf("after %v, still waiting until %s: %v", waited.Round(time.Millisecond), what, err)
		}
	}
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
