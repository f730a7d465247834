package redis

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/lock/lock"
	"github.com/lock/lock/internal/batch"
)

const (
	probeEvery  = time.Second
	ackMillis   = 500 // how long replicas have to acknowledge a batch
	countMillis = 50  // how long they have to show that they exist, if INFO is denied
)

// grants reports whether an op's write gives its caller something to rely on.
func grants(kind batch.Kind) bool {
	return kind == batch.Acquire || kind == batch.Enqueue || kind == batch.Extend || kind == batch.Fence || kind == batch.Swap
}

// A guard withholds grants that a failover or an eviction could take back. What it
// needs to know rides in the batch's own pipeline, and costs no round trip.
type guard struct {
	fixed *int // from WithReplicas
	known atomic.Pointer[server]
}

func (g *guard) needed(s *server) int {
	switch {
	case g.fixed != nil:
		return *g.fixed
	case s != nil && (s.replicated || s.unknown):
		return max(s.replicas, 1)
	}
	return 0
}

// A check is the guard's commands for one pipeline. A nil check has none.
type check struct {
	online *goredis.IntCmd    // counts the replicas that are up to date, for where INFO is denied
	info   []*goredis.InfoCmd // a section each, as Redis 6 takes only one
	acked  *goredis.IntCmd    // WAIT covers only the writes of its own connection
}

func (g *guard) newCheck(ctx context.Context, managed manager) *check {
	s := g.known.Load()
	probe, need := s == nil || s.unknown || s.unsafe != nil || time.Since(s.probed) > probeEvery, g.needed(s)
	if !probe && need == 0 {
		return nil
	}
	c := new(check)
	if probe {
		c.info = append(c.info, goredis.NewInfoCmd(ctx, "info", "replication"), goredis.NewInfoCmd(ctx, "info", "memory"))
		if managed != byHand {
			c.info = append(c.info, goredis.NewInfoCmd(ctx, "info", "stats"))
		}
		if g.fixed == nil {
			c.online = goredis.NewIntCmd(ctx, "wait", 0, 1)
		}
	}
	switch {
	case s != nil && s.unknown:
		c.acked = goredis.NewIntCmd(ctx, "wait", 1, countMillis)
	case need > 0:
		c.acked = goredis.NewIntCmd(ctx, "wait", need, ackMillis)
	}
	return c
}

func (c *check) before(ctx context.Context, pipe goredis.Pipeliner) {
	if c != nil && c.online != nil {
		_ = pipe.Process(ctx, c.online)
	}
}

func (c *check) after(ctx context.Context, pipe goredis.Pipeliner) {
	if c == nil {
		return
	}
	if c.acked != nil {
		_ = pipe.Process(ctx, c.acked)
	}
	for _, section := range c.info {
		_ = pipe.Process(ctx, section)
	}
}

// judge turns into errors the grants that can't be relied on. The Locker then tries
// again, or cleans up.
func (g *guard) judge(c *check, managed manager, commands []command) {
	s := g.known.Load()
	if c.info != nil {
		s = c.probe(s, managed)
		g.known.Store(s)
	}
	unacked := c.shortfall(g.needed(s))
	for _, cmd := range commands {
		op := cmd.ops[0]
		switch {
		case !op.OK || !grants(op.Kind):
		case s.unsafe != nil && (op.Kind == batch.Acquire || op.Kind == batch.Enqueue):
			op.OK, op.Err = false, s.unsafe
		case unacked != nil:
			op.OK, op.Err = false, unacked
		}
	}
}

func (c *check) shortfall(need int) error {
	var acked int64
	if c.acked != nil {
		if err := c.acked.Err(); err != nil && isReply(err) && !strings.Contains(err.Error(), "replica") {
			return fmt.Errorf("%w: the primary has replicas but refuses WAIT, so a failover could lose a lock; allow WAIT, or accept the risk with WithReplicas(0): %w", lock.ErrUnsafe, err)
		}
		acked = c.acked.Val()
	}
	if acked < int64(need) {
		return fmt.Errorf("%d of %d Redis replicas acknowledged the write, so a failover could lose it (see redis.WithReplicas)", acked, need)
	}
	return nil
}
