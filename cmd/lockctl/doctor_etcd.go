package main

import (
	"context"
	"fmt"
	"strings"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/lock/lock/internal/storeurl"
)

func (r *report) etcd(ctx context.Context, store *storeurl.Etcd) error {
	client, err := store.Client(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	list := func() (*clientv3.MemberListResponse, error) {
		return client.MemberList(ctx, clientv3.WithSerializable())
	}
	members, err := list()
	if err != nil {
		return fmt.Errorf("connect to etcd: %w", err)
	}
	// Client.Status would dial again.
	status, err := etcdserverpb.NewMaintenanceClient(client.ActiveConnection()).Status(ctx, new(etcdserverpb.StatusRequest))
	version := "etcd " + status.GetVersion()
	if err != nil {
		version = "etcd, whose status is unknown: " + err.Error()
	}
	if err := r.server(version, func() error { _, err := list(); return err }); err != nil {
		return err
	}

	voters := 0
	for _, m := range members.Members {
		if !m.IsLearner {
			voters++
		}
	}
	if voters < 3 {
		r.warn(fmt.Sprintf("the cluster has %d of the 3 members that it takes to outlive one, so nothing can be locked or renewed while one is down", voters), "run 3 or 5 members")
	} else if len(client.Endpoints()) == 1 {
		r.warn("the URL has one endpoint, so locking stops if that is one member and it fails", "list them all: etcd://host,host,host")
	}
	for _, problem := range status.GetErrors() {
		fix := "see etcdctl endpoint status --cluster, and the members' logs"
		if strings.Contains(problem, "NOSPACE") {
			fix = "etcdctl compact, defrag and alarm disarm; then set --auto-compaction-retention"
		}
		r.warn("etcd reports: "+problem, fix)
	}
	r.etcdHistory(ctx, client, status.GetHeader().GetRevision())
	return nil
}

// etcdHistory looks for a cluster that never compacts. Each lock adds revisions, so
// it would fill up.
func (r *report) etcdHistory(ctx context.Context, client *clientv3.Client, revision int64) {
	const many = 100_000
	if revision > many {
		if _, err := client.Get(ctx, "lockctl-doctor", clientv3.WithRev(1)); err == nil {
			r.warn(fmt.Sprintf("none of %d revisions has been compacted, so etcd will slow down and fill up", revision), "start etcd with --auto-compaction-retention=1h")
		}
	}
}
