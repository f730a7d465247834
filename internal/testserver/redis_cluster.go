package testserver

import (
	"context"
	"testing"

	"github.com/redis/go-redis/v9"
)

// RedisCluster starts three primaries, each with a third of the slots in order.
// A restarted node keeps its slots and loses its keys.
func RedisCluster(t testing.TB, opts ...Option) []*Server {
	t.Helper()
	const size, slots = 3, 16384
	nodes, busPorts := make([]*Server, size), make([]string, size)
	for i := range nodes {
		busPorts[i] = reservePort(t)
		cluster := Args("--cluster-enabled", "yes", "--cluster-port", busPorts[i],
			"--cluster-announce-ip", loopback, "--cluster-node-timeout", "2000")
		nodes[i] = newRedis(t, "", append([]Option{cluster}, opts...))
	}
	startAll(t, nodes...)

	ctx := context.Background()
	for i, node := range nodes {
		must(t, node.withRedis(func(c *redis.Client) error {
			_, err := c.Pipelined(ctx, func(p redis.Pipeliner) error {
				p.Do(ctx, "cluster", "set-config-epoch", i+1)
				p.Do(ctx, "cluster", "addslotsrange", i*slots/size, (i+1)*slots/size-1)
				for j, earlier := range nodes[:i] {
					p.Do(ctx, "cluster", "meet", loopback, earlier.port, busPorts[j])
				}
				return nil
			})
			return err
		}))
	}
	for _, node := range nodes {
		node.await(t, "join the cluster", func(ctx context.Context) error {
			return node.withRedis(func(c *redis.Client) error {
				return contains(c.ClusterInfo(ctx), "cluster_state:ok\r\ncluster_slots_assigned:16384\r\n")
			})
		})
	}
	return nodes
}
