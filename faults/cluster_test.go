package faults

import (
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/lock/lock/internal/testserver"
)

// moveSlots moves the slots of the busiest names to each primary in turn, and lingers
// while they are half moved.
func moveSlots(t *testing.T) {
	c := cluster{t: t}
	nodes := testserver.RedisCluster(t)
	for _, node := range nodes {
		c.admins = append(c.admins, redisAdmin(t, node.Addr))
	}
	keys := []string{"{run}", "__lock:job:lock:job0"}
	for i := range hotNames {
		keys = append(keys, fmt.Sprint("lock:hot", i))
	}
	for i := range keptNames {
		keys = append(keys, fmt.Sprint("lock:kept", i))
	}
	owners := map[int]int{} // by slot
	for _, key := range keys {
		slot := int(c.admins[0].ClusterKeySlot(t.Context(), key).Val())
		owners[slot] = slices.IndexFunc([]int{1, 2, 3}, func(thirds int) bool { return slot < thirds*16384/3 })
	}

	f := startSteadyFleet(t, storeOn(onRedis, nodes...))
	for _, to := range []int{0, 1, 2, 0} {
		breathe()
		f.upset("slots moved", harmless, func() {
			for slot, from := range owners {
				if from != to {
					c.setSlot(to, slot, "importing", from)
					c.setSlot(from, slot, "migrating", to)
					c.migrateOne(slot, from, to)
				}
			}
			breathe()
			for slot, from := range owners {
				for from != to && c.migrateOne(slot, from, to) {
				}
				c.setSlot(to, slot, "node", to)
				c.setSlot(from, slot, "node", to)
				owners[slot] = to
			}
		})
	}
	f.stop().report(t)
}

// promoteClusterReplicas kills each primary in turn, two of them with replication cut first.
func promoteClusterReplicas(t *testing.T) {
	primaries := testserver.RedisCluster(t)
	var replicas []*goredis.Client
	for _, primary := range primaries {
		replicas = append(replicas, addClusterReplica(t, primary))
	}
	f := startSteadyFleet(t, storeOn(onRedis, primaries...))
	for i, primary := range primaries {
		breathe()
		f.upset("primary killed", harmless, func() {
			killPrimary(t, primary, time.Duration(i)*time.Second/2, replicas[i])
			eventually(t, time.Minute, "its replica is promoted", func() error {
				return reports(replicas[i].Info(t.Context(), "replication"), "role:master")
			})
		})
	}
	breathe()
	f.stop().report(t)
}

func addClusterReplica(t *testing.T, primary *testserver.Server) *goredis.Client {
	ctx, admin := t.Context(), redisAdmin(t, primary.Addr)
	node := testserver.RedisClusterNode(t, testserver.Args("--cluster-replica-validity-factor", "0"))
	replica := redisAdmin(t, node.Addr)
	primary.Meet(t, node)
	eventually(t, time.Minute, "the replica joins", func() error {
		return replica.ClusterReplicate(ctx, admin.ClusterMyID(ctx).Val()).Err()
	})
	eventually(t, time.Minute, "it replicates", func() error {
		return reports(admin.Info(ctx, "replication"), "state=online")
	})
	return replica
}

type cluster struct {
	t      *testing.T
	admins []*goredis.Client
}

func (c cluster) setSlot(on, slot int, state string, other int) {
	ctx := c.t.Context()
	must(c.t, c.admins[on].Do(ctx, "cluster", "setslot", slot, state, c.admins[other].ClusterMyID(ctx).Val()).Err())
}

// migrateOne moves one of the slot's keys, at random, and reports whether it had any.
func (c cluster) migrateOne(slot, from, to int) bool {
	keys, err := c.admins[from].ClusterGetKeysInSlot(c.t.Context(), slot, 100).Result()
	must(c.t, err)
	if len(keys) == 0 {
		return false
	}
	host, port, _ := net.SplitHostPort(c.admins[to].Options().Addr)
	must(c.t, c.admins[from].Migrate(c.t.Context(), host, port, keys[rand.IntN(len(keys))], 0, 10*time.Second).Err())
	return true
}
