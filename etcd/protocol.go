package etcd

import (
	"context"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/lock/lock/internal/batch"
)

const (
	// A waiter's key is on a lease of term(waiterTTL), whatever the lock's TTL. The
	// leases of dead waiters run out side by side, so they cost 4.5 s in all.
	waiterTTL = 3 * time.Second

	// waiterMargin is how long before that lease ends the key moves to a new one.
	waiterMargin = 2 * time.Second
)

// next returns the step that follows from what the task knows, or nil if it wants a
// timing or has set the op's answer or error. A step changes the task only once it has
// been taken.
func (t *task) next(ctx context.Context) *step {
	if t.stale {
		return t.look()
	}
	switch t.Kind {
	case batch.Acquire:
		return t.acquire(ctx)
	case batch.Enqueue:
		return t.queue(ctx)
	case batch.Extend:
		return t.extend(ctx)
	case batch.Release:
		return t.release()
	case batch.TTL, batch.Fence:
		return t.prove()
	case batch.Inspect:
		return t.inspect()
	case batch.Evict:
		return t.evict(ctx)
	case batch.Load:
		return t.load()
	default:
		return t.swap()
	}
}

func (t *task) acquire(ctx context.Context) *step {
	switch {
	case !t.looked:
		return t.grant(ctx, t.store.keys.freeKey(t.dir, nil), empty(t.dir))
	case t.at.first():
		return t.grant(ctx, t.at.key, t.unchanged())
	case t.at.exists():
		return t.leave(false)
	case len(t.line) > 0:
		return t.answer(false)
	default:
		// The directory has only a nested prefix's keys, and no guard can tell those
		// from a holder's. Join the line, to see who comes first.
		return t.join(ctx)
	}
}

// queue answers a waiter with the key ahead of it, in Text.
func (t *task) queue(ctx context.Context) *step {
	t.movedUp = t.store.notices.movedUp(t.Token) || t.movedUp
	switch {
	case !t.at.exists() && !t.looked:
		return t.look()
	case !t.at.exists():
		return t.join(ctx)
	case t.at.first():
		return t.grant(ctx, t.at.key, t.unchanged())
	case t.movedUp:
		// Most likely it was the holder that left, so don't stop to look.
		noneOlder := clientv3.Compare(clientv3.CreateRevision(t.dir), ">", t.at.created-1).WithPrefix()
		return t.grant(ctx, t.at.key, t.unchanged(), noneOlder)
	case t.at.lease.ends.Before(t.began.Add(waiterMargin)):
		return t.wait(ctx, t.at.key, t.unchanged())
	}
	t.Text = t.at.ahead
	if t.looked {
		return t.answer(false)
	}
	// A watch can be dead without a sign, so each heartbeat reads one key.
	return t.read(t.at.ahead, func(ahead *mvccpb.KeyValue) {
		if t.movedUp = ahead.GetCreateRevision() != t.at.aheadCreated; !t.movedUp {
			t.answer(false)
		}
	})
}

// extend writes the key even if its lease is long enough already. That tells any
// other Locker with the same token that more may have been promised than it knows.
func (t *task) extend(ctx context.Context) *step {
	switch {
	case !t.at.first() && !t.looked:
		return t.look()
	case !t.at.first():
		return t.answer(false)
	case t.at.lease.ends.IsZero():
		return t.takeOver(ctx)
	case t.at.lease.ends.Before(t.began.Add(t.TTL)):
		return t.grant(ctx, t.at.key, t.unchanged())
	default:
		return t.grantOn(t.at.lease, t.at.key, t.unchanged())
	}
}

// takeOver extends a key on a lease that only etcd knows the end of.
func (t *task) takeOver(ctx context.Context) *step {
	left, known := t.timeLeft(t.at.lease.id)
	if !known {
		return nil
	}
	if left >= t.TTL {
		return t.grantOn(t.at.lease, t.at.key, t.unchanged())
	}
	// left was rounded down. Rounding the TTL up outlasts what it stands for.
	l, err := t.store.leases.get(ctx, time.Now(), wholeSeconds(t.TTL))
	if err != nil {
		return t.fail(err)
	}
	return t.grantOn(l, t.at.key, t.unchanged())
}

func (t *task) release() *step {
	switch {
	case t.at.exists():
		return t.leave(t.at.first())
	case t.looked:
		return t.answer(false)
	default:
		return t.look()
	}
}

// prove answers whether the token holds the lock, with its fence in N.
func (t *task) prove() *step {
	if !t.looked {
		return t.look()
	}
	if t.Kind != batch.Fence || !t.Run || !t.at.first() {
		t.N = t.at.created
		return t.answer(t.at.first())
	}
	// Runs need not start in the order that their locks were created, so the fence
	// of a run is a new revision.
	touch := clientv3.OpPut(t.at.key, t.Token, clientv3.WithIgnoreLease())
	return t.write([]clientv3.Cmp{t.unchanged()}, []clientv3.Op{touch}, func(revision int64) {
		t.at.modified, t.N = revision, revision
		t.answer(true)
	})
}

// inspect answers with the holder in Text and its lease's timeLeft in N.
func (t *task) inspect() *step {
	if !t.looked {
		return t.look()
	}
	if len(t.line) == 0 {
		return t.answer(false)
	}
	holder := t.line[0]
	left, known := t.timeLeft(clientv3.LeaseID(holder.Lease))
	if !known {
		return nil
	}
	t.N, t.Text = int64(left), string(holder.Value)
	if t.Text == "" { // as concurrency.Mutex leaves it
		t.Text = "key " + string(holder.Key)
	}
	return t.answer(true)
}

// evict answers with the token that it removed, in Text. If the holder leaves by
// itself meanwhile, the next one is left alone.
func (t *task) evict(ctx context.Context) *step {
	if !t.looked {
		return t.look()
	}
	if len(t.line) == 0 {
		return t.answer(false)
	}
	l, err := t.store.leases.get(ctx, time.Now(), waiterTTL)
	if err != nil {
		return t.fail(err)
	}
	const longestToken = 256 // a foreign value may be any size
	key, value := string(t.line[0].Key), t.line[0].Value
	t.Text = string(value[:min(len(value), longestToken)])
	notice := put(t.store.keys.evicted(t.Name), t.Text, l.id)
	return t.try(createdAt(key, t.line[0].CreateRevision), remove(key), notice)
}

func (t *task) load() *step {
	return t.read(t.store.keys.job(t.Name), func(record *mvccpb.KeyValue) {
		t.Text = string(record.GetValue())
		t.answer(true)
	})
}

func (t *task) swap() *step {
	key := t.store.keys.job(t.Name)
	guard, change := absent(key), remove(key)
	if len(t.Prev) > 0 {
		guard = holds(key, string(t.Prev))
	}
	if len(t.Next) > 0 {
		change = put(key, string(t.Next), clientv3.NoLease)
	}
	return t.try(guard, change)
}
