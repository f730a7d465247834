package schedulers

import (
	"context"

	"github.com/go-co-op/gocron/v2"

	"github.com/lock/lock"
	"github.com/lock/lock/schedule"
)

// AddToGocron has s fire job at expr, which job.Schedule must be made from too.
// Start expr with CRON_TZ=, which both understand, so that they share a time zone.
// gocron cancels the task's context when it shuts down.
func AddToGocron(s gocron.Scheduler, expr string, locker *lock.Locker, job schedule.Job, onError func(error)) (gocron.Job, error) {
	const secondsAllowed = true
	return s.NewJob(gocron.CronJob(expr, secondsAllowed), gocron.NewTask(func(ctx context.Context) {
		if _, err := job.Fire(ctx, locker); err != nil {
			onError(err)
		}
	}))
}
