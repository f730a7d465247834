package redis

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/lock/lock"
	"github.com/lock/lock/internal/batch"
)

const (
	// dropAfter is how long a replica that has gone quiet is still waited for. It
	// outlasts the step of a failover in which one replica has been promoted, and the
	// others still follow the old primary.
	dropAfter = 5 * time.Second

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

// A manager is what carries out failovers.
type manager int

const (
	byHand manager = iota // or by a service that we can't see
	bySentinel
	byCluster
)

// server is what a probe found out. It is never changed once stored.
type server struct {
	probed     time.Time
	history    string // the replication id, which changes with the primary
	replicated bool
	unknown    bool // whether it is replicated: INFO is denied, and WAIT has yet to be tried
	unsafe     error

	// Under Sentinel, which may promote any replica, all must acknowledge.
	replicas   int
	shortSince time.Time // when fewer were first seen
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

// prompt matches a replica that has reported in the last two seconds.
var prompt = regexp.MustCompile(`\blag=[01]\b`)

// probe reads the answers to a probe. Those that the server denied read as empty.
func (c *check) probe(earlier *server, managed manager) *server {
	info := map[string]map[string]string{}
	for _, section := range c.info {
		maps.Copy(info, section.Val())
	}
	number := func(section, field string) int64 {
		n, _ := strconv.ParseInt(info[section][field], 10, 64)
		return n
	}
	s := &server{probed: time.Now(), history: info["Replication"]["master_replid"]}

	// A replica that has gone quiet may still be promoted, so a primary stays
	// replicated. A new primary starts afresh, or it could never take over alone.
	same := earlier != nil && (s.history == "" || s.history == earlier.history)
	s.replicated = same && earlier.replicated ||
		c.online != nil && c.online.Val() > 0 || c.acked != nil && c.acked.Val() > 0
	for field, value := range info["Replication"] {
		online := strings.HasPrefix(field, "slave") && strings.Contains(value, "state=online")
		s.replicated = s.replicated || online
		if online && managed == bySentinel && prompt.MatchString(value) {
			s.replicas++
		}
	}
	if same && s.replicas < earlier.replicas {
		if since := cmp.Or(earlier.shortSince, s.probed); time.Since(since) < dropAfter {
			s.replicas, s.shortSince = earlier.replicas, since
		}
	}
	// Where failover is automatic, a primary that lost its replicas before we came
	// counts too. Elsewhere we don't ask for Stats, which could be a backup's trace.
	if number("Replication", "repl_backlog_active") == 1 && number("Stats", "sync_full")+number("Stats", "sync_partial_ok") > 0 {
		s.replicated = true
	}

	if !s.replicated && len(info) == 0 && c.online != nil && c.online.Err() == nil {
		s.unknown = earlier == nil || earlier.unknown && c.acked == nil
	}

	used, limit, policy := number("Memory", "used_memory"), number("Memory", "maxmemory"), info["Memory"]["maxmemory_policy"]
	switch {
	case info["Replication"]["role"] == "slave":
		s.unsafe = fmt.Errorf("%w: this Redis is a replica, whose locks its primary doesn't know of", lock.ErrUnsafe)
	case limit > 0 && policy != "noeviction" && used >= limit/10*9:
		s.unsafe = fmt.Errorf("%w: Redis uses %d%% of maxmemory under maxmemory-policy %s, so it may evict a lock; set noeviction or add memory",
			lock.ErrUnsafe, used*100/limit, policy)
	}
	return s
}
