package redis

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/lock/lock"
	"github.com/lock/lock/driver"
	"github.com/lock/lock/internal/batch"
	"github.com/lock/lock/internal/sleep"
)

// A cluster has a node for each primary and follows redirections itself, because
// WAIT must share a connection with the writes it covers, and so that a shard that
// is down holds up no other's batches.
type cluster struct {
	store  *store
	client *goredis.ClusterClient

	// The client blocks, deaf to its context, until it has first loaded the slots.
	loader *batch.Queue
	loaded atomic.Bool

	mu    sync.Mutex
	nodes map[target]*node // nil once closed
}

// A target is a primary: the slot's own, or one that a moving slot was traced to.
type target struct {
	owner  *goredis.Client
	traced string
}

func newCluster(s *store, client *goredis.ClusterClient) *cluster {
	c := &cluster{store: s, client: client, nodes: map[target]*node{}}
	c.loader = batch.New(batch.Config{Store: describe(client), Workers: 1, Size: 1 << 16, Flush: c.load})
	return c
}

func (c *cluster) load(ctx context.Context, _ []*batch.Op) error {
	// Any key will do, even one whose primary is down.
	if _, err := c.ownerOf(ctx, ""); err != nil && !errors.Is(err, goredis.ErrClusterTopologyUnhealthy) {
		return err
	}
	c.loaded.Store(true)
	return nil
}

func (c *cluster) ownerOf(ctx context.Context, key string) (*goredis.Client, error) {
	owner, err := c.client.MasterForKey(ctx, key)
	if err != nil {
		// A node that has just joined reports no slots, and the client keeps a map for a minute.
		c.client.ReloadState(ctx)
		return nil, fmt.Errorf("%s: %w", describe(c.client), err)
	}
	return owner, nil
}

func (c *cluster) Do(ctx context.Context, op batch.Op) (batch.Result, error) {
	began := time.Now()
	if !c.loaded.Load() {
		if _, err := c.loader.Do(ctx, batch.Op{Kind: batch.Inspect, Claim: op.Claim}); err != nil {
			return batch.Result{}, err
		}
	}
	var traced string
	for hop := 0; ; hop++ {
		owner, err := c.ownerOf(ctx, c.store.key(&op))
		if err != nil {
			return batch.Result{}, err
		}
		n := c.node(target{owner: owner, traced: traced})
		if n == nil {
			return batch.Result{}, lock.ErrClosed
		}
		res, err := n.Do(ctx, op)
		if err == nil {
			return res, nil
		}

		// The server ran nothing if it redirects, so the op can be sent again.
		asked, ask := goredis.IsAskError(err)
		_, moved := goredis.IsMovedError(err)
		switch {
		case ask:
			traced = asked
		case goredis.IsTryAgainError(err):
			traced = owner.Options().Addr
		default: // a caller's deadline too, which may be the only sign of a silent primary
			traced = ""
			c.client.ReloadState(ctx)
		}
		if traced == "" && !moved || time.Since(began) > driver.Timeout/2 {
			return res, err
		}
		if (moved || hop > 0) && !sleep.For(ctx, 10*time.Millisecond) {
			return res, ctx.Err()
		}
	}
}

func (c *cluster) node(t target) *node {
	if t.traced != "" {
		t.owner = nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	n := c.nodes[t]
	if n == nil && c.nodes != nil {
		addr := t.traced
		if t.owner != nil {
			addr = t.owner.Options().Addr
		}
		n = newNode(c.store, "Redis at "+addr, func(ctx context.Context) (goredis.UniversalClient, error) {
			if t.owner != nil {
				return t.owner, nil
			}
			return c.primaryAt(ctx, t.traced)
		})
		n.migrating = t.traced != ""
		n.slotted.Store(true)
		c.nodes[t] = n
	}
	return n
}

func (c *cluster) primaryAt(ctx context.Context, addr string) (goredis.UniversalClient, error) {
	var found atomic.Pointer[goredis.Client]
	err := c.client.ForEachMaster(ctx, func(_ context.Context, primary *goredis.Client) error {
		if primary.Options().Addr == addr {
			found.Store(primary)
		}
		return nil
	})
	if primary := found.Load(); primary != nil || err != nil {
		return primary, err
	}
	return nil, fmt.Errorf("the lock's slot is moving to %s, which has no slots yet", addr)
}

func (c *cluster) Close() {
	c.mu.Lock()
	nodes := c.nodes
	c.nodes = nil
	c.mu.Unlock()

	var closing sync.WaitGroup
	closing.Go(c.loader.Close)
	for _, n := range nodes {
		closing.Go(n.Close)
	}
	closing.Wait()
}
