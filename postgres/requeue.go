package postgres

import (
	"context"
	"strconv"
	"time"
)

// A blocked statement keeps its snapshot, which holds back VACUUM in the whole
// database, and a standby leader waits for weeks. So whenever the longest wait for a
// lock reaches requeueEvery, all its waiters queue again. They go one by one, front
// first and timed by the server's clock, which leaves them in the same order.
const (
	requeueEvery = 5 * time.Minute
	requeueStep  = 100 * time.Millisecond
)

// queueAge gives how many waiters are ahead of a backend, and the longest wait in ms.
const queueAge = `with waits as (select * from pg_locks where locktype = 'advisory' and not granted)
select count(*) filter (where other.waitstart < me.waitstart), (extract(epoch from now() - min(other.waitstart)) * 1000)::int8
from waits me join waits other using (database, classid, objid) where me.pid = $1`

// requeueInTurn stops the waiter when it is due to queue again, which the Locker's
// next call of Queue has it do.
func (w *waiter) requeueInTurn(ctx context.Context) {
	d := w.session.d
	look := max(d.requeueEvery/30, checkWaitEvery) // seldom, as pg_locks may be long
	for due := false; ctx.Err() == nil; {
		pause := look
		if rows, err := d.read(ctx, queueAge, w.session.conn.pid); err == nil {
			ahead, _ := strconv.Atoi(rows[0][0])
			longest, _ := strconv.Atoi(rows[0][1])
			left := d.requeueEvery - time.Duration(longest)*time.Millisecond%d.requeueEvery
			if due = left < 2*look; due {
				pause = left + time.Duration(ahead)*requeueStep
			}
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
		if due {
			w.stop()
		}
	}
}
