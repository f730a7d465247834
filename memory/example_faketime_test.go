package memory_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lock/lock"
	"github.com/lock/lock/memory"
)

// remind is the code under test. It sends one reminder an hour at most, from any
// server, by taking a lock and leaving it to run out.
func remind(ctx context.Context, locker *lock.Locker) (sent bool, err error) {
	return locker.Mutex("reminder", time.Hour).TryLock(ctx)
}

// In a synctest bubble, the hour passes at once.
func testRemindsOnceAnHour(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := memory.NewStore()
		for _, want := range []bool{true, false, true} {
			if sent, err := remind(t.Context(), store.Locker()); sent != want || err != nil {
				t.Fatalf("remind = %v, %v; want %v", sent, err, want)
			}
			time.Sleep(30 * time.Minute)
		}
	})
}

// Code that takes a *lock.Locker runs on memory in its tests, on fake time too.
func Example_unitTest() {
	locker := memory.New()
	defer locker.Close()
	fmt.Println(remind(context.Background(), locker))
	fmt.Println(remind(context.Background(), locker))
	// Output:
	// true <nil>
	// false <nil>
}
