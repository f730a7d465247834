package bench

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9/logging"

	"github.com/lock/lock/internal/testserver"
)

func TestMain(m *testing.M) {
	logging.Disable()
	testserver.Main(m)
}

type store struct {
	backend
	start func(testing.TB, ...testserver.Option) *testserver.Server
}

var stores = []store{{redisBackend, testserver.Redis}, {etcdBackend, testserver.Etcd}, {postgresBackend, testserver.Postgres}}

func onEachStore(b *testing.B, f func(b *testing.B, be backend, server *testserver.Server)) {
	for _, s := range stores {
		b.Run(s.name, func(b *testing.B) { f(b, s.backend, s.start(b)) })
	}
}

func BenchmarkPeers(b *testing.B) {
	var groups []chartGroup
	onEachStore(b, func(b *testing.B, be backend, server *testserver.Server) {
		results := compare(b, be.name, be, []string{server.Addr}, cycles(1), cycles(64), cycles(512), handOff, crowd)
		groups = append(groups, chartGroup{be.name, results})
	})
	if *chart != "" && len(groups) == len(stores) {
		drawChart(b, groups)
	}
}

func BenchmarkBusyAndCold(b *testing.B) {
	onEachStore(b, func(b *testing.B, be backend, server *testserver.Server) {
		compare(b, be.name+", busy and cold", be, []string{server.Addr}, busy, firstLock, afterIdle)
	})
}

func BenchmarkDistant(b *testing.B) {
	onEachStore(b, func(b *testing.B, be backend, server *testserver.Server) {
		compare(b, be.name+", 1 ms further away", be, []string{delayed(b, server.Addr)}, cycles(1), cycles(64), cycles(512))
	})
}

func BenchmarkRedisReplica(b *testing.B) {
	primary := testserver.Redis(b)
	testserver.RedisReplica(b, primary)
	compare(b, "Redis with a replica (only lock waits for it)", redisBackend, []string{primary.Addr}, cycles(1), cycles(64), cycles(512))
}

func BenchmarkRedisCluster(b *testing.B) {
	compare(b, "Redis Cluster", redisBackend, testserver.Addrs(testserver.RedisCluster(b)), cycles(1), cycles(64), cycles(512))
}

// A result is the medians of one scenario.
type result struct {
	scenario
	libraries []sample // ours first
	best      int      // the best peer
	speedUp   float64  // ours over that peer's, round by round; above 1 is better
}

// compare has the libraries take turns, so that drift in the machine hits all
// alike, and prints a table.
func compare(b *testing.B, title string, be backend, addrs []string, scenarios ...scenario) (results []result) {
	libraries := be.libraries()
	for _, sc := range scenarios {
		if !strings.Contains(sc.name, *only) {
			continue
		}
		samples := make([][]sample, len(libraries))
		for round := range *rounds {
			for turn := range libraries {
				i := (round + turn) % len(libraries)
				samples[i] = append(samples[i], within(b, func(b *scope) sample {
					be.tidy(b, addrs)
					return sc.measure(b, func() client { return libraries[i].open(b, addrs) })
				}))
			}
		}
		results = append(results, summarise(sc, samples))
	}

	header := []string{title}
	for _, lib := range libraries {
		header = append(header, lib.name)
	}
	var rows [][]string
	for _, r := range results {
		row := []string{r.name}
		for _, s := range r.libraries {
			row = append(row, s.String())
		}
		rows = append(rows, append(row, fmt.Sprintf("**%.2fx**", r.speedUp)))
	}
	printTable(append(header, "speed-up"), rows)
	return results
}

func summarise(sc scenario, samples [][]sample) result {
	r := result{scenario: sc, best: 1}
	for i, turns := range samples {
		r.libraries = append(r.libraries, medianOf(turns))
		if i > 1 && (r.libraries[i].value < r.libraries[r.best].value) == sc.isTime {
			r.best = i
		}
	}
	var ratios []float64
	for round, ours := range samples[0] {
		ratio := ours.value / samples[r.best][round].value
		if sc.isTime {
			ratio = 1 / ratio
		}
		ratios = append(ratios, ratio)
	}
	r.speedUp = percentile(ratios, 50)
	return r
}

func medianOf(samples []sample) sample {
	median := func(field func(sample) float64) float64 {
		var values []float64
		for _, s := range samples {
			values = append(values, field(s))
		}
		return percentile(values, 50)
	}
	return sample{
		value:  median(func(s sample) float64 { return s.value }),
		p99:    median(func(s sample) float64 { return s.p99 }),
		allocs: median(func(s sample) float64 { return s.allocs }),
		writes: median(func(s sample) float64 { return s.writes }),
	}
}

// String gives a rate with its p99, allocations and requests, or else a bare time.
func (s sample) String() string {
	if s.allocs == 0 {
		return figure(s.value)
	}
	return fmt.Sprintf("%s (%s ms, %.0f, %.2g)", figure(s.value), figure(s.p99), s.allocs, s.writes)
}

func figure(x float64) string {
	if x >= 999.5 {
		return fmt.Sprintf("%.3gk", x/1000)
	}
	return fmt.Sprintf("%.3g", x)
}

func printTable(header []string, rows [][]string) {
	fmt.Println()
	for _, row := range append([][]string{header, slices.Repeat([]string{"---"}, len(header))}, rows...) {
		fmt.Println("| " + strings.Join(row, " | ") + " |")
	}
	fmt.Println()
}
