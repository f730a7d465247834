package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/lock/lock"
	"github.com/lock/lock/cmd/lockctl/internal/child"
)

// A job is the command that run or once was given.
type job struct {
	ttl   duration
	fence bool

	name    string
	command *child.Command
	signals <-chan os.Signal

	// Until the command starts, a signal or the end of --wait cancels the attempt.
	mu      sync.Mutex
	cancel  context.CancelCauseFunc
	handOff func() // stops taking signals, which are the command's from then on
	started bool

	outcome *exit // set once the command has run, or has been refused
}

func (j *job) addFlags(cmd *cobra.Command) {
	j.ttl = duration(30 * time.Second)
	cmd.Flags().Var(&j.ttl, "ttl", "how long the lock outlives a server that dies; it is renewed while the command runs")
	cmd.Flags().BoolVar(&j.fence, "fence", false, "give the command a fencing token in LOCK_FENCE")
	cmd.DisableFlagsInUseLine = true
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		switch dash := cmd.ArgsLenAtDash(); {
		case dash == 2 && cmd.Flags().Changed("wait"):
			return errors.New("--wait takes its value after =, as in --wait=30s")
		case dash != 1 || len(args) < 2:
			return errors.New("give one name, then --, then the command")
		}
		return nil
	}
}

// do prepares the command, and has attempt pass j.run to the Locker.
func (j *job) do(g *globals, args []string, attempt func(context.Context, *lock.Locker) error) (err error) {
	j.name, j.signals = args[0], child.Notify()
	if _, err := g.store(); err != nil {
		return err
	}
	if j.command, err = child.Prepare(args[1:]); err != nil {
		return exitFor(0, err)
	}
	defer j.command.Close()

	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	stop, stopped := make(chan struct{}), make(chan struct{})
	j.cancel, j.handOff = cancel, sync.OnceFunc(func() {
		close(stop)
		<-stopped
	})
	defer j.handOff()
	go func() {
		defer close(stopped)
		select {
		case sig := <-j.signals:
			number, _ := sig.(syscall.Signal)
			cancel(exit{code: 128 + int(number)})
		case <-stop:
		}
	}()

	err = g.withLocker(ctx, func(l *lock.Locker) error { return j.conclude(attempt(ctx, l)) })
	if signalled, ok := errors.AsType[exit](context.Cause(ctx)); ok {
		return signalled
	}
	return err
}

// stopWaiting cancels the attempt, unless it has succeeded.
func (j *job) stopWaiting() {
	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.started {
		j.cancel(lock.ErrBusy)
	}
}

// run is called under the lock. Its error is for the job's record.
func (j *job) run(ctx context.Context) error {
	env := slices.DeleteFunc(os.Environ(), func(pair string) bool { // those of an outer lockctl
		name, _, _ := strings.Cut(pair, "=")
		return name == "LOCK_NAME" || name == "LOCK_FENCE" || name == "LOCK_GUARD"
	})
	env = append(env, "LOCK_NAME="+j.name)
	if j.fence {
		fence, err := lock.Fence(ctx)
		if err != nil {
			return err
		}
		env = append(env, fmt.Sprint("LOCK_FENCE=", fence))
	}

	j.handOff()
	j.mu.Lock()
	j.started = true
	j.mu.Unlock()
	if ctx.Err() != nil {
		return fmt.Errorf("the command was not started: %w", context.Cause(ctx))
	}
	lease := child.Lease{TTL: time.Duration(j.ttl), Left: func() time.Duration { return lock.TimeLeft(ctx) }}
	j.outcome = new(exitFor(j.command.Run(ctx, env, lease, j.signals)))
	if j.outcome.cause != nil || j.outcome.code == 0 {
		return j.outcome.cause
	}
	return *j.outcome
}

func exitFor(code int, err error) exit {
	if cantStart, ok := errors.AsType[*child.StartError](err); ok {
		return exit{cantStart.Code, err}
	}
	if err != nil {
		return exit{exitLost, err}
	}
	return exit{code: code}
}

// conclude turns the Locker's error, which includes run's, into the exit.
func (j *job) conclude(err error) error {
	switch {
	case errors.Is(err, lock.ErrNotHeld):
		return exit{exitLost, err}
	case j.outcome == nil:
		return err
	case errors.Is(*j.outcome, err), err == nil:
		return *j.outcome
	}
	// The command ran under the lock, so a failure to tidy up doesn't hide its code.
	return exit{j.outcome.code, err}
}
