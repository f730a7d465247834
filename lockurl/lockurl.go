// Package lockurl opens a Locker from a URL, so that configuration chooses the
// store. It links every backend and its client: a program that needs only one is
// smaller with that backend's constructor.
package lockurl

import (
	"context"

	"github.com/lock/lock"
	"github.com/lock/lock/internal/storeurl"
)

// Open returns a Locker on the store that url names. The Locker owns its client,
// and closes it on Close.
//
//	redis://[user:password@]host[:port][/db]
//	redis+sentinel://[user:password@]host[:port],.../master[/db]
//	redis+cluster://[user:password@]host[:port],...
//	etcd://[user:password@]host[:port],...
//	postgres://[user:password@]host[:port],.../database
//	memory://
//
// For TLS, write rediss or etcds, with the PEM files cacert, cert and key as
// parameters if need be; Postgres has sslmode. The parameter prefix replaces the
// backend's default prefix, even if it is empty, and replicas is redis.WithReplicas.
// Other parameters go to the URL parser of go-redis or pgx. Each memory:// Locker
// has a store of its own.
//
// A malformed URL is [lock.ErrInvalid], and no error holds a password. Open
// contacts no server, except to log in to etcd, and ctx bounds only that.
func Open(ctx context.Context, url string) (*lock.Locker, error) {
	store, err := storeurl.Parse(url)
	if err != nil {
		return nil, err
	}
	return store.Open(ctx)
}
