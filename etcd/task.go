package etcd

import (
	"context"
	"slices"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/lock/lock/internal/batch"
)

// A task is an op on its way through a flush, with what it knows of the store.
type task struct {
	*batch.Op
	store *store
	began time.Time
	dir   string

	at       place
	timing   timing
	line     []*mvccpb.KeyValue // if looked
	looked   bool
	movedUp  bool // the key ahead is gone, and the line has not been read since
	stale    bool // a guard has failed, and the line has not been read since
	answered bool

	step step // the one that is planned
}

// A step is a task's share of one transaction.
type step struct {
	task   *task
	guards []clientv3.Cmp // a read has none
	ops    []clientv3.Op

	// If the guards hold, wrote is called, and then got if the last op is a read.
	wrote func(revision int64)
	got   func(*task, *pb.RangeResponse)

	// refused is called if they don't. Without it, the task reads the line and
	// thinks again: carrying that read in every write would slow those that succeed.
	refused func()
}

func (st *step) isRead() bool { return len(st.guards) == 0 }

// taken tells the task the replies to the step's ops.
func (st *step) taken(replies []*pb.ResponseOp, revision int64) {
	if st.wrote != nil {
		st.wrote(revision)
	}
	if reply := replies[len(st.ops)-1].GetResponseRange(); reply != nil {
		st.got(st.task, reply)
	}
}

// size is an upper bound on the bytes of a step, which names at most six keys.
func (t *task) size() int {
	return 6*(len(t.dir)+64) + 2*len(t.Token) + len(t.Prev) + len(t.Next)
}

// answer ends the task. It returns no step, for use in a return statement.
func (t *task) answer(ok bool) *step {
	t.OK, t.answered = ok, true
	return nil
}

func (t *task) fail(err error) *step {
	t.Err = err
	return nil
}

// plan makes a step of ops, in the space of the one before.
func (t *task) plan(ops ...clientv3.Op) *step {
	st := &t.step
	*st = step{task: t, guards: st.guards[:0], ops: append(st.ops[:0], ops...), got: (*task).observe}
	return st
}

// read is a step that gets one key, which is nil if it doesn't exist.
func (t *task) read(key string, then func(*mvccpb.KeyValue)) *step {
	st := t.plan(clientv3.OpGet(key))
	st.got = func(_ *task, reply *pb.RangeResponse) {
		if len(reply.Kvs) > 0 {
			then(reply.Kvs[0])
		} else {
			then(nil)
		}
	}
	return st
}

// look is a step that reads the lock's line.
func (t *task) look() *step { return t.plan(t.getLine()) }

func (t *task) getLine() clientv3.Op { return clientv3.OpGet(t.dir, clientv3.WithPrefix()) }

// write is a step that does ops and calls done if the guards hold. ops may end
// with getLine.
func (t *task) write(guards []clientv3.Cmp, ops []clientv3.Op, done func(revision int64)) *step {
	st := t.plan(ops...)
	st.guards, st.wrote = append(st.guards, guards...), done
	return st
}

// try is a step that does ops if the guard holds, and answers whether it did.
func (t *task) try(guard clientv3.Cmp, ops ...clientv3.Op) *step {
	st := t.write([]clientv3.Cmp{guard}, ops, func(int64) { t.answer(true) })
	st.refused = func() { t.answer(false) }
	return st
}

// observe takes in the line, and finds the task's place in it.
func (t *task) observe(reply *pb.RangeResponse) {
	t.line, t.looked, t.movedUp, t.stale = lineUp(t.dir, reply.Kvs), true, false, false
	i := slices.IndexFunc(t.line, func(kv *mvccpb.KeyValue) bool { return string(kv.Value) == t.Token })
	if i < 0 || t.Token == "" {
		t.at = place{}
		return
	}
	kv, was := t.line[i], t.at
	t.at = place{key: string(kv.Key), created: kv.CreateRevision, modified: kv.ModRevision, lease: was.lease}
	if kv.ModRevision != was.modified { // somebody else may have made promises on this lease
		t.at.lease = lease{id: clientv3.LeaseID(kv.Lease)}
	}
	if i > 0 {
		t.at.ahead, t.at.aheadCreated = string(t.line[i-1].Key), t.line[i-1].CreateRevision
	}
}

// unchanged guards a write to the task's key. Since each write changes the
// revision, none can undo a later one, or touch the key's next use.
func (t *task) unchanged() clientv3.Cmp {
	return modifiedAt(t.at.key, t.at.modified)
}

// grant is a step that makes key the holder's, on a lease that lasts for the TTL.
func (t *task) grant(ctx context.Context, key string, guards ...clientv3.Cmp) *step {
	l, err := t.store.leases.get(ctx, t.began, t.TTL)
	if err != nil {
		return t.fail(err)
	}
	return t.grantOn(l, key, guards...)
}

func (t *task) grantOn(l lease, key string, guards ...clientv3.Cmp) *step {
	return t.write(guards, []clientv3.Op{put(key, t.Token, l.id)}, func(revision int64) {
		t.at = place{key: key, modified: revision, lease: l}
		t.store.notices.watchEvictions(revision)
		t.answer(true)
	})
}

// wait is a step that puts key on a waiter's short lease, and reads the line.
func (t *task) wait(ctx context.Context, key string, guard clientv3.Cmp) *step {
	l, err := t.store.leases.get(ctx, time.Now(), waiterTTL)
	if err != nil {
		return t.fail(err)
	}
	return t.write([]clientv3.Cmp{guard}, []clientv3.Op{put(key, t.Token, l.id), t.getLine()}, func(revision int64) {
		t.at.modified, t.at.lease = revision, l
	})
}

// join is a step that adds a key to the back of the line.
func (t *task) join(ctx context.Context) *step {
	key := t.store.keys.freeKey(t.dir, t.line)
	return t.wait(ctx, key, absent(key))
}

// leave is a step that deletes the task's key, and gives the answer ok.
func (t *task) leave(ok bool) *step {
	ours := holds(t.at.key, t.Token)
	return t.write([]clientv3.Cmp{ours}, []clientv3.Op{remove(t.at.key)}, func(int64) {
		t.at = place{}
		t.answer(ok)
	})
}
