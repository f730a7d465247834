package etcd

import (
	"context"
	"maps"
	"math"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// forever is the time left to a key that has no lease.
const forever = time.Duration(math.MaxInt64)

// A lease is shared by the keys of like TTL that are written in the same second or
// two. It is never kept alive or revoked: a key that must last longer is moved.
type lease struct {
	id   clientv3.LeaseID
	ends time.Time // at the earliest; zero unless this Locker granted it
}

// covers also asks the wall clock, since the monotonic one stands still while the
// machine is suspended.
func (l lease) covers(until time.Time) bool {
	return !l.ends.Before(until) && !l.ends.Round(0).Before(until)
}

func wholeSeconds(d time.Duration) time.Duration {
	return (d + time.Second - 1).Truncate(time.Second)
}

// term is how long a lease for keys of this TTL is granted for. The excess, under
// 2 s, is the time for which it can be shared. With etcd's scan for expired leases
// every 500 ms, a lock is then free within TTL + 2.5 s.
func term(ttl time.Duration) time.Duration { return wholeSeconds(ttl) + time.Second }

// leases has the newest lease of each term.
type leases struct {
	client *clientv3.Client

	mu     sync.Mutex
	newest map[time.Duration]lease
}

// ready returns a lease that lasts for ttl after from, if one is at hand.
func (p *leases) ready(from time.Time, ttl time.Duration) (lease, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	l, ok := p.newest[term(ttl)]
	return l, ok && l.covers(from.Add(ttl))
}

// get returns a lease that lasts for ttl after from, which is not in the future.
// Flushes don't wait for each other's grants, so one that hangs holds up no other.
func (p *leases) get(ctx context.Context, from time.Time, ttl time.Duration) (lease, error) {
	if l, ok := p.ready(from, ttl); ok {
		return l, nil
	}
	sent := time.Now()
	granted, err := ask(ctx, func(ctx context.Context) (*clientv3.LeaseGrantResponse, error) {
		return p.client.Grant(ctx, int64(term(ttl)/time.Second))
	})
	if err != nil {
		return lease{}, err
	}
	l := lease{id: granted.ID, ends: sent.Add(term(ttl))}

	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.newest, func(term time.Duration, old lease) bool { // too old for any TTL of its term
		return old.ends.Sub(sent) < term-2*time.Second
	})
	p.newest[term(ttl)] = l
	return l, nil
}

// discard is for when etcd has lost one of the leases. It doesn't say which.
func (p *leases) discard() {
	p.mu.Lock()
	defer p.mu.Unlock()
	clear(p.newest)
}

// timeLeft asks how long anybody's lease has to run, rounded down to a second.
func (p *leases) timeLeft(ctx context.Context, id clientv3.LeaseID) (time.Duration, error) {
	if id == clientv3.NoLease {
		return forever, nil
	}
	l, err := ask(ctx, func(ctx context.Context) (*clientv3.LeaseTimeToLiveResponse, error) {
		return p.client.TimeToLive(ctx, id)
	})
	if err != nil {
		return 0, err
	}
	// It is -1 once the lease is gone, and centuries while a new leader takes over.
	return time.Duration(max(min(l.TTL, l.GrantedTTL), 0)) * time.Second, nil
}
