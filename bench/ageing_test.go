package bench

import (
	"crypto/rand"
	"fmt"
	"testing"
	"time"

	"github.com/lock/lock/internal/testserver"
)

// BenchmarkEtcdAgeing times one name at first and after many cycles, with no compaction.
func BenchmarkEtcdAgeing(b *testing.B) {
	const cycles, timed = 20_000, 1_000
	var rows [][]string
	for _, lib := range etcdBackend.libraries() {
		s := &scope{TB: b}
		server := testserver.Etcd(b)
		c, name := lib.open(s, []string{server.Addr}), rand.Text()
		times := make([]time.Duration, cycles+timed)
		for i := range times {
			began := time.Now()
			s.must(cycle(b.Context(), c, name))
			times[i] = time.Since(began)
		}
		s.close()
		server.Kill(b)
		first, last := millis(percentile(times[:timed], 50)), millis(percentile(times[cycles:], 50))
		rows = append(rows, []string{lib.name, figure(first), figure(last), fmt.Sprintf("%.2fx", last/first)})
	}
	printTable([]string{"etcd, lock+unlock of one name", "at first, ms", "after 20,000 cycles, ms", "slowdown"}, rows)
}
