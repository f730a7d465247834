package redis

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	goredis "github.com/redis/go-redis/v9"

	"github.com/lock/lock/driver"
	"github.com/lock/lock/internal/batch"
)

// sentinelAddr is what go-redis gives as the address of a Sentinel client.
const sentinelAddr = "FailoverClient"

// A node sends batches to one primary, each as one pipeline: a SET for each
// acquire, one script for all the releases, and a script for each other op.
type node struct {
	*batch.Queue
	store     *store
	name      string // for errors
	client    func(context.Context) (goredis.UniversalClient, error)
	guard     guard
	migrating bool        // serves the ops of Cluster slots that are being moved
	slotted   atomic.Bool // a script may name the keys of one slot only
	broken    atomic.Bool // the last batch lost its connection
}

func newNode(s *store, name string, client func(context.Context) (goredis.UniversalClient, error)) *node {
	n := &node{store: s, name: name, client: client, guard: guard{fixed: s.replicas}}
	n.Queue = batch.New(batch.Config{Store: name, Workers: 6, Size: 256, Worthwhile: 16, Flush: n.flush})
	return n
}

func (n *node) flush(ctx context.Context, ops []*batch.Op) error {
	client, err := n.client(ctx)
	if err != nil {
		return err
	}
	// Of a slot that is half moved, Redis serves commands with one key only.
	enc := encoder{store: n.store, noQueues: n.migrating}
	for merge := !n.slotted.Load(); len(ops) > 0; merge = false {
		commands := enc.encodeAll(ctx, ops, merge)
		if err := n.send(ctx, client, commands); err != nil {
			n.broken.Store(true)
			return fmt.Errorf("%s: %w", n.name, err)
		}
		ops = nil // those that the server turned away unrun, for a reason we can mend
		sentSources := enc.sources
		for _, c := range commands {
			switch err := c.ops[0].Err; {
			case err == nil || !isReply(c.Err()):
			case goredis.HasErrorPrefix(err, "NOSCRIPT") && !sentSources:
				ops, enc.sources = append(ops, c.ops...), true
			case len(c.ops) > 1: // one key's trouble is not its neighbours'
				ops = append(ops, c.ops...)
				if goredis.HasErrorPrefix(err, "CROSSSLOT") {
					n.slotted.Store(true)
				}
			case goredis.IsPermissionError(err), goredis.IsAuthError(err):
				c.ops[0].Err = driver.Refused(err)
			}
		}
	}
	if n.broken.Load() && n.broken.Swap(false) {
		n.store.listener.Recheck() // this may be another server, or the same one emptied
	}
	return nil
}

func (e encoder) encodeAll(ctx context.Context, ops []*batch.Op, merge bool) []command {
	commands := make([]command, 0, len(ops))
	var releases []*batch.Op
	for i, op := range ops {
		if merge && len(ops) > 1 && op.Kind == batch.Release {
			releases = append(slices.Grow(releases, len(ops)-i), op)
		} else {
			commands = append(commands, e.encode(ctx, ops[i:i+1]))
		}
	}
	if len(releases) > 0 {
		commands = append(commands, e.encode(ctx, releases))
	}
	return commands
}

// send fills in the commands' ops, or returns the connection's failure.
func (n *node) send(ctx context.Context, client goredis.UniversalClient, commands []command) error {
	var check *check
	if slices.ContainsFunc(commands, func(c command) bool { return grants(c.ops[0].Kind) }) {
		check = n.guard.newCheck(ctx, n.manager(client))
	}

	if len(commands) == 1 && check == nil && !n.migrating {
		commands[0].SetErr(client.Process(ctx, &commands[0]))
	} else {
		pipe := client.Pipeline()
		check.before(ctx, pipe)
		cmds := make([]goredis.Cmder, 0, len(commands))
		for i := range commands {
			if n.migrating {
				cmds = append(cmds, goredis.NewCmd(ctx, "asking"))
			}
			cmds = append(cmds, &commands[i])
		}
		_ = pipe.BatchProcess(ctx, cmds...) // only queues them
		check.after(ctx, pipe)
		if _, err := pipe.Exec(ctx); err != nil && !isReply(err) {
			return err
		}
	}

	for i := range commands {
		c := &commands[i]
		if err := c.Err(); err != nil && !isReply(err) {
			return err
		}
		c.decode()
	}
	if check != nil {
		n.guard.judge(check, n.manager(client), commands)
	}
	return nil
}

// isReply reports whether err is the server's answer, rather than the lack of one.
func isReply(err error) bool {
	_, ok := errors.AsType[goredis.Error](err)
	return ok
}

func (n *node) manager(client goredis.UniversalClient) manager {
	if c, ok := client.(*goredis.Client); ok && c.Options().Addr == sentinelAddr {
		return bySentinel
	}
	if n.slotted.Load() {
		return byCluster
	}
	return byHand
}
