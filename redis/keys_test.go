package redis

import (
	"math/rand/v2"
	"testing"

	goredis "github.com/redis/go-redis/v9"

	"github.com/lock/lock/internal/testserver"
)

func TestSideKeysAreDistinctAndInTheLocksSlot(t *testing.T) {
	t.Parallel()
	client := goredis.NewClient(&goredis.Options{Addr: testserver.RedisCluster(t)[0].Addr})
	defer client.Close()
	random, owners := rand.New(rand.NewPCG(1, 0)), map[string]string{}
	for range 1000 {
		name := make([]byte, 1+random.IntN(6))
		for i := range name {
			name[i] = "{}{}a1\x00\xff"[random.IntN(8)]
		}
		key := string(name)
		want, err := client.ClusterKeySlot(t.Context(), key).Result()
		for _, side := range []string{queueKey(key), fenceKey(key)} {
			if got := client.ClusterKeySlot(t.Context(), side).Val(); got != want || err != nil {
				t.Fatalf("%q is in slot %d, and %q in %d (%v)", key, want, side, got, err)
			}
			if owner, seen := owners[side]; seen && owner != key {
				t.Fatalf("%q and %q share %q", key, owner, side)
			}
			owners[side] = key
		}
	}
}

func TestSideKeysOfNamesWithBracesNeverChange(t *testing.T) {
	for key, want := range map[string]string{
		"lock:{a}b": "__lock:queue:{a}lock:{a}b",
		"lock:a{":   "__lock:queue:{lock:a{}",
		"lock:{}a":  "__lock:queue:{45780}lock:{}a",
	} {
		if got := queueKey(key); got != want {
			t.Errorf("queueKey(%q) = %q, want %q", key, got, want)
		}
	}
}
