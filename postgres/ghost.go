package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lock/lock/driver"
	"github.com/lock/lock/internal/batch"
)

// terminate waits for the backend to be gone, and gives false if it can't tell.
const terminate = `select pg_terminate_backend(pid, 1000) from pg_stat_get_activity($1)
	where extract(epoch from backend_start) <= $2`

var errGhost = errors.New("the connection to Postgres was lost, and its backend may still hold the lock")

// A ghost is the backend of a lost connection. The server may not know of the loss,
// and would keep the backend's locks with nobody holding them. store.mu guards it.
type ghost struct {
	server
	locks  map[int64]bool // true for those that were being released
	until  time.Time      // when its idle timeout has ended it
	spared bool           // we may not end it
}

// addGhost makes one attempt to end the backend. Later ones are for the calls that
// meet its locks. d.mu is held.
func (d *store) addGhost(backend server, locks map[int64]bool, timeout time.Duration) {
	d.pruneGhosts()
	d.ghosts = append(d.ghosts, &ghost{
		server: backend,
		locks:  locks,
		until:  time.Now().Add(timeout + driver.Timeout),
		spared: backend.pooled, // it may be serving somebody else by now
	})
	d.spawn(func() { _, _ = d.burials.Do(d.life, batch.Op{Kind: batch.Evict}) })
}

func (d *store) pruneGhosts() {
	d.ghosts = slices.DeleteFunc(d.ghosts, func(g *ghost) bool { return time.Now().After(g.until) })
}

// ghostOf returns a ghost that may hold the lock, or nil. d.mu is held.
func (d *store) ghostOf(id int64) *ghost {
	d.pruneGhosts()
	for _, g := range d.ghosts {
		if _, ok := g.locks[id]; ok {
			return g
		}
	}
	return nil
}

// bury ends the ghosts that may hold the lock, and fails if one is left.
func (d *store) bury(ctx context.Context, k driver.Key) error {
	id := lockID(d.prefix, k)
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.ghostOf(id) == nil {
		return nil
	}
	d.mu.Unlock()
	_, err := d.burials.Do(ctx, batch.Op{Kind: batch.Evict, Claim: driver.Claim{Key: k}})
	d.mu.Lock()

	g := d.ghostOf(id)
	switch {
	case g == nil:
		return nil
	case g.spared:
		// We won't learn when it goes, so it only keeps a release from passing for done.
		defer delete(g.locks, id)
		if !g.locks[id] {
			return nil
		}
		return driver.Refused(errGhost)
	case err != nil:
		return fmt.Errorf("%w: %w", errGhost, err)
	}
	return errGhost
}

// buryAll tries to end every ghost, whichever ops asked for it.
func (d *store) buryAll(ctx context.Context, _ []*batch.Op) error {
	d.mu.Lock()
	doomed := slices.DeleteFunc(slices.Clone(d.ghosts), func(g *ghost) bool { return g.spared })
	d.mu.Unlock()
	for _, g := range doomed {
		rows, err := d.read(ctx, terminate, g.pid, g.seen)
		denied := sqlState(err) == noPrivilege
		if err != nil && !denied {
			return err
		}
		d.mu.Lock()
		if denied {
			g.spared = true
		} else if len(rows) == 0 || rows[0][0] == "t" {
			d.ghosts = slices.DeleteFunc(d.ghosts, func(other *ghost) bool { return other == g })
		}
		d.mu.Unlock()
	}
	return nil
}
