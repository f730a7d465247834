package redis

import (
	"context"
	"embed"
	"errors"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/lock/lock/internal/batch"
)

//go:embed lua
var lua embed.FS

type script struct{ source, hash string }

func load(names ...string) script {
	var source string
	for _, name := range names {
		text, err := lua.ReadFile("lua/" + name + ".lua")
		if err != nil {
			panic(err)
		}
		source += string(text)
	}
	return script{source, goredis.NewScript(source).Hash()}
}

var scripts = [...]script{
	batch.Enqueue: load("waiters", "queue"),
	batch.Extend:  load("extend"),
	batch.Release: load("waiters", "release"),
	batch.TTL:     load("ttl"),
	batch.Fence:   load("fence"),
	batch.Inspect: load("inspect"),
	batch.Evict:   load("waiters", "evict"),
	batch.Load:    load("load"),
	batch.Swap:    load("swap"),
}

// A command carries one op, or several releases.
type command struct {
	*goredis.Cmd
	ops []*batch.Op
}

// NoRetry stops go-redis from repeating a command whose reply was lost. The repeat
// would find the lock taken, or gone, and we could not tell that we had done it.
func (*command) NoRetry() bool { return true }

// An encoder turns ops into commands.
type encoder struct {
	*store
	sources  bool // send scripts whole, as the server doesn't have them
	noQueues bool // release without naming the queue
}

func (e encoder) encode(ctx context.Context, ops []*batch.Op) command {
	op := ops[0]
	if op.Kind == batch.Release {
		return command{e.release(ctx, ops), ops}
	}
	key := e.key(op)
	ttl := int64((op.TTL + time.Millisecond - 1) / time.Millisecond)
	if op.Kind == batch.Acquire {
		return command{goredis.NewCmd(ctx, "set", key, op.Token, "nx", "px", ttl), ops}
	}

	eval, code := e.script(op.Kind)
	var cmd *goredis.Cmd
	switch op.Kind {
	case batch.Enqueue:
		cmd = goredis.NewCmd(ctx, eval, code, 2, key, queueKey(key), op.Token, ttl, e.notices.id)
	case batch.Fence:
		cmd = goredis.NewCmd(ctx, eval, code, 2, key, fenceKey(key), op.Token)
	case batch.Evict:
		cmd = goredis.NewCmd(ctx, eval, code, 2, key, queueKey(key))
	case batch.Swap:
		cmd = goredis.NewCmd(ctx, eval, code, 1, key, op.Prev, op.Next)
	case batch.Extend, batch.TTL:
		cmd = goredis.NewCmd(ctx, eval, code, 1, key, op.Token, ttl)
	default:
		cmd = goredis.NewCmd(ctx, eval, code, 1, key)
	}
	return command{cmd, ops}
}

func (e encoder) release(ctx context.Context, ops []*batch.Op) *goredis.Cmd {
	n, keys := len(ops), 2*len(ops)
	if e.noQueues {
		keys = n
	}
	args := make([]any, 3+keys+n+1) // go-redis's type for arguments
	args[0], args[1] = e.script(batch.Release)
	args[2], args[len(args)-1] = keys, e.notices.id
	for i, op := range ops {
		key := e.key(op)
		args[3+i], args[3+keys+i] = key, op.Token
		if !e.noQueues {
			args[3+n+i] = queueKey(key)
		}
	}
	return goredis.NewCmd(ctx, args...)
}

func (e encoder) script(kind batch.Kind) (eval, code string) {
	if e.sources {
		return "eval", scripts[kind].source
	}
	return "evalsha", scripts[kind].hash
}

// decode fills in the results of the command's ops. A nil reply means no.
func (c *command) decode() {
	err := c.Err()
	refused := errors.Is(err, goredis.Nil)
	if refused {
		err = nil
	}
	for _, op := range c.ops {
		op.OK, op.Err = err == nil && !refused, err
	}
	op := c.ops[0]
	if !op.OK {
		return
	}
	switch op.Kind {
	case batch.Release:
		missed, _ := c.Int64Slice()
		for _, i := range missed {
			c.ops[i-1].OK = false
		}
	case batch.TTL, batch.Fence:
		op.N, op.Err = c.Int64()
	case batch.Load:
		op.Text, op.Err = c.Text()
	case batch.Inspect:
		if pair, _ := c.Slice(); len(pair) == 2 {
			op.N, _ = pair[0].(int64)
			op.Text, _ = pair[1].(string)
		}
	default:
	}
}
