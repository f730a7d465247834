package faults

import (
	"math/rand/v2"
	"testing"
	"time"
)

func TestRandomRun(t *testing.T) {
	const (
		workers = 4
		maxTTL  = 2 * time.Second

		// Long enough for each worker to meet each fault, however fast the store is.
		shortest, longest = 30 * time.Second, 6 * time.Minute
	)
	onEachBackend(t, func(t *testing.T, s store) {
		// The pause spreads the acquisitions over the faults, and leaves the other stores room.
		load := workload{Callers: 192, MaxTTL: maxTTL, Pause: 100 * time.Millisecond}
		f := startFleet(t, workers, plan{workload: load, Store: s, Faults: true})
		random := rand.New(rand.NewPCG(*seed, 0))
		for began := time.Now(); f.acquisitions() < *acquisitions || time.Since(began) < shortest; {
			if time.Since(began) > longest {
				t.Errorf("only %d acquisitions in %v", f.acquisitions(), longest)
				break
			}
			time.Sleep(time.Duration(random.Int64N(int64(2 * time.Second))))
			f.freeze(random.IntN(workers), time.Duration(random.Int64N(int64(maxTTL+s.Backend.slack(maxTTL)))))
		}
		f.awaitRecovery()
		v := f.stop()
		v.report(t)
		for _, what := range []string{"fences", "ticks run", "attempts busy", "leases lost", "upset, SIGSTOP"} {
			if v.counts[what] == 0 {
				t.Errorf("the run proves too little: no %s", what)
			}
		}
		for _, fault := range allFaults {
			if v.counts["upset, "+string(fault)] == 0 {
				t.Errorf("the run proves too little: no %s", fault)
			}
		}
	})
}
