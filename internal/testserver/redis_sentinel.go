package testserver

import (
	"context"
	"fmt"
	"testing"

	"github.com/redis/go-redis/v9"
)

// A Sentinel is a replicated Redis watched by three sentinels.
type Sentinel struct {
	// MasterName is the name that clients ask the sentinels for.
	MasterName string
	// Primary and Replicas are the data nodes, by the roles they started in.
	Primary  *Server
	Replicas []*Server
	// Sentinels are the watchers. They share the nodes' password and TLS setting.
	Sentinels []*Server
}

// RedisSentinel starts a primary, its replicas and three sentinels, and waits
// until a failover is possible. One begins after a second of silence.
func RedisSentinel(t testing.TB, replicas int, opts ...Option) *Sentinel {
	t.Helper()
	const watchers, quorum = 3, 2
	g := &Sentinel{MasterName: "lock", Primary: Redis(t, opts...)}
	for range replicas {
		g.Replicas = append(g.Replicas, RedisReplica(t, g.Primary, opts...))
	}

	config := fmt.Sprintf(`sentinel monitor %[1]s %[2]s %[3]s %[4]d
sentinel down-after-milliseconds %[1]s 1000
sentinel failover-timeout %[1]s 3000
`, g.MasterName, loopback, g.Primary.port, quorum)
	if password := g.Primary.opts.password; password != "" {
		config += fmt.Sprintf("sentinel auth-pass %s %q", g.MasterName, password)
	}
	for range watchers {
		s := newRedisProcess(t, config, []Option{inherit(g.Primary)})
		s.command.args = append(s.command.args, "--sentinel")
		g.Sentinels = append(g.Sentinels, s)
	}
	startAll(t, g.Sentinels...)

	want := fmt.Sprintf("slaves=%d,sentinels=%d", replicas, watchers)
	for _, s := range g.Sentinels {
		s.await(t, "find the other nodes", func(ctx context.Context) error {
			return s.withRedis(func(c *redis.Client) error { return contains(c.Info(ctx, "sentinel"), want) })
		})
	}
	return g
}
