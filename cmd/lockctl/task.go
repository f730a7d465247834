package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/lock/lock"
	"github.com/lock/lock/cmd/lockctl/internal/child"
)

// A task is what run and once share: a command to run under a lock.
type task struct {
	ttl   duration
	fence bool
	env   []string

	name    string
	command *child.Command
	signals <-chan os.Signal
	unwatch func() os.Signal

	result  *exit     // nil until the lock has been taken
	covered time.Time // until when the lease was good as the command ended
}

func (t *task) addFlags(cmd *cobra.Command) {
	t.ttl = duration(30 * time.Second)
	cmd.Flags().Var(&t.ttl, "ttl", "how long a dead server blocks the others; renewed while the command runs")
	cmd.Flags().BoolVar(&t.fence, "fence", false, "give the command a fencing token in LOCK_FENCE")
	cmd.DisableFlagsInUseLine = true
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		switch dash := cmd.ArgsLenAtDash(); {
		case dash < 0:
			return usage(cmd, "put -- before the command")
		case waitsForATime(os.Args[1:], args[:dash]):
			return usage(cmd, "--wait takes its time after an equals sign, as in --wait=30")
		case dash == 0:
			return usage(cmd, "the name is missing")
		case dash > 1:
			return usage(cmd, fmt.Sprintf("%q is one argument too many: quote values that have spaces", args[1]))
		case len(args) == 1:
			return usage(cmd, "the command is missing")
		}
		return nil
	}
}

// waitsForATime spots flock's "-w 5", whose 5 would be taken for the lock's name.
func waitsForATime(words, names []string) bool {
	i := slices.IndexFunc(words, func(word string) bool { return word == "-w" || word == "--wait" || word == "--" })
	return i >= 0 && words[i] != "--" && slices.Contains(names, words[i+1]) && new(duration).Set(words[i+1]) == nil
}

func usage(cmd *cobra.Command, fault string) error {
	return fmt.Errorf("%s; usage: %s", fault, cmd.UseLine())
}

// perform calls take, which is to get a lock and call t.run under it. args are the
// name and the command.
func (t *task) perform(a *app, args []string, take func(context.Context, *lock.Locker) error) error {
	store, err := a.store()
	if err != nil {
		return err
	}
	t.name, t.signals = args[0], child.Notify()
	if t.command, err = child.Prepare(args[1:]); err != nil {
		if strings.ContainsAny(args[1], " =|") {
			err = fmt.Errorf("%w; for shell syntax, write -- sh -c '...'", err)
		}
		return err
	}
	defer t.command.Close()

	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	t.watch(cancel)
	err = withLocker(ctx, store, func(locker *lock.Locker) error { return t.settle(take(ctx, locker)) })
	if sig := t.unwatch(); sig != nil && t.result == nil {
		return killedBy(sig)
	}
	return err
}

// watch has a signal call cancel, until t.unwatch is called. That returns the
// signal, so each one either keeps the command from starting or is left for it.
func (t *task) watch(cancel func()) {
	stop, got := make(chan struct{}), make(chan os.Signal, 1)
	go func() {
		defer close(got)
		select {
		case sig := <-t.signals:
			cancel()
			got <- sig
		case <-stop:
		}
	}()
	t.unwatch = func() os.Signal {
		t.unwatch = func() os.Signal { return nil }
		close(stop)
		return <-got
	}
}

func killedBy(sig os.Signal) *exit { return &exit{code: 128 + int(sig.(syscall.Signal))} }

// run runs the command under the lock of ctx. Its error is for a job's record.
func (t *task) run(ctx context.Context) error {
	t.result = t.outcome(ctx)
	t.covered = time.Now().Add(lock.TimeLeft(ctx))
	if t.result.err != nil {
		return recorded{t.result.err}
	}
	if t.result.code != 0 {
		return recorded{t.result}
	}
	return nil
}

// recorded marks the error of run, among those that the library joins to it.
type recorded struct{ error }

func (t *task) outcome(ctx context.Context) *exit {
	env, err := t.environment(ctx)
	if sig := t.unwatch(); sig != nil {
		return killedBy(sig)
	}
	if errors.Is(err, lock.ErrNotHeld) {
		return &exit{exitLost, err}
	}
	if err != nil {
		return &exit{exitUnavailable, err}
	}

	lease := child.Lease{TTL: time.Duration(t.ttl), Left: func() time.Duration { return lock.TimeLeft(ctx) }}
	code, err := t.command.Run(ctx, env, lease, t.signals)
	if e, ok := errors.AsType[*child.StartError](err); ok {
		return &exit{e.Code, err}
	}
	if err != nil {
		if cause := context.Cause(ctx); cause != nil {
			err = fmt.Errorf("%w (%w)", err, cause)
		}
		return &exit{exitLost, fmt.Errorf("%q: %w", t.name, err)}
	}
	return &exit{code: code}
}

func (t *task) environment(ctx context.Context) ([]string, error) {
	// Those of an outer lockctl are about another lock.
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return name == "LOCK_NAME" || name == "LOCK_FENCE" || name == "LOCK_TICK" || name == "LOCK_GUARD"
	})
	env = append(append(env, t.env...), "LOCK_NAME="+t.name)
	if !t.fence {
		return env, nil
	}
	fence, err := lock.Fence(ctx)
	return append(env, fmt.Sprint("LOCK_FENCE=", fence)), err
}

// settle combines the command's result with the error of the call that ran it.
func (t *task) settle(err error) error {
	if t.result == nil {
		return err
	}
	switch err = withoutRecorded(err); {
	case err == nil || t.result.code == exitLost && t.result.err != nil:
	case errors.Is(err, lock.ErrNotHeld) && time.Now().Before(t.covered):
		// The store dropped the lock, and the release was the first to find out.
		return &exit{exitLost, fmt.Errorf("the lock was lost while the command ran, which ended with status %d: %w", t.result.code, err)}
	default:
		say("warning: the command has ended, but the lock may stay held until its TTL: %v", err)
	}
	return t.result
}

func withoutRecorded(err error) error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		var rest []error
		for _, err := range joined.Unwrap() {
			rest = append(rest, withoutRecorded(err))
		}
		return errors.Join(rest...)
	}
	if _, ok := errors.AsType[recorded](err); ok {
		return nil
	}
	return err
}
