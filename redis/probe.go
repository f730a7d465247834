package redis

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/lock/lock"
)

// dropAfter is how long a replica that has gone quiet is still waited for. It
// outlasts the step of a failover in which one replica has been promoted, and the
// others still follow the old primary.
const dropAfter = 5 * time.Second

// A manager is what carries out failovers.
type manager int

const (
	byHand manager = iota // or by a service that we can't see
	bySentinel
	byCluster
)

// server is what a probe found out. It is never changed once stored.
type server struct {
	probed     time.Time
	history    string // the replication id, which changes with the primary
	replicated bool
	unknown    bool // whether it is replicated: INFO is denied, and WAIT has yet to be tried
	unsafe     error

	// Under Sentinel, which may promote any replica, all must acknowledge.
	replicas   int
	shortSince time.Time // when fewer were first seen
}

// probe reads the answers to a probe. Those that the server denied read as empty.
func (c *check) probe(earlier *server, managed manager) *server {
	info := report{}
	for _, section := range c.info {
		maps.Copy(info, section.Val())
	}
	s := &server{probed: time.Now(), history: info["Replication"]["master_replid"], unsafe: info.hazard()}

	online, working := info.replicas()
	waitSawOne := c.online != nil && c.online.Val() > 0 || c.acked != nil && c.acked.Val() > 0
	s.replicated = online > 0 || waitSawOne || info.hadReplicas()
	if managed == bySentinel {
		s.replicas = working
	}
	// A new primary starts afresh, or it could never take over alone.
	if earlier != nil && (s.history == "" || s.history == earlier.history) {
		s.remember(earlier)
	}
	if !s.replicated && len(info) == 0 && c.online != nil && c.online.Err() == nil {
		s.unknown = earlier == nil || earlier.unknown && c.acked == nil
	}
	return s
}

// remember keeps count of replicas that have gone quiet, as they may still be promoted.
func (s *server) remember(earlier *server) {
	s.replicated = s.replicated || earlier.replicated
	if since := cmp.Or(earlier.shortSince, s.probed); s.replicas < earlier.replicas && time.Since(since) < dropAfter {
		s.replicas, s.shortSince = earlier.replicas, since
	}
}

// A report is the answer to INFO, by section and field.
type report map[string]map[string]string

func (r report) number(section, field string) int64 {
	n, _ := strconv.ParseInt(r[section][field], 10, 64)
	return n
}

// prompt matches a replica that has reported in the last two seconds.
var prompt = regexp.MustCompile(`\blag=[01]\b`)

func (r report) replicas() (online, working int) {
	for field, value := range r["Replication"] {
		if strings.HasPrefix(field, "slave") && strings.Contains(value, "state=online") {
			online++
			if prompt.MatchString(value) {
				working++
			}
		}
	}
	return online, working
}

// hadReplicas finds a primary that lost its replicas before we came. Stats is asked
// for only where failover is automatic: elsewhere this could be a backup's trace.
func (r report) hadReplicas() bool {
	return r.number("Replication", "repl_backlog_active") == 1 && r.number("Stats", "sync_full")+r.number("Stats", "sync_partial_ok") > 0
}

// hazard returns why the server can't be trusted with a new lock, or nil.
func (r report) hazard() error {
	used, limit, policy := r.number("Memory", "used_memory"), r.number("Memory", "maxmemory"), r["Memory"]["maxmemory_policy"]
	switch {
	case r["Replication"]["role"] == "slave":
		return fmt.Errorf("%w: this Redis is a replica, whose locks its primary doesn't know of", lock.ErrUnsafe)
	case limit > 0 && policy != "noeviction" && used >= limit/10*9:
		return fmt.Errorf("%w: Redis uses %d%% of maxmemory under maxmemory-policy %s, so it may evict a lock; set noeviction or add memory",
			lock.ErrUnsafe, used*100/limit, policy)
	}
	return nil
}
