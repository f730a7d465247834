package memory_test

import (
	"errors"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/lock/lock"
	"github.com/lock/lock/conformance"
	"github.com/lock/lock/driver"
	"github.com/lock/lock/memory"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestConformance(t *testing.T) {
	t.Parallel()
	up, down := memory.NewStore(), memory.NewStore()
	down.Fail(errors.New("down"))
	conformance.Run(t, conformance.Config{
		NewLocker:      func(*testing.T) *lock.Locker { return up.Locker() },
		NewUnreachable: func(*testing.T) *lock.Locker { return down.Locker() },
	})
}

func TestMutexConformance(t *testing.T) {
	t.Parallel()
	store := memory.NewStore()
	conformance.RunMutex(t, conformance.MutexConfig{
		NewMutex: func(_ *testing.T, name string, ttl time.Duration) lock.Mutex { return store.Locker().Mutex(name, ttl) },
	})
}

// A file with a Test function can't be shown whole as an example.
func TestTheUnitTestExample(t *testing.T) { testRemindsOnceAnHour(t) }

func TestDriverConformance(t *testing.T) {
	t.Parallel()
	store := memory.NewStore()
	conformance.RunDriver(t, func(*testing.T) driver.Driver { return store.Driver() })
}
