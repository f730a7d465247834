package etcd

import (
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// The parts of a transaction are filled in directly, because clientv3's constructors
// copy by reflection and leave garbage, and that showed under load.

var blankPut, blankDelete = clientv3.OpPut("", ""), clientv3.OpDelete("")

func put(key, value string, lease clientv3.LeaseID) clientv3.Op {
	op := blankPut
	op.WithKeyBytes([]byte(key))
	op.WithValueBytes([]byte(value))
	clientv3.WithLease(lease)(&op)
	return op
}

func remove(key string) clientv3.Op {
	op := blankDelete
	op.WithKeyBytes([]byte(key))
	return op
}

// The guards test for equality, which is a comparison's default.

func createdAt(key string, revision int64) clientv3.Cmp {
	guard := clientv3.CreateRevision(key)
	guard.GetCompare().TargetUnion = &pb.Compare_CreateRevision{CreateRevision: revision}
	return guard
}

func modifiedAt(key string, revision int64) clientv3.Cmp {
	guard := clientv3.ModRevision(key)
	guard.GetCompare().TargetUnion = &pb.Compare_ModRevision{ModRevision: revision}
	return guard
}

func holds(key, value string) clientv3.Cmp {
	guard := clientv3.Value(key)
	guard.GetCompare().TargetUnion = &pb.Compare_Value{Value: []byte(value)}
	return guard
}

func absent(key string) clientv3.Cmp { return createdAt(key, 0) }

func empty(dir string) clientv3.Cmp {
	guard := absent(dir)
	guard.GetCompare().RangeEnd = []byte(clientv3.GetPrefixRangeEnd(dir))
	return guard
}
