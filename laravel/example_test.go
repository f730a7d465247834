package laravel_test

import (
	"context"
	"fmt"
	"log"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/lock/lock/laravel"
	"github.com/lock/lock/schedule"
)

// Go servers share this event with PHP ones:
//
//	$schedule->call($report)->name('report')->cron('0 20 * * 5')->onOneServer();
func ExampleEvent_Run() {
	cache := goredis.NewClient(&goredis.Options{Addr: "localhost:6379", DB: 1})
	defer cache.Close()
	locks := goredis.NewClient(&goredis.Options{Addr: "localhost:6379", DB: 0})
	defer locks.Close()
	app, err := laravel.New(laravel.Config{Cache: cache, Locks: locks, Prefix: "laravel_database_laravel_cache:", Zone: time.UTC})
	if err != nil {
		log.Fatal(err)
	}
	defer app.Close()
	fridays, err := schedule.Cron("0 20 * * 5", time.UTC)
	if err != nil {
		log.Fatal(err)
	}

	job := schedule.Job{Name: "report", Schedule: fridays, Func: func(ctx context.Context, tick time.Time) error {
		_, err := app.Call("report").OnOneServer().Run(ctx, tick, func(context.Context) error {
			fmt.Println("Go made the report")
			return nil
		})
		return err
	}}
	log.Print(job.Run(context.Background(), app.Locker(), func(err error) { log.Print(err) }))
}

func ExampleEvent_MutexNames() {
	client := goredis.NewClient(&goredis.Options{}) // never used: names need no I/O
	defer client.Close()
	app, err := laravel.New(laravel.Config{Cache: client, Locks: client, NoPrefix: true, Zone: time.UTC})
	if err != nil {
		log.Fatal(err)
	}
	defer app.Close()

	fmt.Println(app.Call("report").MutexNames())
	// Output: [framework/schedule-a27297bde9732f2e73fbc06db2611764e3ad9855]
}
