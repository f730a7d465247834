package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/lock/lock"
)

type runner struct {
	task
	*app
	wait     wait
	conflict uint8
}

func (a *app) runCommand() *cobra.Command {
	r := &runner{app: a}
	cmd := &cobra.Command{
		Use:   "run NAME [flags] -- COMMAND...",
		Short: "Run a command while holding a lock",
		Long: `Run a command while holding a lock. If the lock is busy, exit 75, unless told to wait.

The lock is renewed while the command runs, and released when its whole process
group has gone. If the lock is lost, the group is stopped.`,
		Example: `  lockctl run backup -- ./backup.sh --full
  lockctl run deploy --wait=5m -- ./deploy.sh
  lockctl run sync --conflict-exit-code 0 -- sh -c 'fetch | load'`,
		RunE: func(_ *cobra.Command, args []string) error { return r.perform(a, args, r.take) },
	}
	r.addFlags(cmd)
	cmd.Flags().VarPF(&r.wait, "wait", "w", "wait for a busy lock, at most this long if given").NoOptDefVal = "forever"
	cmd.Flags().Uint8VarP(&r.conflict, "conflict-exit-code", "E", exitBusy, "exit with `N` if the lock is busy; 0 also silences the message")
	return cmd
}

// take tries before it waits, so that the shortest wait still gets a free lock.
func (r *runner) take(ctx context.Context, locker *lock.Locker) error {
	mutex := locker.Mutex(r.name, time.Duration(r.ttl))
	ran, err := mutex.TryDo(ctx, r.run)
	if ran || err != nil {
		return err
	}
	if r.wait.duration > 0 {
		if r.verbose || term.IsTerminal(int(os.Stderr.Fd())) {
			say("waiting for %q, held by %s", r.name, r.holder(ctx, locker))
		}
		if err := r.await(ctx, mutex); !errors.Is(err, lock.ErrBusy) {
			return err
		}
	}
	if r.conflict == 0 && !r.verbose || ctx.Err() != nil {
		return &exit{code: int(r.conflict)}
	}
	return &exit{int(r.conflict), fmt.Errorf("%q is held by %s", r.name, r.holder(ctx, locker))}
}

// await is Do with a limit on the wait alone: a deadline would end the command too.
func (r *runner) await(ctx context.Context, mutex *lock.Handle) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	limit := time.AfterFunc(time.Duration(r.wait.duration), cancel)
	defer limit.Stop()
	err := mutex.Do(ctx, func(ctx context.Context) error {
		if !limit.Stop() {
			return lock.ErrBusy
		}
		return r.run(ctx)
	})
	if r.result == nil && ctx.Err() != nil { // the last that we know of the lock is that it had a holder
		return lock.ErrBusy
	}
	return err
}

func (r *runner) holder(ctx context.Context, locker *lock.Locker) string {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	holder, held, _ := locker.Inspect(ctx, r.name)
	if !held {
		return "someone else"
	}
	return holder.String()
}
