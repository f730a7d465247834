package lock_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/lock/lock"
	"github.com/lock/lock/memory"
)

func Example() {
	ctx := context.Background()
	locker := memory.New() // or redis.New(client), etcd.New(client), postgres.New(pool)
	defer locker.Close()

	mine := locker.Mutex("send_report", time.Minute)
	fmt.Println(mine.TryLock(ctx))

	theirs := locker.Mutex("send_report", time.Minute)
	fmt.Println(theirs.TryLock(ctx))
	fmt.Println(theirs.Unlock(ctx))

	fmt.Println(mine.Unlock(ctx))
	// Output:
	// true <nil>
	// false <nil>
	// lock: unlock "send_report": not held
	// <nil>
}

func ExampleHandle_Do() {
	locker := memory.New()
	defer locker.Close()

	err := locker.Mutex("migrate", 30*time.Second).Do(context.Background(), func(ctx context.Context) error {
		// This may take an hour. Pass ctx on: it is cancelled if the lock is lost.
		fmt.Println("migrating")
		return ctx.Err()
	})
	fmt.Println(err)
	// Output:
	// migrating
	// <nil>
}

// A handler that answers 423 Locked while the same order is being refunded.
func ExampleHandle_TryDo_http() {
	locker := memory.New()
	defer locker.Close()

	refund := func(w http.ResponseWriter, r *http.Request) {
		ran, err := locker.Mutex("refund:"+r.FormValue("order"), 10*time.Second).TryDo(r.Context(), func(context.Context) error {
			return nil // refund it
		})
		switch {
		case err != nil:
			http.Error(w, "try again later", http.StatusServiceUnavailable)
		case !ran:
			http.Error(w, "already in progress", http.StatusLocked)
		}
	}

	if err := locker.Mutex("refund:7", time.Minute).Lock(context.Background()); err != nil {
		log.Fatal(err)
	}
	for _, order := range []string{"7", "8"} {
		w := httptest.NewRecorder()
		refund(w, httptest.NewRequest(http.MethodPost, "/refund?order="+order, nil))
		fmt.Println(order, w.Code)
	}
	// Output:
	// 7 423
	// 8 200
}

// Every server campaigns, and the one whose function is running is the leader.
func ExampleHandle_Do_leaderElection() {
	locker := memory.New()
	defer locker.Close()
	ctx, shutDown := context.WithCancel(context.Background())

	lead := func(ctx context.Context) error {
		fmt.Println("leading")
		shutDown()
		<-ctx.Done() // the server is shutting down, or has lost the lock
		fmt.Println("stepping down")
		return nil
	}
	for ctx.Err() == nil {
		if err := locker.Mutex("leader", 10*time.Second).Do(ctx, lead); err != nil && ctx.Err() == nil {
			log.Print(err)
			time.Sleep(time.Second)
		}
	}
	// Output:
	// leading
	// stepping down
}

func ExampleHandle_Lock() {
	locker := memory.New()
	defer locker.Close()
	ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
	defer cancel()

	fmt.Println(locker.Mutex("export", time.Minute).Lock(ctx))
	err := locker.Mutex("export", time.Minute).Lock(ctx)
	fmt.Println(errors.Is(err, lock.ErrBusy))
	// Output:
	// <nil>
	// true
}

// A web request takes the lock, and a queue worker finishes under it.
func ExampleLocker_Resume() {
	ctx, store := context.Background(), memory.NewStore()
	web, worker := store.Locker(), store.Locker()
	defer web.Close()
	defer worker.Close()

	taken := web.Mutex("export:42", time.Minute)
	if err := taken.Lock(ctx); err != nil {
		log.Fatal(err)
	}
	message := taken.Token() // goes on the queue

	resumed, err := worker.Resume(ctx, "export:42", message, 10*time.Minute)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(resumed.Unlock(ctx))
	// Output: <nil>
}

func ExampleLocker_Once() {
	ctx, store := context.Background(), memory.NewStore()
	friday := time.Date(2027, time.January, 8, 20, 0, 0, 0, time.UTC)

	for _, server := range []string{"web-1", "web-2", "web-3"} {
		locker := store.Locker()
		_, err := locker.Once(ctx, "send_report", friday, func(context.Context) error {
			fmt.Println(server, "makes the report")
			return nil
		})
		if err := errors.Join(err, locker.Close()); err != nil {
			log.Fatal(err)
		}
	}
	// Output: web-1 makes the report
}
