package schedule_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/lock/lock/memory"
	"github.com/lock/lock/schedule"
)

func ExampleJob_Run() {
	locker := memory.New()
	defer locker.Close()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	every, err := schedule.Every(100 * time.Millisecond)
	if err != nil {
		log.Fatal(err)
	}
	job := schedule.Job{
		Name:     "send_report",
		Schedule: every,
		Func: func(context.Context, time.Time) error {
			fmt.Println("report sent")
			stop() // a real server goes on until it is shut down
			return nil
		},
	}
	if err := job.Run(ctx, locker, func(err error) { log.Print(err) }); err != nil {
		log.Fatal(err)
	}
	// Output: report sent
}

func ExampleCron() {
	zone, err := time.LoadLocation("America/New_York")
	if err != nil {
		log.Fatal(err)
	}
	nightly, err := schedule.Cron("30 2 * * *", zone)
	if err != nil {
		log.Fatal(err)
	}
	// On 14 March 2027, clocks there go from 2:00 straight to 3:00.
	tick := time.Date(2027, time.March, 13, 0, 0, 0, 0, zone)
	for range 3 {
		tick = nightly.Next(tick)
		fmt.Println(tick.Format("Jan 2 15:04 MST"))
	}
	// Output:
	// Mar 13 02:30 EST
	// Mar 14 03:00 EDT
	// Mar 15 02:30 EDT
}
