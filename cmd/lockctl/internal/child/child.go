// Package child runs a command, and everything that it starts, within a lease.
package child

import (
	"context"
	"errors"
	"os"
	"time"
)

// Why Run stopped a command.
var (
	ErrLost     = errors.New("the lock was lost, so the command was killed")
	ErrExpiring = errors.New("the lock could not be renewed in time, so the command was stopped")
)

// A Lease says how long a command may go on.
type Lease struct {
	TTL  time.Duration
	Left func() time.Duration // if no further renewal succeeds
}

// A renewal that hangs is sent again with a third of the TTL left, so TERM waits
// for that try. KILL leaves time for the processes to die.
func (l Lease) termAt() time.Duration { return l.TTL / 4 }
func (l Lease) killAt() time.Duration { return l.TTL / 10 }

// Run starts the command and returns its exit code once all its processes have
// gone. It passes signals on to them, kills them when ctx ends, and stops them
// before the lease does. It may be called once.
func (c *Command) Run(ctx context.Context, env []string, lease Lease, signals <-chan os.Signal) (code int, err error) {
	deadline := time.Now().Add(lease.Left() - lease.killAt())
	if ctx.Err() != nil || lease.Left() <= lease.termAt() {
		return 0, errors.New("the lock was lost before the command could start")
	}
	g, err := c.start(env, deadline)
	if err != nil {
		return 0, startError(c.args[0], err)
	}
	defer g.close()

	poll := time.NewTicker(min(max(lease.TTL/50, time.Millisecond), 250*time.Millisecond))
	defer poll.Stop()
	lost := ctx.Done()
	for {
		var sig os.Signal
		select {
		case sig = <-signals:
		case sig = <-g.events:
		case <-poll.C:
		case <-lost:
			lost = nil
		}

		// The lease comes first: this process may have been stopped for any time.
		now, left := time.Now(), lease.Left()
		switch {
		case ctx.Err() != nil || now.After(deadline):
			g.kill()
			if err == nil && now.After(deadline) {
				err = ErrExpiring
			} else if err == nil {
				err = ErrLost
			}
		case err != nil: // the deadline stands, even if renewals work again
		case left <= lease.termAt():
			g.terminate()
			err = ErrExpiring
		default:
			if next := now.Add(left - lease.killAt()); next.Sub(deadline) > lease.TTL/50 {
				deadline = next
				g.extend(deadline)
			}
		}

		g.handle(sig)
		if code, gone := g.gone(); gone {
			return code, err
		}
	}
}
