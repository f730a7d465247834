package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lock/lock/driver"
	"github.com/lock/lock/internal/batch"
	"github.com/lock/lock/internal/sleep"
)

var errGhost = errors.New("the connection to Postgres was lost, and its backend may still hold the lock")

// A ghost is the backend of a lost connection. The server may not know of the loss,
// and would keep the backend's locks with nobody holding them. store.mu guards it.
type ghost struct {
	server
	locks  map[int64]bool // true for those that were being released
	until  time.Time      // when its idle timeout has ended it
	spared bool           // we may not end it
	gone   bool
}

func (g *ghost) settled() bool { return g.spared || g.gone }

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
	d.ghosts = slices.DeleteFunc(d.ghosts, func(g *ghost) bool { return g.gone || time.Now().After(g.until) })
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

// buryAll ends every ghost, whichever ops asked for it, and gives them about a second to go.
func (d *store) buryAll(ctx context.Context, _ []*batch.Op) error {
	d.mu.Lock()
	doomed := slices.DeleteFunc(slices.Clone(d.ghosts), (*ghost).settled)
	d.mu.Unlock()
	for pause := time.Duration(0); len(doomed) > 0 && pause < stall && sleep.For(ctx, pause); pause = 2*pause + 5*time.Millisecond {
		left, err := d.terminate(ctx, doomed)
		denied := sqlState(err) == noPrivilege
		if err != nil && !denied {
			return err
		}
		d.mu.Lock()
		for _, g := range doomed {
			g.spared = denied
			g.gone = !denied && !slices.ContainsFunc(left, func(row []string) bool { return row[0] == g.pid })
		}
		doomed = slices.DeleteFunc(doomed, (*ghost).settled)
		d.pruneGhosts()
		d.mu.Unlock()
	}
	return nil
}

// terminate signals the ghosts that are still there, and returns a row for each, with its
// pid first. The server could wait for them too, but only one by one and in steps of 100 ms.
func (d *store) terminate(ctx context.Context, ghosts []*ghost) ([][]string, error) {
	var pids, seen []string
	for _, g := range ghosts {
		pids, seen = append(pids, g.pid), append(seen, g.seen)
	}
	return d.borrow(ctx, d.reads, func(c *conn) ([][]string, error) {
		// A backend belongs to the role that logged in. One that it switched to can't see it.
		c.send(`select where set_config('role', 'none', true) = ''`)
		c.send(`select ghost.pid, pg_terminate_backend(ghost.pid)
			from unnest($1::int[], $2::numeric[]) ghost (pid, seen), pg_stat_get_activity(ghost.pid)
			where extract(epoch from backend_start) <= seen`, "{"+strings.Join(pids, ",")+"}", "{"+strings.Join(seen, ",")+"}")
		return c.exchange()
	})
}
