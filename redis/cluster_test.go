package redis_test

import (
	"context"
	"net"
	"strings"
	"testing"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/lock/lock"
	"github.com/lock/lock/internal/testserver"
	"github.com/lock/lock/redis"
)

func openCluster(t *testing.T, nodes ...*testserver.Server) *lock.Locker {
	return open(t, goredis.NewClusterClient(&goredis.ClusterOptions{Addrs: testserver.Addrs(nodes), ReadTimeout: 2 * time.Second}), redis.OwnClient())
}

// partial keeps a Cluster serving its other slots when a primary is down.
var partial = testserver.Args("--cluster-require-full-coverage", "no")

func TestLocksWorkWhileTheirSlotIsHalfMoved(t *testing.T) {
	t.Parallel()
	ctx, nodes := t.Context(), testserver.RedisCluster(t)
	from, to := connect(t, nodes[0].Addr), connect(t, nodes[1].Addr)
	l := openCluster(t, nodes...)
	stays, moves, last := take(t, l, "{b}stays"), take(t, l, "{b}moves"), take(t, l, "{b}last")

	slot := from.ClusterKeySlot(ctx, "b").Val()
	host, port, _ := net.SplitHostPort(nodes[1].Addr)
	must(t, to.Do(ctx, "cluster", "setslot", slot, "importing", from.ClusterMyID(ctx).Val()).Err())
	must(t, from.Do(ctx, "cluster", "setslot", slot, "migrating", to.ClusterMyID(ctx).Val()).Err())
	must(t, from.Do(ctx, "migrate", host, port, "", 0, 5000, "keys", "lock:{b}moves", "lock:{b}last").Err())

	for _, h := range []*lock.Handle{stays, moves, take(t, l, "{b}new")} {
		must(t, h.Extend(ctx))
		must(t, h.Unlock(ctx))
	}

	for _, node := range []*goredis.Client{to, from, connect(t, nodes[2].Addr)} {
		must(t, node.Do(ctx, "cluster", "setslot", slot, "node", to.ClusterMyID(ctx).Val()).Err())
	}
	must(t, last.Unlock(ctx))
}

// A node that has just joined reports no slots, and the client would believe it for a minute.
func TestALockerGetsOverAMapWithNoSlots(t *testing.T) {
	t.Parallel()
	ctx, node := t.Context(), testserver.RedisClusterNode(t)
	admin, l := connect(t, node.Addr), openCluster(t, node)
	for _, name := range []string{"at the first load", "at a reload"} {
		h := l.Mutex(name, time.Minute)
		eventually(t, "the Locker has the empty map "+name, func() bool {
			_, err := h.TryLock(ctx)
			return err != nil && strings.Contains(err.Error(), "no nodes")
		})
		if _, err := h.TryLock(ctx); err == nil || !strings.Contains(err.Error(), node.Addr) {
			t.Errorf("TryLock = %v, want an error that names %s", err, node.Addr)
		}
		must(t, admin.ClusterAddSlotsRange(ctx, 0, 16383).Err())
		eventually(t, "the Locker finds the slots "+name, func() bool {
			ok, _ := h.TryLock(ctx)
			return ok
		})
		must(t, admin.ClusterDelSlotsRange(ctx, 0, 16383).Err())
	}
}

func TestImpatientCallersLeaveASilentPrimary(t *testing.T) {
	t.Parallel()
	ctx, nodes := t.Context(), testserver.RedisCluster(t, partial)
	l, heir := openCluster(t, nodes...), connect(t, nodes[1].Addr)
	must(t, take(t, l, "{b}").Unlock(ctx))

	nodes[0].Pause(t)
	slot, id := heir.ClusterKeySlot(ctx, "b").Val(), heir.ClusterMyID(ctx).Val()
	for _, node := range nodes[1:] {
		must(t, connect(t, node.Addr).Do(ctx, "cluster", "setslot", slot, "node", id).Err())
	}
	eventually(t, "the slot's new primary answers", func() bool {
		ctx, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
		defer cancel()
		_, _, err := l.Inspect(ctx, "{b}")
		return err == nil
	})
}

func TestANewLockerUsesThePrimariesThatAreUp(t *testing.T) {
	t.Parallel()
	nodes := testserver.RedisCluster(t, partial)
	nodes[0].Pause(t)
	for _, node := range nodes[1:] {
		admin := connect(t, node.Addr)
		eventually(t, "the first primary counts as failed", func() bool {
			return strings.Contains(admin.ClusterNodes(t.Context()).Val(), "master,fail ")
		})
	}
	take(t, openCluster(t, nodes[1:]...), "{a}") // on the last primary
}
