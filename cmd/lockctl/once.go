package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/lock/lock"
)

func (a *app) onceCommand() *cobra.Command {
	var (
		t       task
		when    = timetable{every: duration(time.Minute)}
		overlap bool
	)
	cmd := &cobra.Command{
		Use:   "once JOB [flags] -- COMMAND...",
		Short: "Run a scheduled command on one server only",
		Long: `Run a scheduled command on one server only. Put the same line in every server's crontab.

The first server to claim the tick runs the command, and the others exit 0 in
silence. The tick is the current minute, unless --cron or --every says otherwise.
A tick that comes while the last run is still going is skipped.`,
		Example: `  */5 * * * *  lockctl once sync -- ./sync.sh
  0 3 * * *    lockctl once report --cron '0 3 * * *' --tz Europe/Berlin -- ./report.sh
  @reboot      lockctl once warm-up --every 1h -- ./warm-up.sh`,
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		when.hasCron, when.hasZone = cmd.Flags().Changed("cron"), cmd.Flags().Changed("tz")
		if when.hasCron && cmd.Flags().Changed("every") {
			return usage(cmd, "give --cron or --every, not both")
		}
		tick, err := when.tick(time.Now())
		if err != nil {
			return err
		}
		t.env = []string{"LOCK_TICK=" + tick.UTC().Format(time.RFC3339Nano)}
		opts := []lock.OnceOption{lock.RunTTL(time.Duration(t.ttl))}
		if overlap {
			opts = append(opts, lock.AllowOverlap())
		}
		return t.perform(a, args, func(ctx context.Context, locker *lock.Locker) error {
			ran, err := locker.Once(ctx, t.name, tick, t.run, opts...)
			if !ran && err == nil && a.verbose {
				say("tick %s of %q %s", tick.Local().Format(time.RFC3339Nano), t.name, fate(ctx, locker, t.name, tick))
			}
			return err
		})
	}
	t.addFlags(cmd)
	cmd.Flags().StringVar(&when.cron, "cron", "", "take the nearest tick of the cron expression `EXPR`")
	cmd.Flags().Var(&when.every, "every", "run once in each interval of this length, counted from 1970 UTC")
	cmd.Flags().StringVar(&when.zone, "tz", "", "the time `ZONE` of --cron (default $CRON_TZ, else UTC), or local")
	cmd.Flags().BoolVar(&overlap, "allow-overlap", false, "run even if an earlier run is still going")
	return cmd
}

// fate says what became of a tick that didn't run here.
func fate(ctx context.Context, locker *lock.Locker, job string, tick time.Time) string {
	runs, _ := locker.Runs(ctx, job)
	i := slices.IndexFunc(runs, func(r lock.Run) bool { return r.Tick.Equal(tick) })
	if i < 0 {
		return "was taken by another server"
	}
	if runs[i].Outcome != lock.Skipped {
		return fmt.Sprintf("was taken by %s: %s", server(runs[i]), runs[i].Outcome)
	}
	var where string
	if i = slices.IndexFunc(runs, func(r lock.Run) bool { return r.Outcome == lock.Running }); i >= 0 {
		where = server(runs[i])
	}
	return "was skipped: an earlier run was still going on " + cmp.Or(where, "some server")
}

func server(r lock.Run) string { return fmt.Sprintf("%s (pid %d)", escape(r.Host), r.PID) }
