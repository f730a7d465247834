package etcd

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/lock/lock/driver"
)

// The library's own namespaces. In an escaped name a "%" is always followed by a
// "2", so no name reaches them.
const (
	runSpace     = "%run/"
	jobSpace     = "%job/"
	evictedSpace = "%evicted/"
	barrierSpace = "%barrier/"
)

// escape keeps one name's keys out of another's directory. It changes as little as
// it can, so that other programs find a lock under the name that people know.
var escape = strings.NewReplacer("%", "%25", "/", "%2F").Replace

// layout names a Locker's keys.
type layout struct {
	prefix string
	id     string // of the Locker
}

// dir returns what the keys of a lock's holder and waiters start with.
func (l layout) dir(k driver.Key) string {
	if k.Run {
		return l.prefix + runSpace + escape(k.Name) + "/"
	}
	return l.prefix + escape(k.Name) + "/"
}

// freeKey returns the first of this Locker's keys in dir that is not in line. The
// same few are used again and again, because every key that has been deleted from
// a directory slows reads of it until the next compaction.
func (l layout) freeKey(dir string, line []*mvccpb.KeyValue) string {
	for n := 0; ; n++ {
		key := dir + l.id + "-" + strconv.Itoa(n)
		if !slices.ContainsFunc(line, func(kv *mvccpb.KeyValue) bool { return string(kv.Key) == key }) {
			return key
		}
	}
}

func (l layout) job(name string) string     { return l.prefix + jobSpace + escape(name) }
func (l layout) evicted(name string) string { return l.prefix + evictedSpace + escape(name) }
func (l layout) barrier() string            { return l.prefix + barrierSpace + l.id }

// lineUp turns the keys under dir into the lock's line: the holder, then the
// waiters in order. Deeper keys belong to somebody whose prefix is inside ours.
func lineUp(dir string, kvs []*mvccpb.KeyValue) []*mvccpb.KeyValue {
	line := slices.DeleteFunc(kvs, func(kv *mvccpb.KeyValue) bool { return bytes.ContainsRune(kv.Key[len(dir):], '/') })
	slices.SortFunc(line, func(a, b *mvccpb.KeyValue) int { return cmp.Compare(a.CreateRevision, b.CreateRevision) })
	return line
}
