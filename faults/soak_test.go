package faults

import (
	"maps"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

const gaugeEvery = 2 * time.Second

// A reading is how much of something was in use.
type reading struct {
	What  string
	At    instant
	Value int
}

// soak runs a modest load under random faults, and wants every gauge to stay level.
func soak(t *testing.T, s store) {
	load := workload{Callers: 32, Pause: 100 * time.Millisecond, MaxTTL: 2 * time.Second}
	f := startFleet(t, 2, plan{workload: load, Store: s, Faults: true, Gauges: true})
	size, began := storeGauge(t, s), now()
	var readings []reading
	for ; now() < began+*soakFor; time.Sleep(gaugeEvery) {
		readings = append(readings, readingsOf(size())...)
	}
	f.stop().report(t)

	quarters := map[string]*[4][]int{}
	for _, r := range append(readings, f.history.Readings...) {
		if quarters[r.What] == nil {
			quarters[r.What] = new([4][]int)
		}
		q := &quarters[r.What][min(max(4*(r.At-began) / *soakFor, 0), 3)]
		*q = append(*q, r.Value)
	}
	for _, what := range slices.Sorted(maps.Keys(quarters)) {
		var medians [4]int
		for i, values := range quarters[what] {
			slices.Sort(values)
			medians[i] = values[len(values)/2]
		}
		t.Logf("%s, median in each quarter: %v", what, medians)
		// The first quarter is for warming up. A steady leak adds over a half from the second.
		if medians[3] > medians[1]*5/4+8 {
			t.Errorf("%s grew", what)
		}
	}
}

func readingsOf(values map[string]int) (readings []reading) {
	for what, value := range values {
		readings = append(readings, reading{what, now(), value})
	}
	return readings
}

// gauge reports what the worker uses.
func (p plan) gauge(n *network, r *recorder, stop <-chan struct{}) {
	for c := (caller{stop: stop}); c.sleep(gaugeEvery); {
		r.record(history{Readings: readingsOf(map[string]int{
			"a worker's goroutines":  runtime.NumGoroutine(),
			"a worker's heap in KiB": liveHeap() >> 10,
			"a worker's connections": len(n.allLinks()),
		})})
	}
}

func storeGauge(t *testing.T, s store) func() map[string]int {
	ctx := t.Context()
	switch s.Backend {
	case onRedis:
		admin := redisAdmin(t, s.Addrs[0])
		return func() map[string]int {
			keys, err := admin.DBSize(ctx).Result()
			must(t, err)
			used, err := strconv.Atoi(admin.InfoMap(ctx, "memory").Item("Memory", "used_memory"))
			must(t, err)
			return map[string]int{"the store's keys": int(keys), "the store's memory in KiB": used >> 10}
		}
	case onEtcd: // not its file, which keeps every revision until the operator compacts it
		admin, err := etcdClient(s.Addrs, direct)
		must(t, err)
		t.Cleanup(func() { _ = admin.Close() })
		return func() map[string]int {
			keys, err := admin.Get(ctx, "", clientv3.WithPrefix(), clientv3.WithCountOnly())
			must(t, err)
			leases, err := admin.Leases(ctx)
			must(t, err)
			return map[string]int{"the store's keys": int(keys.Count), "the store's leases": len(leases.Leases)}
		}
	default:
		return func() map[string]int {
			return map[string]int{
				"the store's locks":         query[int](t, s.Addrs[0], `select count(*) from pg_locks where locktype = 'advisory'`),
				"the store's backends":      query[int](t, s.Addrs[0], `select count(*) from pg_stat_activity where backend_type = 'client backend'`),
				"the store's tables in KiB": query[int](t, s.Addrs[0], `select coalesce(sum(pg_total_relation_size(relid)), 0)::int8 >> 10 from pg_stat_user_tables`),
			}
		}
	}
}
