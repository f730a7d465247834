package etcd

import (
	"context"
	"sync"
	"sync/atomic"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/lock/lock/driver"
	"github.com/lock/lock/internal/sleep"
)

// notices is a Locker's watches: two for each waiter, on the key just ahead of it,
// and one for all evictions. They only save time: heartbeats and renewals find out
// the same things.
type notices struct {
	client   *clientv3.Client
	listener driver.Listener
	evicted  string // what the keys of eviction notices start with
	life     context.Context
	end      context.CancelFunc
	running  sync.WaitGroup

	mu      sync.Mutex
	since   int64 // the revision after which evictions are watched; 0 until they are
	waiters map[string]*waiter
}

type waiter struct {
	ahead         string
	stop          context.CancelFunc
	gone, movedUp atomic.Bool
}

func newNotices(client *clientv3.Client, evicted string) *notices {
	n := &notices{client: client, evicted: evicted, waiters: map[string]*waiter{}}
	n.life, n.end = context.WithCancel(clientv3.WithRequireLeader(context.Background()))
	return n
}

// watchEvictions sees to it that no eviction after revision goes unnoticed.
func (n *notices) watchEvictions(revision int64) {
	n.mu.Lock()
	since := n.since
	if since == 0 && n.life.Err() == nil {
		n.since = revision
		n.running.Go(func() { n.relayEvictions(revision + 1) })
	}
	missed := revision < since // a later grant was answered first
	if missed {
		n.since = revision
	}
	n.mu.Unlock()
	if missed {
		n.listener.Recheck()
	}
}

func (n *notices) relayEvictions(from int64) {
	for ok := true; ok; ok, from = sleep.For(n.life, driver.Heartbeat), 0 {
		// Progress reports keep a reconnect from replaying all of history.
		for r := range n.client.Watch(n.life, n.evicted, clientv3.WithPrefix(), clientv3.WithRev(from),
			clientv3.WithFilterDelete(), clientv3.WithCreatedNotify(), clientv3.WithProgressNotify()) {
			if r.Created && from == 0 { // after a compaction or an election broke the last watch
				n.listener.Recheck()
			}
			for _, event := range r.Events {
				n.listener.Dropped(string(event.Kv.Value), driver.ErrEvicted)
			}
		}
	}
}

// watchAhead has a waiter woken when the key ahead of it is deleted.
func (n *notices) watchAhead(token, ahead string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if old := n.waiters[token]; old != nil {
		if old.ahead == ahead {
			return
		}
		old.stop()
	}
	if n.life.Err() != nil {
		return
	}
	ctx, stop := context.WithCancel(n.life)
	w := &waiter{ahead: ahead, stop: stop}
	n.waiters[token] = w
	// etcd serves a watch from a past revision only every 100 ms. So these start at
	// the present, and the waiter looks once they are live. There are two, because
	// one in a hundred is still left behind, by a write that lands as it is set up.
	for _, looks := range []bool{false, true} {
		n.running.Go(func() {
			for ok := true; ok; ok = sleep.For(ctx, driver.Heartbeat) {
				for r := range n.client.Watch(ctx, ahead, clientv3.WithFilterPut(), clientv3.WithCreatedNotify()) {
					if len(r.Events) > 0 && !w.gone.Swap(true) {
						w.movedUp.Store(true)
					} else if len(r.Events) > 0 || !looks {
						continue
					}
					n.listener.Wake(token)
				}
			}
		})
	}
}

// movedUp reports whether the key ahead was deleted since the last call.
func (n *notices) movedUp(token string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	w := n.waiters[token]
	return w != nil && w.movedUp.Swap(false)
}

func (n *notices) stopWatching(token string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if w := n.waiters[token]; w != nil {
		w.stop()
		delete(n.waiters, token)
	}
}

func (n *notices) close() {
	n.mu.Lock()
	n.end()
	n.mu.Unlock()
	n.running.Wait()
}
