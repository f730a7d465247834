package postgres

import (
	"context"
	"strconv"
	"time"

	"github.com/lock/lock/internal/sleep"
)

// A blocked statement keeps its snapshot, which holds back VACUUM in the whole
// database, and a standby leader waits for weeks. So whenever the longest wait for a
// lock reaches requeueEvery, all its waiters queue again. Each goes when it is at the
// front and the one before it is back, which leaves them in the same order.
const (
	requeueEvery = 5 * time.Minute
	requeuePoll  = 50 * time.Millisecond

	// requeuePatience is how long a queue may stand still before a waiter goes out
	// of turn: the one ahead may be frozen, or another program.
	requeuePatience = 3 * time.Second
)

const selectPlace = `with waits as (select * from pg_locks where locktype = 'advisory' and not granted)
select count(*) filter (where other.waitstart < me.waitstart), count(*),
	(extract(epoch from now() - min(other.waitstart)) * 1000)::int8
from waits me join waits other using (database, classid, objid) where me.pid = $1`

// A place is where a waiter stands in the server's queue.
type place struct {
	ahead, waiters int
	longest        time.Duration
}

// place returns no waiters if this one is not queued, or if that can't be found out.
func (w *waiter) place(ctx context.Context) (p place) {
	if rows, err := w.session.d.read(ctx, selectPlace, w.session.conn.pid); err == nil {
		p.ahead, _ = strconv.Atoi(rows[0][0])
		p.waiters, _ = strconv.Atoi(rows[0][1])
		ms, _ := strconv.Atoi(rows[0][2])
		p.longest = time.Duration(ms) * time.Millisecond
	}
	return p
}

// requeueInTurn stops the waiter when it is due to queue again, which the Locker's
// next call of Queue has it do.
func (w *waiter) requeueInTurn(ctx context.Context) {
	defer w.stop()
	every := w.session.d.requeueEvery
	look := max(every/30, checkWaitEvery) // seldom, as pg_locks may be long
	var before place
	for due := false; !due; {
		before = w.place(ctx)
		pause := every - before.longest%every
		if due = pause < 2*look; !due {
			pause = look
		}
		if !sleep.For(ctx, pause) {
			return
		}
	}
	for last, moved := before, time.Now(); time.Since(moved) < requeuePatience; {
		p := w.place(ctx)
		if p.ahead == 0 && p.waiters >= before.waiters || !sleep.For(ctx, requeuePoll) {
			return
		}
		if p.ahead < last.ahead {
			last, moved = p, time.Now()
		}
	}
}
