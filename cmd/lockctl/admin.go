package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/lock/lock"
)

// onName completes a command whose one argument is a lock or a job.
func (a *app) onName(cmd *cobra.Command, do func(ctx context.Context, locker *lock.Locker, name string) error) *cobra.Command {
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 {
			return usage(cmd, "give one name")
		}
		return a.withLocker(cmd.Context(), func(locker *lock.Locker) error { return do(cmd.Context(), locker, args[0]) })
	}
	return cmd
}

type statusJSON struct {
	Name     string  `json:"name"`
	Held     bool    `json:"held"`
	Host     string  `json:"host,omitzero"`
	PID      int     `json:"pid,omitzero"`
	Foreign  string  `json:"foreign,omitzero"`
	TTL      float64 `json:"ttl_seconds,omitzero"`
	NoExpiry bool    `json:"no_expiry,omitzero"`
}

func (a *app) statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "status NAME",
		Short:   "Show who holds a lock",
		Example: "  lockctl status deploy\n  lockctl status deploy --json | jq .held",
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	return a.onName(cmd, func(ctx context.Context, locker *lock.Locker, name string) error {
		h, held, err := locker.Inspect(ctx, name)
		switch {
		case err != nil:
		case *asJSON:
			err = printJSON(statusJSON{name, held, h.Host, h.PID, h.Foreign, h.TTL.Round(time.Millisecond).Seconds(), h.NoExpiry})
		case held:
			_, err = fmt.Printf("%q is held by %s\n", name, escape(h.String()))
		default:
			_, err = fmt.Printf("%q is free\n", name)
			mentionJob(ctx, locker, name)
		}
		return err
	})
}

type runJSON struct {
	Tick    time.Time    `json:"tick"`
	Outcome lock.Outcome `json:"outcome"`
	Host    string       `json:"host"`
	PID     int          `json:"pid"`
	Start   time.Time    `json:"start"`
	End     time.Time    `json:"end,omitzero"`
	Message string       `json:"message,omitzero"`
}

func (a *app) runsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "runs JOB",
		Short:   "List a job's latest runs, newest first",
		Example: "  lockctl runs report\n  lockctl runs report --json | jq -r '.[0].outcome'",
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	return a.onName(cmd, func(ctx context.Context, locker *lock.Locker, job string) error {
		runs, err := locker.Runs(ctx, job)
		if err != nil {
			return err
		}
		if !*asJSON {
			return printRuns(job, runs)
		}
		list := []runJSON{}
		for _, r := range runs {
			list = append(list, runJSON{r.Tick, r.Outcome, r.Host, r.PID, r.Start, r.End, r.Message})
		}
		return printJSON(list)
	})
}

func printRuns(job string, runs []lock.Run) error {
	if len(runs) == 0 {
		_, err := fmt.Printf("%q has no runs\n", job)
		return err
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "TICK\tOUTCOME\tSERVER\tTOOK\tMESSAGE")
	for _, r := range runs {
		took := "-"
		if !r.End.IsZero() && r.Outcome != lock.Skipped {
			took = r.End.Sub(r.Start).Round(time.Millisecond).String()
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", r.Tick.Local().Format(time.RFC3339Nano), escape(string(r.Outcome)), server(r), took, escape(r.Message))
	}
	return table.Flush()
}

func (a *app) unlockCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "unlock --force NAME",
		Short:   "Take a lock away from its holder",
		Long:    "Take a lock away from its holder, which is told, but may still be at work when the next one starts.",
		Example: "  lockctl status deploy\n  lockctl unlock --force deploy",
	}
	force := cmd.Flags().BoolP("force", "f", false, "confirm that the lock is somebody else's")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if !*force {
			return errors.New("unlock needs --force: the holder may still be at work")
		}
		return nil
	}
	return a.onName(cmd, func(ctx context.Context, locker *lock.Locker, name string) error {
		mentionJob(ctx, locker, name)
		return locker.ForceUnlock(ctx, name)
	})
}

// mentionJob is for somebody who takes a job for the lock of the same name.
func mentionJob(ctx context.Context, locker *lock.Locker, name string) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	runs, _ := locker.Runs(ctx, name)
	for _, r := range runs {
		if r.Outcome == lock.Running {
			say("the job %q, which is apart from the lock of that name, is running on %s", name, server(r))
		}
	}
}

func (a *app) forgetCommand() *cobra.Command {
	return a.onName(&cobra.Command{
		Use:     "forget JOB",
		Short:   "Clear a job's record, so that its ticks can run again",
		Example: "  lockctl forget report",
	}, func(ctx context.Context, locker *lock.Locker, job string) error { return locker.Forget(ctx, job) })
}
