package checkup

import (
	"context"
	"errors"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/lock/lock/internal/storeurl"
)

// manyRevisions is more than a server that compacts is likely to have before it first does.
const manyRevisions = 100_000

func (r *Report) etcd(ctx context.Context, s *storeurl.Etcd) error {
	client, err := s.Client(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	members, err := client.MemberList(ctx)
	if err != nil {
		return err
	}
	r.warnIf(len(members.Members) < 3, "the cluster has fewer than three members, so locks stop when one is down", "run three or five")
	r.warnIf(len(members.Members) > 1 && len(client.Endpoints()) == 1, "the URL names one endpoint", "list every member, unless that one is a load balancer")

	status, err := client.Status(ctx, client.Endpoints()[0])
	if err != nil {
		return err
	}
	r.Version = "etcd " + status.Version
	for _, alarm := range status.Errors {
		r.warnIf(true, "etcd reports: "+alarm, "for NOSPACE, compact, defragment and run etcdctl alarm disarm")
	}

	_, err = client.Get(ctx, "lock/", clientv3.WithRev(1))
	r.warnIf(err == nil && status.Header.Revision > manyRevisions,
		"history has never been compacted, so etcd will fill up and refuse locks", "start etcd with --auto-compaction-retention=1h")
	if errors.Is(err, rpctypes.ErrCompacted) {
		return nil
	}
	return err
}
