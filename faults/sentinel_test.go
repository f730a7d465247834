package faults

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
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
		// At one second, which is how often it pings, a sentinel can find a new primary
		// down before its first ping, and promote the old one that came back empty.
		must(t, w.Set(t.Context(), g.Primary, "down-after-milliseconds", "3000").Err())
		logOnFailure(t, addr, w.PSubscribe(t.Context(), "*"))
	}
	return g
}

// logOnFailure keeps a sentinel's events, without which a failure is hard to explain.
func logOnFailure(t *testing.T, addr string, events *goredis.PubSub) {
	var log strings.Builder
	var reading sync.WaitGroup
	reading.Go(func() {
		for e := range events.Channel() {
			fmt.Fprintln(&log, now(), e.Channel, e.Payload)
		}
	})
	t.Cleanup(func() {
		_ = events.Close()
		if reading.Wait(); t.Failed() {
			t.Logf("the sentinel at %s said:\n%s", addr, &log)
		}
	})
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
			unfit := func(r map[string]string) bool { return r["flags"] != "slave" }
			if len(replicas) != want || slices.ContainsFunc(replicas, unfit) {
				return errors.Join(fmt.Errorf("a sentinel sees %v", replicas), err)
			}
		}
		return nil
	})
	time.Sleep(replicasNoticed)
}

// crash kills the primary, and starts it again once it has been replaced.
func (g *sentinelGroup) crash(lag time.Duration) {
	old := g.primary()
	replicas := maps.Clone(g.admins)
	delete(replicas, old)
	killPrimary(g.t, old, lag, slices.Collect(maps.Values(replicas))...)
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
