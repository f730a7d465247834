package etcd

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/lock/lock/driver"
)

const (
	maxOps = 128 // of each kind in a transaction, by etcd's default

	// calmAfter is how long after a guard has failed more are expected to.
	calmAfter = 100 * time.Millisecond
)

// commit takes the steps in one transaction. If none of them writes, etcd serves it
// as a linearizable read, with no write to its log.
//
// Each write usually has a nested transaction, so that its guards stop only itself.
// But etcd is much quicker with no nesting, so while guards have been holding they
// are pooled. If one then fails, nothing is applied and the steps are planned again.
func (s *store) commit(ctx context.Context, w *workspace, steps []*step) error {
	current, err := s.barrier.pass(ctx)
	if err != nil {
		return err
	}
	flat := s.canPool(steps)
	guards, ops := append(w.guards[:0], current), w.ops[:0]
	for _, st := range steps {
		if flat || st.isRead() {
			guards, ops = append(guards, st.guards...), append(ops, st.ops...)
		} else {
			ops = append(ops, clientv3.OpTxn(st.guards, st.ops, nil))
		}
	}
	w.guards, w.ops = guards, ops
	reply, err := ask(ctx, func(ctx context.Context) (*clientv3.TxnResponse, error) {
		return s.client.Txn(ctx).If(guards...).Then(ops...).Commit()
	})
	if err != nil {
		if !driver.IsRefused(err) && !errors.Is(err, rpctypes.ErrLeaseNotFound) {
			s.noteLost(steps)
		}
		return err
	}

	revision, replies := reply.Header.Revision, reply.Responses
	if !reply.Succeeded {
		s.barrier.catchUp(revision)
		s.contended.Store(new(time.Now()))
		if flat && len(steps) == 1 {
			steps[0].task.stale = true
		}
		return nil
	}
	for _, st := range steps {
		if flat || st.isRead() {
			st.taken(replies, revision)
			replies = replies[len(st.ops):]
			continue
		}
		txn := replies[0].GetResponseTxn()
		replies = replies[1:]
		if txn.Succeeded {
			st.taken(txn.Responses, revision)
			continue
		}
		s.contended.Store(new(time.Now()))
		if st.task.stale = st.refused == nil; !st.task.stale {
			st.refused()
		}
	}
	return nil
}

func (s *store) canPool(steps []*step) bool {
	guards, ops := 1, 0
	for _, st := range steps {
		guards, ops = guards+len(st.guards), ops+len(st.ops)
	}
	// A step that answers by its guard must be able to tell that from the barrier's.
	if max(guards, ops) > maxOps || slices.ContainsFunc(steps, func(st *step) bool { return st.refused != nil }) {
		return false
	}
	contended := s.contended.Load()
	return len(steps) == 1 || contended == nil || time.Since(*contended) > calmAfter
}

// noteLost has the barrier stop the steps' writes, which may be applied yet.
func (s *store) noteLost(steps []*step) {
	var longest time.Duration
	for _, st := range steps {
		if !st.isRead() {
			longest = max(longest, st.task.TTL, waiterTTL)
		}
	}
	if longest > 0 {
		s.barrier.noteLost(longest)
	}
}
