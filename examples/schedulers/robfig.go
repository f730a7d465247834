package schedulers

import (
	"context"

	"github.com/robfig/cron/v3"

	"github.com/lock/lock"
	"github.com/lock/lock/schedule"
)

// AddToRobfig has c fire job. A [schedule.Schedule] is also a cron.Schedule, so
// the two can't disagree on the expression or the time zone.
func AddToRobfig(ctx context.Context, c *cron.Cron, locker *lock.Locker, job schedule.Job, onError func(error)) cron.EntryID {
	return c.Schedule(job.Schedule, cron.FuncJob(func() {
		if _, err := job.Fire(ctx, locker); err != nil {
			onError(err)
		}
	}))
}
