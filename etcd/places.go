package etcd

import (
	"maps"
	"sync"
	"time"

	"github.com/lock/lock/driver"
)

// A place is a claim's key in its lock's line, as it was last seen.
type place struct {
	key      string // empty if the claim has none
	created  int64  // set by reading the line, not by a grant
	modified int64
	lease    lease

	// The key just ahead. A key with none holds the lock for as long as it exists.
	ahead        string
	aheadCreated int64
}

func (p place) exists() bool { return p.key != "" }
func (p place) first() bool  { return p.exists() && p.ahead == "" }

// places saves a read before each write. It is only a cache: every write checks in
// the store what it relies on, and a claim that is missing here is looked up.
type places struct {
	mu      sync.Mutex
	known   map[claimID]cachedPlace
	sweepAt int
}

type claimID struct {
	driver.Key
	token string
}

type cachedPlace struct {
	place
	until time.Time
}

func (p *places) get(c driver.Claim) place {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.known[claimID{c.Key, c.Token}].place
}

func (p *places) set(c driver.Claim, at place, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !at.exists() {
		delete(p.known, claimID{c.Key, c.Token})
		return
	}
	p.known[claimID{c.Key, c.Token}] = cachedPlace{at, now.Add(term(max(c.TTL, waiterTTL)))}
	if len(p.known) > p.sweepAt { // some claims are never released, or are released elsewhere
		maps.DeleteFunc(p.known, func(_ claimID, old cachedPlace) bool { return old.until.Before(now) })
		p.sweepAt = 2*len(p.known) + batchSize
	}
}
