package lock

import (
	"math/rand/v2"
	"testing"
	"time"
)

func TestRecordStaysTheSameSize(t *testing.T) {
	r, size := new(record), 0
	for n := range int64(100_000) {
		r.add(entry{Tick: (1.8e9 + n*60) * 1e9, Outcome: Succeeded})
		if n == 100 {
			size = len(r.encode())
		}
	}
	if got := len(r.encode()); got != size {
		t.Errorf("the record grew from %d to %d bytes", size, got)
	}
}

func TestNoTickIsAcceptedTwiceInAnyOrder(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		r, claimed, lateness := new(record), map[int64]bool{}, 1+random.Int64N(150)
		for now := range int64(600) {
			tick := (now - random.Int64N(lateness)) * int64(time.Second)
			if taken, err := r.has(tick); taken || err != nil {
				if taken && !claimed[tick] {
					t.Fatalf("seed %d: tick %d was skipped, but never claimed", seed, tick)
				}
				continue
			}
			if claimed[tick] {
				t.Fatalf("seed %d: tick %d was accepted twice", seed, tick)
			}
			claimed[tick] = true
			r.add(entry{Tick: tick, Outcome: []Outcome{Running, Succeeded}[min(random.IntN(100), 1)]})
			if len(r.Spent) > maxSpent {
				t.Fatalf("seed %d: %d spent ticks", seed, len(r.Spent))
			}
		}
	}
}

func FuzzRecord(f *testing.F) {
	f.Add([]byte(`{"v":1,"runs":[{"tick":5,"id":"a","outcome":"running"}],"spent":[9,3],"floor":1}`), int64(7))
	f.Add([]byte(`{"v":2}`), int64(-1))
	f.Fuzz(func(t *testing.T, stored []byte, tick int64) {
		r, err := decodeRecord(stored)
		if err != nil {
			return
		}
		r.add(entry{Tick: tick, Outcome: Succeeded, Message: clip(string(stored))})
		if r, err = decodeRecord(r.encode()); err != nil {
			t.Fatal(err)
		}
		if taken, err := r.has(tick); !taken || err != nil {
			t.Fatalf("has(%d) = %v, %v right after adding it", tick, taken, err)
		}
	})
}

func FuzzLabel(f *testing.F) {
	f.Add(`s:41:"00ff@web-1:4242";`)
	f.Add("\x1b@\x1b:99999999999999999999")
	f.Fuzz(func(t *testing.T, text string) {
		host, pid := parseLabel(text)
		for _, r := range host {
			if r <= ' ' || r > '~' || pid <= 0 {
				t.Fatalf("parseLabel(%q) = %q, %d", text, host, pid)
			}
		}
	})
}
