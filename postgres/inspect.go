package postgres

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/lock/lock/driver"
)

// isLock picks the holders of the key $1 from pg_locks l.
const isLock = `l.locktype = 'advisory' and l.granted and l.objsubid = 1
	and l.database = (select oid from pg_database where datname = current_database())
	and (l.classid::int8 << 32 | l.objid::int8) = $1`

const selectHolders = `select distinct l.pid, a.application_name, extract(epoch from a.state_change),
	case when a.state = 'idle' then floor(extract(epoch from now() - a.state_change) * 1000) end
from pg_locks l left join pg_stat_get_activity(null) a on a.pid = l.pid where ` + isLock

// endHolder ends backend $2 if it has no other advisory lock. If $3 is given, the
// backend must also have run nothing since then, or this may be a later holder.
// It returns why not, and no row if the backend has let go.
const endHolder = `with locks as materialized (select * from pg_locks where pid = $2 and locktype = 'advisory')
select case
	when exists (select from locks l where not (` + isLock + `)) then 'its connection has other locks, which would go with it'
	when nullif($3, '')::numeric <> (select extract(epoch from state_change) from pg_stat_get_activity($2)) then 'its connection is still in use'
	when not pg_terminate_backend($2, 2000) then 'its connection did not end'
end from locks l where ` + isLock

// askPatience is how long a holder has to let go before it is taken to be frozen.
const askPatience = time.Second

// A holder is a backend that has a lock. Shared locks, which only other programs
// take, have several.
type holder struct {
	pid        string // empty for a prepared transaction
	name       string
	lastActive string // empty if this role may not see it
	ours       bool
	left       time.Duration
}

func (d *store) holders(ctx context.Context, id int64) ([]holder, error) {
	rows, err := d.read(ctx, selectHolders, decimal(id))
	var found []holder
	for _, row := range rows {
		h := holder{pid: row[0], name: row[1], lastActive: row[2]}
		if h.left, h.ours = parseSessionName(h.name); h.ours {
			idle, _ := strconv.Atoi(row[3])
			h.left = max(h.left-time.Duration(max(idle, 0))*time.Millisecond, time.Millisecond)
		}
		found = append(found, h)
	}
	return found, err
}

func (h holder) String() string {
	switch {
	case h.pid == "":
		return "a prepared transaction"
	case h.name == "":
		return "backend " + h.pid
	}
	return "backend " + h.pid + ", " + h.name
}

// Inspect gives the time left until the holder's session would time out. The
// server knows no more, and a holder that runs releases the lock by then.
func (d *store) Inspect(ctx context.Context, k driver.Key) (driver.Holder, bool, error) {
	found, err := d.holders(ctx, lockID(d.prefix, k))
	if len(found) == 0 {
		return driver.Holder{}, false, err
	}
	h := found[0]
	return driver.Holder{Label: h.String(), TTL: h.left, NoExpiry: !h.ours}, true, nil
}

// Evict asks the holder to let go, since only its own session can release one lock.
// Failing that it ends the session, unless that would free other locks too.
func (d *store) Evict(ctx context.Context, k driver.Key) error {
	ctx, cancel := d.withTimeout(ctx)
	defer cancel()
	id := lockID(d.prefix, k)
	found, err := d.holders(ctx, id)
	for i := 0; i < len(found) && err == nil; i++ {
		err = d.evict(ctx, id, found[i])
	}
	return d.blame(ctx, err)
}

func (d *store) evict(ctx context.Context, id int64, h holder) error {
	if h.pid == "" {
		return fmt.Errorf("the holder is %v, which only COMMIT PREPARED or ROLLBACK PREPARED ends", h)
	}
	unasked, idleSince := "is another program", ""
	if h.ours {
		if gone, err := d.askToLetGo(ctx, id, h); gone || err != nil {
			return err
		}
		unasked, idleSince = "doesn't answer", h.lastActive
	}
	rows, err := d.read(ctx, endHolder, decimal(id), h.pid, idleSince)
	switch {
	case err != nil:
		return fmt.Errorf("the holder (%q) %s, and ending its connection failed: %w", h, unasked, err)
	case len(rows) > 0 && rows[0][0] != "":
		return fmt.Errorf("the holder (%q) %s, and %s", h, unasked, rows[0][0])
	}
	return nil
}

// askToLetGo asks only once, since a second request could meet the next holder.
// It needs an answer because that holder may be on the same connection.
func (d *store) askToLetGo(ctx context.Context, id int64, h holder) (gone bool, err error) {
	request, answered := rand.Text(), make(chan struct{})
	d.mu.Lock()
	d.evictions[request] = answered
	d.mu.Unlock()
	defer func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.evictions, request)
	}()

	if _, err := d.read(ctx, notify, fmt.Sprint("release ", request, " ", h.pid, " ", id)); err != nil {
		return false, err
	}
	for asked := time.Now(); time.Since(asked) < askPatience; {
		select {
		case <-answered:
			return true, nil
		case <-ctx.Done():
			return false, ctx.Err()
		case <-time.After(askPatience / 10):
		}
		now, err := d.holders(ctx, id)
		if err != nil || !slices.ContainsFunc(now, func(other holder) bool { return other.pid == h.pid }) {
			return err == nil, err
		}
	}
	return false, nil
}
