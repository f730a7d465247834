// Package etcd keeps locks in etcd.
//
// Each holder and waiter of a name has a key under prefix + name + "/", and the
// key that was created first holds the lock. "etcdctl lock" and concurrency.Mutex
// use the same layout, so on the same prefix they exclude this package and are
// excluded by it.
//
// Keys hang on leases that many locks share and that are never kept alive. So etcd
// itself frees a lock whose holder is dead, frozen or cut off: never before its
// TTL, and within 3 seconds after it unless the cluster elects a new leader.
package etcd

import (
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/lock/lock"
)

// New returns a Locker that keeps its locks where client points. It does no I/O,
// and client needs no special settings.
func New(client *clientv3.Client, opts ...Option) *lock.Locker {
	cfg := config{prefix: "lock/"}
	for _, opt := range opts {
		opt(&cfg)
	}
	return lock.New(newStore(client, cfg))
}

// Option configures [New].
type Option func(*config)

type config struct {
	prefix    string
	ownClient bool
}

// WithPrefix sets what every key starts with. The default is "lock/".
func WithPrefix(prefix string) Option { return func(c *config) { c.prefix = prefix } }

// OwnClient makes [lock.Locker.Close] close the client too.
func OwnClient() Option { return func(c *config) { c.ownClient = true } }
