package bench

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/lock/lock/internal/testserver"
)

// BenchmarkScale holds many locks under Do for longer than their TTL: first with
// nothing else going on, then beside 64 callers that lock and unlock flat out.
func BenchmarkScale(b *testing.B) {
	counts := map[string][]int{"Redis": {10_000, 100_000}, "etcd": {10_000}, "Postgres": {4_700}}
	// Postgres's cap is 4,800 on the test server, and the 64 callers need some.
	var rows [][]string
	onEachStore(b, func(b *testing.B, be backend, server *testserver.Server) {
		for _, count := range counts[be.name] {
			s := &scope{TB: b}
			rows = append(rows, holdMany(s, be, []string{server.Addr}, count))
			s.close()
		}
	})
	printTable([]string{"Held at a 30 s TTL", "lost", "bytes a lock", "most extra goroutines", "CPU µs a renewal", "64 callers beside them"}, rows)
}

func holdMany(b *scope, be backend, addrs []string, count int) []string {
	l := be.locker(b, addrs)
	b.must(cycle(b.Context(), asClient(l), "warm"))

	// The holders' own goroutines and names are not the library's cost.
	var (
		holding, finished sync.WaitGroup
		lost              atomic.Int64
		start, stop       = make(chan struct{}), make(chan struct{})
		starting          = make(chan struct{}, 512)
	)
	holding.Add(count)
	for i := range count {
		name := fmt.Sprint("held-", i)
		finished.Go(func() {
			<-start
			starting <- struct{}{}
			started := sync.OnceFunc(func() { <-starting; holding.Done() })
			defer started()
			err := l.Mutex(name, ttl).Do(b.Context(), func(context.Context) error {
				started()
				<-stop
				starting <- struct{}{}
				return nil
			})
			if err != nil {
				lost.Add(1)
			}
			select {
			case <-starting:
			default:
			}
		})
	}
	time.Sleep(100 * time.Millisecond)
	heap, goroutines := heapInUse(), runtime.NumGoroutine()
	close(start)
	holding.Wait()
	heap = heapInUse() - heap

	var extra int
	cpu := cpuTime()
	for until := time.Now().Add(ttl * 2 / 3); time.Now().Before(until); time.Sleep(10 * time.Millisecond) {
		extra = max(extra, runtime.NumGoroutine()-goroutines)
	}
	perRenewal := (cpuTime() - cpu) / time.Duration(2*count)

	defer func(usual time.Duration) { *span = usual }(*span)
	*span = ttl
	beside := cycles(64).measure(b, func() client { return asClient(l) })
	close(stop)
	finished.Wait()
	return []string{
		fmt.Sprint(be.name, ", ", count), fmt.Sprint(lost.Load()), fmt.Sprint(heap / int64(count)),
		fmt.Sprint(extra), figure(perRenewal.Seconds() * 1e6), beside.String(),
	}
}

func heapInUse() int64 {
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
