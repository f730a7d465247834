// Oneserver simulates three servers that all have a report on their schedule, and
// prints which one made it at each tick.
//
//	go run ./examples/oneserver
//	go run ./examples/oneserver -redis localhost:6379
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/lock/lock"
	"github.com/lock/lock/memory"
	"github.com/lock/lock/redis"
	"github.com/lock/lock/schedule"
)

const (
	servers  = 3
	ticks    = 5
	interval = 500 * time.Millisecond
)

func main() {
	address := flag.String("redis", "", "use the Redis at this `address` (host:port or redis:// URL) instead of memory")
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	if err := run(os.Stdout, *address); err != nil {
		fmt.Fprintln(os.Stderr, "oneserver:", err)
		os.Exit(1)
	}
}

func run(out io.Writer, address string) error {
	connect, err := connector(address)
	if err != nil {
		return err
	}
	// A real report would have schedule.Cron("0 20 * * FRI", zone).
	every, err := schedule.Every(interval)
	if err != nil {
		return err
	}

	// Stop between two ticks, or at the first error.
	end := every.Next(time.Now()).Add(ticks*interval - interval/2)
	ctx, fail := context.WithCancelCause(context.Background())
	defer fail(nil)
	running, stop := context.WithDeadline(ctx, end)
	defer stop()

	var wg sync.WaitGroup
	for server := 1; server <= servers; server++ {
		wg.Go(func() {
			// This is all that a real server does, and each does the same.
			locker := connect()
			defer locker.Close()
			job := schedule.Job{
				Name:     "send_report",
				Schedule: every,
				Func: func(_ context.Context, tick time.Time) error {
					_, err := fmt.Fprintf(out, "%s  server %d made the report\n", tick.Format("15:04:05.0"), server)
					return err
				},
			}
			// A store that never answers would otherwise look like a quiet few seconds.
			_, err := locker.Runs(ctx, job.Name)
			if err == nil {
				err = job.Run(running, locker, fail)
			}
			if err != nil {
				fail(err)
			}
		})
	}
	wg.Wait()
	return context.Cause(ctx)
}

// connector returns a function that gives one more server its Locker.
func connector(address string) (func() *lock.Locker, error) {
	if address = strings.TrimSpace(address); address == "" {
		return memory.NewStore().Locker, nil
	}
	if !strings.Contains(address, "://") {
		address = "redis://" + address
	}
	options, err := goredis.ParseURL(address)
	if err != nil {
		// Not err itself, which may quote a password.
		return nil, errors.New("-redis takes host:port, or a URL such as redis://user:password@host:6379/0")
	}
	return func() *lock.Locker {
		own := *options
		return redis.New(goredis.NewClient(&own), redis.OwnClient())
	}, nil
}
