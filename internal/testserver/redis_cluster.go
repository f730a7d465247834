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
	nodes := make([]*Server, size)
	for i := range nodes {
		nodes[i] = newClusterNode(t, opts)
	}
	startAll(t, nodes...)

	ctx := context.Background()
	for i, node := range nodes {
		must(t, node.withRedis(func(c *redis.Client) error {
			_, err := c.Pipelined(ctx, func(p redis.Pipeliner) error {
				p.Do(ctx, "cluster", "set-config-epoch", i+1)
				p.Do(ctx, "cluster", "addslotsrange", i*slots/size, (i+1)*slots/size-1)
				return nil
			})
			return err
		}))
		for _, earlier := range nodes[:i] {
			node.Meet(t, earlier)
		}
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

// RedisClusterNode starts a Cluster node that has no slots and knows no other node.
func RedisClusterNode(t testing.TB, opts ...Option) *Server {
	t.Helper()
	s := newClusterNode(t, opts)
	s.Start(t)
	return s
}

// Meet introduces one Cluster node to another. Their gossip takes a while after that.
func (s *Server) Meet(t testing.TB, other *Server) {
	t.Helper()
	must(t, s.withRedis(func(c *redis.Client) error {
		return c.Do(context.Background(), "cluster", "meet", loopback, other.port, other.busPort).Err()
	}))
}

func newClusterNode(t testing.TB, opts []Option) *Server {
	t.Helper()
	busPort := reservePort(t)
	cluster := Args("--cluster-enabled", "yes", "--cluster-port", busPort,
		"--cluster-announce-ip", loopback, "--cluster-node-timeout", "2000")
	s := newRedis(t, "", append([]Option{cluster}, opts...))
	s.busPort = busPort
	return s
}
