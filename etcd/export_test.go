package etcd

import (
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/lock/lock/driver"
)

// NewDriver is for the suite's cases that call a driver itself.
func NewDriver(client *clientv3.Client) driver.Driver {
	return newStore(client, config{prefix: "lock/"})
}
