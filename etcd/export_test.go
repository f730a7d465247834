package etcd

import (
	"context"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/lock/lock/driver"
	"github.com/lock/lock/internal/batch"
)

// NewDriver is for the suite's cases that call a driver itself.
func NewDriver(client *clientv3.Client) driver.Driver {
	return newStore(client, config{prefix: "lock/"})
}

// Flush sends ops, which grant nothing, as one batch.
func Flush(ctx context.Context, client *clientv3.Client, prefix string, ops []*batch.Op) error {
	return newStore(client, config{prefix: prefix}).flush(ctx, ops)
}
