package checkup

import (
	"context"
	"sync"

	goredis "github.com/redis/go-redis/v9"

	"github.com/lock/lock/internal/storeurl"
)

func (r *Report) redis(ctx context.Context, s *storeurl.Redis) error {
	client := s.Client()
	defer client.Close()
	cluster, ok := client.(*goredis.ClusterClient)
	if !ok {
		return r.redisPrimary(ctx, client, s.Replicas)
	}
	var mu sync.Mutex
	return cluster.ForEachMaster(ctx, func(ctx context.Context, primary *goredis.Client) error {
		mu.Lock()
		defer mu.Unlock()
		return r.redisPrimary(ctx, primary, s.Replicas)
	})
}

func (r *Report) redisPrimary(ctx context.Context, client goredis.UniversalClient, acks int) error {
	r.warnIf(goredis.IsPermissionError(client.Publish(ctx, "__lock:wake:doctor", "").Err()),
		"the user may not use channels, so waiters poll and a forced unlock is noticed late", "add &__lock:* +publish +subscribe to its ACL")

	info := goredis.NewInfoCmd(ctx, "info")
	if err := client.Process(ctx, info); err != nil {
		return err
	}
	r.Version = "Redis " + info.Item("Server", "redis_version")
	if valkey := info.Item("Server", "valkey_version"); valkey != "" {
		r.Version = "Valkey " + valkey
	}
	policy, replicas := info.Item("Memory", "maxmemory_policy"), info.Item("Replication", "connected_slaves")
	r.warnIf(policy != "noeviction", "maxmemory-policy is "+policy+", so Redis may evict locks when it is full", "set maxmemory-policy noeviction")
	r.warnIf(info.Item("Replication", "role") != "master", "this server is a replica", "connect to the primary")
	r.warnIf(info.Item("Persistence", "aof_enabled") == "0",
		"appendonly is off, so a restart loses held locks and the latest job records", "set appendonly yes and appendfsync always, or guard writes with --fence")
	r.warnIf(acks == 0 && replicas != "0", "replicas=0 in the URL lets a failover lose locks", "remove that parameter")
	r.warnIf(acks < 0 && replicas != "0" && replicas != "1",
		"of "+replicas+" replicas, one that lacks a lock may be promoted", "add replicas="+replicas+" to the URL, if locks may stop while any replica is down")

	// Managed services deny CONFIG, and choose this themselves.
	fsync := client.ConfigGet(ctx, "appendfsync").Val()["appendfsync"]
	r.warnIf(info.Item("Persistence", "aof_enabled") == "1" && fsync != "" && fsync != "always",
		"appendfsync is "+fsync+", so a crash of the machine loses the latest locks", "set appendfsync always, or guard writes with --fence")
	return nil
}
