package faults

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/lock/lock/internal/testserver"
)

// A sentinelGroup is a replicated Redis, whose nodes change roles.
type sentinelGroup struct {
	store
	t        *testing.T
	nodes    []*testserver.Server
	admins   map[*testserver.Server]*goredis.Client
	watchers []*goredis.SentinelClient
}

func startSentinel(t *testing.T, replicas int) *sentinelGroup {
	s := testserver.RedisSentinel(t, replicas)
	g := &sentinelGroup{store: storeOn(onRedis, s.Sentinels...), t: t, admins: map[*testserver.Server]*goredis.Client{}}
	g.Primary, g.nodes = s.MasterName, append(s.Replicas, s.Primary)
	for _, node := range g.nodes {
		g.admins[node] = redisAdmin(t, node.Addr)
	}
	for _, addr := range g.Addrs {
		w := goredis.NewSentinelClient(&goredis.Options{Addr: addr})
		t.Cleanup(func() { _ = w.Close() })
		g.watchers = append(g.watchers, w)
	}
	return g
}

func redisAdmin(t *testing.T, addr string) *goredis.Client {
	c := goredis.NewClient(&goredis.Options{Addr: addr})
	t.Cleanup(func() { _ = c.Close() })
	return c
}

// primary returns the node that all sentinels name, once they agree.
func (g *sentinelGroup) primary() *testserver.Server {
	var named []string
	eventually(g.t, time.Minute, "the sentinels agree", func() error {
		named = nil
		for _, w := range g.watchers {
			addr, err := w.GetMasterAddrByName(g.t.Context(), g.Primary).Result()
			if err != nil {
				return err
			}
			named = append(named, net.JoinHostPort(addr[0], addr[1]))
		}
		if named = slices.Compact(named); len(named) > 1 {
			return fmt.Errorf("they name %v", named)
		}
		return nil
	})
	return g.nodes[slices.Index(testserver.Addrs(g.nodes), named[0])]
}

func (g *sentinelGroup) awaitPromotion(old *testserver.Server) {
	eventually(g.t, time.Minute, "a replica is promoted", func() error {
		if g.primary() == old {
			return errors.New("none is")
		}
		return nil
	})
}

// awaitHealth waits until every other node replicates the primary, and is known to.
func (g *sentinelGroup) awaitHealth() {
	want := len(g.nodes) - 1
	eventually(g.t, time.Minute, "the group is whole", func() error {
		info, err := g.admins[g.primary()].Info(g.t.Context(), "replication").Result()
		if strings.Count(info, "state=online") != want {
			return errors.Join(errors.New(info), err)
		}
		for _, w := range g.watchers {
			replicas, err := w.Replicas(g.t.Context(), g.Primary).Result()
			unfit := func(r map[string]string) bool { return r["flags"] != "slave" || r["role-reported"] != "slave" }
			if len(replicas) != want || slices.ContainsFunc(replicas, unfit) {
				return errors.Join(fmt.Errorf("a sentinel sees %v", replicas), err)
			}
		}
		return nil
	})
	time.Sleep(1500 * time.Millisecond) // Lockers look for new replicas once a second
}

// crash kills the primary, after it has served for lag with its replicas cut off, and
// starts it again once it has been replaced.
func (g *sentinelGroup) crash(lag time.Duration) {
	old, ctx := g.primary(), g.t.Context()
	replicasLogIn := func(password string) {
		for node, admin := range g.admins {
			if node != old {
				must(g.t, admin.ConfigSet(ctx, "masterauth", password).Err())
			}
		}
	}
	if lag > 0 {
		replicasLogIn("wrong") // which keeps them from connecting again
		must(g.t, g.admins[old].ClientKillByFilter(ctx, "type", "replica").Err())
		time.Sleep(lag)
		if info := g.admins[old].Info(ctx, "replication").Val(); !strings.Contains(info, "connected_slaves:0") {
			g.t.Fatalf("replication is not cut: %s", info)
		}
	}
	old.Kill(g.t)
	replicasLogIn("")
	g.awaitPromotion(old)
	old.Start(g.t)
}

// freeze stops the primary until it has been replaced. It wakes with its clients
// connected and their requests waiting, and takes itself for the primary still.
func (g *sentinelGroup) freeze() {
	old := g.primary()
	old.Pause(g.t)
	g.awaitPromotion(old)
	old.Resume(g.t)
}
