package faults

import (
	"errors"
	"testing"
	"time"

	"github.com/lock/lock/internal/testserver"
)

func TestTopologies(t *testing.T) {
	together(t, map[string]func(*testing.T){
		"RedisRestarts":           func(t *testing.T) { restart(t, onRedis, dropsEverything, testserver.Redis(t)) },
		"ClusterPrimariesRestart": func(t *testing.T) { restart(t, onRedis, dropsEverything, testserver.RedisCluster(t)...) },
		"ClusterSlotsMove":        moveSlots,
		"ClusterReplicasPromoted": promoteClusterReplicas,
		"EtcdRestarts":            func(t *testing.T) { restart(t, onEtcd, harmless, testserver.Etcd(t)) },
		"EtcdLeadersFail":         failLeaders,
		"PostgresRestarts":        func(t *testing.T) { restart(t, onPostgres, dropsLocks, testserver.Postgres(t)) },
		"PostgresBackendsEnd":     terminateBackends,
		"PostgresStandbyPromoted": promoteStandby,
	})
}

// startSteadyFleet starts a modest load, whose leases outlast a failover.
func startSteadyFleet(t *testing.T, s store) *fleet {
	t.Helper()
	return startFleet(t, 3, plan{Store: s, workload: workload{Callers: 8, Pause: 40 * time.Millisecond, MaxTTL: 12 * time.Second}})
}

// breathe lets the load run on between upsets.
func breathe() { time.Sleep(2 * time.Second) }

func restart(t *testing.T, b backend, h harm, nodes ...*testserver.Server) {
	f := startSteadyFleet(t, storeOn(b, nodes...))
	for i := range 3 {
		breathe()
		f.upset("server killed and started", h, func() {
			nodes[i%len(nodes)].Kill(t)
			nodes[i%len(nodes)].Start(t)
		})
	}
	breathe()
	f.stop().report(t)
}

func failLeaders(t *testing.T) {
	members := testserver.EtcdCluster(t)
	admin, err := etcdClient(testserver.Addrs(members), direct)
	must(t, err)
	defer admin.Close()
	// leaderBut waits for a leader other than old.
	leaderBut := func(old *testserver.Server) (leader *testserver.Server) {
		eventually(t, time.Minute, "there is a leader", func() error {
			for _, leader = range members {
				if leader == old {
					continue
				}
				if status, err := admin.Status(t.Context(), leader.Addr); err == nil && status.Leader == status.Header.MemberId {
					return nil
				}
			}
			return errors.New("there is none")
		})
		return leader
	}

	f := startSteadyFleet(t, storeOn(onEtcd, members...))
	for range 2 {
		breathe()
		leader := leaderBut(nil)
		f.upset("leader killed", harmless, func() { leader.Kill(t); leaderBut(leader) })
		leader.Start(t)

		breathe()
		leader = leaderBut(nil)
		f.upset("leader frozen", harmless, func() { leader.Pause(t); leaderBut(leader); breathe(); leader.Resume(t) })
	}
	breathe()
	f.stop().report(t)
}

func terminateBackends(t *testing.T) {
	pg := testserver.Postgres(t)
	f := startSteadyFleet(t, storeOn(onPostgres, pg))
	for range 20 {
		time.Sleep(500 * time.Millisecond)
		f.upset("backends terminated", dropsLocks, func() {
			query[int](t, pg.Addr, `select count(pg_terminate_backend(pid, 5000)) from (
				select pid from pg_locks where locktype = 'advisory' group by pid order by random() limit 3) holders`)
		})
	}
	f.stop().report(t)
}

// promoteStandby has synchronous replication, without which fences may fall (rule 11).
func promoteStandby(t *testing.T) {
	primary := testserver.Postgres(t)
	standby := testserver.PostgresStandby(t, primary)
	query[bool](t, primary.Addr, `alter system set synchronous_standby_names = '*'`)
	query[bool](t, primary.Addr, `select pg_reload_conf()`)
	eventually(t, time.Minute, "the standby is synchronous", func() error {
		if !query[bool](t, primary.Addr, `select true from pg_stat_replication where sync_state = 'sync'`) {
			return errors.New("it is not")
		}
		return nil
	})

	f := startSteadyFleet(t, storeOn(onPostgres, primary, standby))
	breathe()
	f.upset("replication stalled", harmless, func() { standby.Pause(t); breathe(); standby.Resume(t) })
	breathe()
	f.upset("primary killed, standby promoted", dropsLocks, func() {
		primary.Kill(t)
		if !query[bool](t, standby.Addr, `select pg_promote()`) {
			t.Fatal("the standby was not promoted")
		}
	})
	breathe()
	f.stop().report(t)
}
