package faults

import (
	"crypto/rand"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/lock/lock"
)

func TestSentinel(t *testing.T) {
	subtests := map[string]func(*testing.T){
		"ManualFailoverWithOneReplica":                   func(t *testing.T) { manualFailover(t, 1, nil) },
		"ManualFailoverWithTwoReplicas":                  func(t *testing.T) { manualFailover(t, 2, nil) },
		"ManualFailoverWithTwoReplicasAcknowledging":     func(t *testing.T) { manualFailover(t, 2, new(2)) },
		"ALaggingReplicaLosesLocksIfNoneMustAcknowledge": lagWithoutAcks,
	}
	for i := range 5 {
		subtests[fmt.Sprint("FourFailovers", i)] = func(t *testing.T) { failovers(t, i, 4) }
	}
	together(t, subtests)
}

// failovers fails the primary over and over, under load. None may lose a lock.
func failovers(t *testing.T, variant, rounds int) {
	g := startSentinel(t, 1+variant%2)
	f := startSteadyFleet(t, g.store)
	ways := []struct {
		what string
		do   func()
	}{
		{"primary killed", func() { g.crash(0) }},
		{"replication cut, then primary killed", func() { g.crash(time.Second) }},
		{"primary frozen", g.freeze},
		{"replication cut, then primary killed", func() { g.crash(300 * time.Millisecond) }},
	}
	for round := range rounds {
		way := ways[(variant+round)%len(ways)]
		if lost := g.locksLostBy(func() { f.upset(way.what, harmless, way.do) }); lost > 0 {
			t.Errorf("%s: %d locks were lost", way.what, lost)
		}
	}
	f.stop().report(t)
}

// lagWithoutAcks shows that the other failovers would catch a lost lock.
func lagWithoutAcks(t *testing.T) {
	g := startSentinel(t, 1)
	g.Acks = new(0)
	if g.locksLostBy(func() { g.crash(time.Second) }) == 0 {
		t.Error("no lock was lost")
	}
}

// manualFailover promotes a replica while the primary goes on serving.
func manualFailover(t *testing.T, replicas int, acks *int) {
	g := startSentinel(t, replicas)
	g.Acks = acks
	lost := g.locksLostBy(func() {
		old := g.primary()
		must(t, g.watchers[0].Failover(t.Context(), g.Primary).Err())
		g.awaitPromotion(old)
	})
	if lost > 0 {
		t.Errorf("%d locks were lost", lost)
	}
}

// locksLostBy takes one lock after another all through a failover, keeps them, and
// counts those that the new primary doesn't have.
func (g *sentinelGroup) locksLostBy(failover func()) (lost int) {
	g.awaitHealth()
	var (
		t, ctx  = g.t, g.t.Context()
		l       = g.open(t, direct)
		handles = map[string]*lock.Handle{}
		taking  sync.WaitGroup
		stop    = make(chan struct{})
	)
	defer l.Close()
	takeOne := func() error {
		name := rand.Text()
		h := l.Mutex(name, 5*time.Minute)
		err := tryLock(ctx, h)
		if err == nil {
			handles[name] = h
		}
		return err
	}
	eventually(t, recovery, "a lock is taken", takeOne)
	taking.Go(func() {
		for ; !closed(stop) && ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
			_ = takeOne() // a failover may refuse locks
		}
	})
	failover()
	close(stop)
	taking.Wait()

	primary, unaware := g.admins[g.primary()], 0
	for name, h := range handles {
		if primary.Get(ctx, "lock:"+name).Val() != h.Token() {
			lost++
			if !closed(h.Lost()) {
				unaware++
			}
		}
	}
	t.Logf("%d locks granted, %d lost, of which %d still believed held", len(handles), lost, unaware)
	return lost
}
