package bench

import (
	"crypto/rand"
	"testing"

	"github.com/lock/lock/etcd"
	"github.com/lock/lock/internal/testserver"
	"github.com/lock/lock/redis"
)

// The recipes of docs/migrating.md are tested here, where the peers are at hand.
func TestOldAndNewLibrariesExcludeEachOther(t *testing.T) {
	b := &scope{TB: t}
	defer b.close()
	onRedis, onEtcd := []string{testserver.Redis(t).Addr}, []string{testserver.Etcd(t).Addr}
	viaRedis := asClient(b.ownLocker(redis.New(goRedis(b, onRedis), redis.WithPrefix(""))))
	viaEtcd := asClient(b.ownLocker(etcd.New(etcdClient(b, onEtcd), etcd.WithPrefix("/locks/"))))

	type side struct {
		take   client
		prefix string
	}
	for peer, sides := range map[string][2]side{
		"redsync":           {{openRedsync(b, onRedis), ""}, {viaRedis, ""}},
		"redislock":         {{openRedislock(goRedis(b, onRedis)), ""}, {viaRedis, ""}},
		"concurrency.Mutex": {{openConcurrency(b, onEtcd), "/locks/"}, {viaEtcd, ""}},
	} {
		name := rand.Text()
		for i, holder := range sides {
			rival := sides[1-i]
			unlock, err := holder.take(t.Context(), holder.prefix+name, false)
			if unlock == nil || err != nil {
				t.Fatalf("%s: side %d can't take a free lock: %v", peer, i, err)
			}
			if also, err := rival.take(t.Context(), rival.prefix+name, false); also != nil || err != nil {
				t.Fatalf("%s: side %d doesn't exclude the other: %v", peer, i, err)
			}
			b.must(unlock(t.Context()))
		}
	}
}
