package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	goredis "github.com/redis/go-redis/v9"

	"github.com/lock/lock/internal/storeurl"
)

func (r *report) redis(ctx context.Context, store *storeurl.Redis) error {
	client := store.Client()
	defer client.Close()
	ping := func() error { return client.Ping(ctx).Err() }
	if err := ping(); err != nil {
		return fmt.Errorf("connect to Redis: %w", err)
	}
	info := client.InfoMap(ctx)
	version := "Redis " + cmp.Or(info.Item("Server", "redis_version"), "of unknown version")
	if valkey := info.Item("Server", "valkey_version"); valkey != "" {
		version = "Valkey " + valkey
	}
	if err := r.server(version, ping); err != nil {
		return err
	}

	cluster, ok := client.(*goredis.ClusterClient)
	if !ok {
		if info.Item("Cluster", "cluster_enabled") == "1" {
			r.warn("the server is one node of a Cluster, and refuses most names", "start the URL with redis+cluster://")
		}
		r.redisNode(ctx, client, "", store.Replicas)
		return nil
	}
	var printing sync.Mutex
	return cluster.ForEachMaster(ctx, func(ctx context.Context, node *goredis.Client) error {
		printing.Lock()
		defer printing.Unlock()
		r.redisNode(ctx, node, node.Options().Addr+": ", store.Replicas)
		return nil
	})
}

func (r *report) redisNode(ctx context.Context, node goredis.UniversalClient, where string, acks int) {
	warn := func(problem, fix string) { r.warn(where+problem, fix) }
	if err := node.Publish(ctx, "__lock:wake:doctor", "").Err(); goredis.IsPermissionError(err) {
		warn("the user may not use channels, so waiters and holders may hear of changes late", "ACL SETUSER user &__lock:* +publish +subscribe")
	}
	info := node.InfoMap(ctx)
	if err := info.Err(); err != nil {
		_, denied := errors.AsType[goredis.Error](err)
		if denied {
			warn("INFO is denied, so eviction and replication can't be checked", "ACL SETUSER user +info")
		} else {
			warn("INFO failed: "+err.Error(), "check that the server is up")
		}
		return
	}

	if policy := info.Item("Memory", "maxmemory_policy"); policy != "noeviction" && policy != "" {
		when := "when memory is full"
		if info.Item("Memory", "maxmemory") == "0" {
			when = "once maxmemory is set"
		}
		warn("maxmemory-policy is "+policy+", which evicts locks "+when, "CONFIG SET maxmemory-policy noeviction, or give locks a server of their own")
	}
	if info.Item("Persistence", "aof_enabled") == "0" {
		warn("appendonly is off, so a restart forgets held locks and which ticks have run", "CONFIG SET appendonly yes, and appendfsync always")
	} else if fsync := node.ConfigGet(ctx, "appendfsync").Val()["appendfsync"]; fsync != "always" && fsync != "" {
		warn("appendfsync is "+fsync+", so a power cut forgets the latest locks", "CONFIG SET appendfsync always")
	}
	if info.Item("Replication", "role") == "slave" {
		warn("the server is a replica", "connect to the primary, or through Sentinel")
	} else if acks == 0 && info.Item("Replication", "connected_slaves") != "0" {
		warn("replicas=0 waits for no replica, so a failover can give a lock two holders", "take replicas=0 out of the URL")
	}
}
