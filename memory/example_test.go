package memory_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lock/lock/memory"
)

func ExampleStore_Fail() {
	store := memory.NewStore()
	locker := store.Locker()
	defer locker.Close()

	store.Fail(errors.New("connection refused"))
	fmt.Println(locker.Mutex("send_report", time.Minute).TryLock(context.Background()))
	// Output: false lock: try "send_report": connection refused
}
