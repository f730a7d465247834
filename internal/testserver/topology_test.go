package testserver_test

import (
	"net"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/lock/lock/internal/testserver"
)

func TestRedisReplicaAcknowledgesWrites(t *testing.T) {
	t.Parallel()
	primary := testserver.Redis(t, testserver.Password("secret"), testserver.TLS())
	replica := testserver.RedisReplica(t, primary)
	c := redisClient(primary)
	defer c.Close()
	check(t, c.Set(t.Context(), "mark", "", 0).Err())
	if n, err := c.Wait(t.Context(), 1, 5*time.Second).Result(); n != 1 {
		t.Fatalf("WAIT = %d, %v; want 1", n, err)
	}
	redisStore.wantWritten(t, replica, true)
}

func TestRedisSentinelPromotesTheReplica(t *testing.T) {
	t.Parallel()
	g := testserver.RedisSentinel(t, 1, testserver.Password("secret"))
	c := redis.NewSentinelClient(&redis.Options{Addr: g.Sentinels[0].Addr, Password: "secret"})
	defer c.Close()
	g.Sentinels[0].Kill(t)
	g.Sentinels[0].Start(t)
	g.Primary.Kill(t)
	eventually(t, "the replica is the primary", func() bool {
		addr, err := c.GetMasterAddrByName(t.Context(), g.MasterName).Result()
		return err == nil && net.JoinHostPort(addr[0], addr[1]) == g.Replicas[0].Addr
	})

	// It must come back in its new role.
	g.Replicas[0].Kill(t)
	g.Replicas[0].Start(t)
	check(t, writeRedis(t.Context(), g.Replicas[0]))
}

func TestRedisClusterNodeKeepsItsSlots(t *testing.T) {
	t.Parallel()
	nodes := testserver.RedisCluster(t)
	c := redis.NewClusterClient(&redis.ClusterOptions{Addrs: testserver.Addrs(nodes)})
	defer c.Close()
	for _, key := range []string{"b", "c", "a"} { // one for each node
		check(t, c.Set(t.Context(), key, "", 0).Err())
	}

	nodes[0].Kill(t)
	nodes[0].Start(t)
	first := redisClient(nodes[0])
	defer first.Close()
	eventually(t, "the node serves its slots, empty", func() bool {
		return first.SetNX(t.Context(), "b", "", 0).Val()
	})
}

func TestEtcdClusterRestartsOneMemberAtATime(t *testing.T) {
	t.Parallel()
	members := testserver.EtcdCluster(t)
	check(t, writeEtcd(t.Context(), members[0]))
	for _, s := range members {
		s.Kill(t)
	}
	for _, s := range members {
		s.Start(t)
	}
	etcdStore.wantWritten(t, members[2], true)
}

func TestPostgresStandbyFollowsThePrimary(t *testing.T) {
	t.Parallel()
	primary := testserver.Postgres(t, testserver.Password("secret"), testserver.TLS())
	standby := testserver.PostgresStandby(t, primary)
	standby.Kill(t)
	check(t, writePostgres(t.Context(), primary))
	standby.Start(t)
	eventually(t, "the standby has the table", func() bool {
		ok, err := askPostgres(t.Context(), standby, "select pg_is_in_recovery() and to_regclass('mark') is not null")
		check(t, err)
		return ok
	})
}

func TestPgBouncerReachesPostgres(t *testing.T) {
	t.Parallel()
	pg := testserver.Postgres(t, testserver.Password("secret"))
	check(t, writePostgres(t.Context(), pg))
	for _, mode := range []string{"session", "transaction"} {
		postgresStore.wantWritten(t, testserver.PgBouncer(t, pg, mode), true)
	}
}
