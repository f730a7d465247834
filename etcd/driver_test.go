package etcd

import (
	"crypto/rand"
	"fmt"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/lock/lock/driver"
	"github.com/lock/lock/internal/testserver"
)

type wakes chan string

func (w wakes) Wake(token string)   { w <- token }
func (wakes) Dropped(string, error) {}
func (wakes) Recheck()              {}

// bareStore returns a driver with no Locker, and so no heartbeat, and a check of
// its answers.
func bareStore(t *testing.T) (s *store, woken wakes, want func(bool) func(bool, error)) {
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{testserver.SharedEtcd(t).Addr}})
	if err != nil {
		t.Fatal(err)
	}
	s, woken = newStore(client, config{prefix: rand.Text() + "/", ownClient: true}), make(wakes, 16)
	s.Start(woken)
	t.Cleanup(func() { _ = s.Close() })
	return s, woken, func(want bool) func(bool, error) {
		return func(got bool, err error) {
			t.Helper()
			if got != want || err != nil {
				t.Fatalf("got %v, %v; want %v", got, err, want)
			}
		}
	}
}

func claim(key driver.Key, token string) driver.Claim {
	return driver.Claim{Key: key, Token: token, TTL: time.Minute}
}

func TestWaiterIsWokenByTheKeyAhead(t *testing.T) {
	t.Parallel()
	s, woken, want := bareStore(t)
	ctx, key := t.Context(), driver.Key{Name: "a"}
	awaitWake := func(token string) {
		t.Helper()
		select {
		case got := <-woken:
			if got != token {
				t.Fatalf("%s was woken, want %s", got, token)
			}
		case <-time.After(10 * time.Second):
			t.Fatalf("%s was not woken", token)
		}
	}
	want(true)(s.Acquire(ctx, claim(key, "holder")))
	for _, token := range []string{"second", "third"} {
		want(false)(s.Queue(ctx, claim(key, token)))
		awaitWake(token) // its watch is live
	}

	want(false)(s.Release(ctx, claim(key, "second")))
	awaitWake("third")
	want(false)(s.Queue(ctx, claim(key, "third"))) // the key ahead was not the holder's
	awaitWake("third")
	want(false)(s.Extend(ctx, claim(key, "third")))

	want(true)(s.Release(ctx, claim(key, "holder")))
	awaitWake("third")
	want(true)(s.Queue(ctx, claim(key, "third")))
	if n := len(s.notices.waiters); n != 0 {
		t.Errorf("%d watches are left", n)
	}
}

func TestRunFencesRiseInTheOrderTheyAreDrawn(t *testing.T) {
	t.Parallel()
	s, _, want := bareStore(t)
	slow, quick := claim(driver.Key{Name: "slow", Run: true}, "a"), claim(driver.Key{Name: "quick", Run: true}, "b")
	want(true)(s.Acquire(t.Context(), slow))
	want(true)(s.Acquire(t.Context(), quick))
	var last uint64
	for _, c := range []driver.Claim{quick, slow} {
		fence, held, err := s.Fence(t.Context(), c)
		want(true)(held && fence > last, err)
		last = fence
	}
}

func TestPlacesThatAreNeverReleasedAreForgotten(t *testing.T) {
	p, now := &places{known: map[claimID]cachedPlace{}}, time.Now()
	for i := range 10_000 { // one a second, each for a minute
		p.set(claim(driver.Key{Name: "a"}, fmt.Sprint(i)), place{key: "k"}, now.Add(time.Duration(i)*time.Second))
	}
	if len(p.known) > 300 || !p.get(claim(driver.Key{Name: "a"}, "9950")).exists() {
		t.Errorf("%d places are known, want the last minute's and few others", len(p.known))
	}
}
