package redis_test

import (
	"net"
	"testing"

	goredis "github.com/redis/go-redis/v9"

	"github.com/lock/lock"
	"github.com/lock/lock/internal/testserver"
	"github.com/lock/lock/redis"
)

func TestLocksWorkWhileTheirSlotIsHalfMoved(t *testing.T) {
	t.Parallel()
	ctx, nodes := t.Context(), testserver.RedisCluster(t)
	from, to := connect(t, nodes[0].Addr), connect(t, nodes[1].Addr)
	l := open(t, goredis.NewClusterClient(&goredis.ClusterOptions{Addrs: testserver.Addrs(nodes)}), redis.OwnClient())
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
