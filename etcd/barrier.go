package etcd

import (
	"context"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// A barrier stops a transaction that got no answer from being applied late, when it
// could bring back a holder that has been released since.
//
// Every transaction requires that the Locker's barrier key has not been written
// since it was made, and after one that got no answer the key is written before
// anything else is sent. The key outlasts the leases that the lost transaction
// names, and without those etcd refuses it anyway.
type barrier struct {
	client *clientv3.Client
	leases *leases
	key    string

	mu       sync.Mutex
	revision int64 // the key is not known to have been written after it
	lost     int   // transactions that got no answer
	stopped  int   // how many of those can no longer be applied
	until    time.Time
}

// noteLost records a lost transaction whose leases were for ttl at most.
func (b *barrier) noteLost(ttl time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.lost++
	if until := time.Now().Add(term(ttl)); until.After(b.until) {
		b.until = until
	}
}

// pass stops any lost transactions, and returns the condition for a new one.
func (b *barrier) pass(ctx context.Context) (clientv3.Cmp, error) {
	b.mu.Lock()
	revision, lost, due, until := b.revision, b.lost, b.lost > b.stopped, b.until
	b.mu.Unlock()
	if due {
		l, err := b.leases.get(ctx, time.Now(), max(time.Until(until), time.Second))
		if err != nil {
			return clientv3.Cmp{}, err
		}
		written, err := ask(ctx, func(ctx context.Context) (*clientv3.PutResponse, error) {
			return b.client.Put(ctx, b.key, "", clientv3.WithLease(l.id))
		})
		if err != nil {
			return clientv3.Cmp{}, err
		}
		revision = written.Header.Revision
		b.mu.Lock()
		b.revision, b.stopped = revision, max(b.stopped, lost)
		b.mu.Unlock()
	}
	return clientv3.Compare(clientv3.ModRevision(b.key), "<", revision+1), nil
}

// catchUp lets new transactions pass, after one may have been stopped at revision.
func (b *barrier) catchUp(revision int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.revision = revision
}
