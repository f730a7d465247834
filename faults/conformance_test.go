package faults

import (
	"testing"

	"github.com/lock/lock"
	"github.com/lock/lock/conformance"
	"github.com/lock/lock/internal/testserver"
)

func TestConformance(t *testing.T) {
	together(t, map[string]func(*testing.T){
		"Sentinel":    func(t *testing.T) { conform(t, startSentinel(t, 2).store) },
		"Cluster":     func(t *testing.T) { conform(t, storeOn(onRedis, testserver.RedisCluster(t)...)) },
		"EtcdCluster": func(t *testing.T) { conform(t, storeOn(onEtcd, testserver.EtcdCluster(t)...)) },
	})
}

func conform(t *testing.T, s store) {
	conformance.Run(t, conformance.Config{
		NewLocker: func(t *testing.T) *lock.Locker { return s.open(t, direct) },
		NewUnreachable: func(t *testing.T) *lock.Locker {
			l, n := s.openFaulty(t)
			n.arm(trap{fault: blackHole, matches: anyRequest})
			return l
		},
		Slack: s.Backend.slack(0),
	})
}
