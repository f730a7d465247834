// Package redis keeps locks in Redis or Valkey: one server, Sentinel or Cluster.
//
// A lock is the string key prefix + name, which holds the owner's token. It is
// taken with SET NX PX, and released and extended by a script that compares the
// token first. Laravel, redsync and redislock use the same shape, so on the same
// key they exclude this package and are excluded by it.
//
// Once a primary is known to have replicas, a lock counts only when one of them
// has acknowledged it. Set-ups that lose locks in normal running are refused with
// [lock.ErrUnsafe]: a Ring, and a server that is about to evict keys.
package redis

import (
	"fmt"

	goredis "github.com/redis/go-redis/v9"

	"github.com/lock/lock"
)

// New returns a Locker that keeps its locks where client points. It does no I/O,
// and client needs no special settings.
func New(client goredis.UniversalClient, opts ...Option) *lock.Locker {
	cfg := config{prefix: "lock:"}
	for _, opt := range opts {
		opt(&cfg)
	}
	return lock.New(newStore(client, cfg))
}

// Option configures [New].
type Option func(*config)

type config struct {
	prefix    string
	replicas  *int // nil: by what the server has
	wrapToken func(string) string
	ownClient bool
}

// WithPrefix sets what goes before a name to make its key. The default is "lock:".
func WithPrefix(prefix string) Option { return func(c *config) { c.prefix = prefix } }

// WithReplicas sets how many replicas must acknowledge a lock before it counts.
// By default, if the primary is known to have any, it is one; or for a Sentinel
// client, all that were working in the last 5 seconds. With 0, a failover can give
// a lock two holders.
func WithReplicas(n int) Option { return func(c *config) { c.replicas = &n } }

// WithPHPTokens writes each token as a PHP-serialized string, for keys whose
// values a PHP program unserializes. Package laravel sets it.
func WithPHPTokens() Option {
	return func(c *config) {
		c.wrapToken = func(token string) string { return fmt.Sprintf(`s:%d:"%s";`, len(token), token) }
	}
}

// OwnClient makes [lock.Locker.Close] close the client too.
func OwnClient() Option { return func(c *config) { c.ownClient = true } }
