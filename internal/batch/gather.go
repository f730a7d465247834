package batch

import "time"

// longestHold keeps a batch that hangs, or callers that get no CPU, from holding up others.
const longestHold = 5 * time.Millisecond

// gathering is how a busy Queue sizes its batches. A caller who gets an answer usually
// calls again, so a small batch waits for those who have just had theirs, or soon will.
// Queue.mu guards it.
type gathering struct {
	crowd   int         // the most calls at once, lately
	waking  int         // callers that have been answered, and have not run since
	hold    *time.Timer // set while the backlog is held back
	overdue bool
}

// holdBack reports whether the backlog should wait for more calls. If so, it is looked
// at again with each call and each answer, and after longestHold.
func (q *Queue) holdBack() bool {
	waiting, flying := q.backlog.len(), len(q.backlog.flying)
	if waiting == 0 || waiting >= q.cfg.Size || q.overdue {
		return false
	}
	quiet := flying < q.cfg.Workers // each call can have a worker of its own
	if q.waking == 0 && (quiet || waiting >= min(flying, q.cfg.Worthwhile)) {
		return false
	}
	if q.hold == nil {
		q.hold = time.AfterFunc(longestHold, q.holdExpired)
	}
	return true
}

func (q *Queue) holdExpired() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.hold != nil {
		q.overdue = true
		q.dispatch()
	}
}

// nextBatch appends the calls that should leave now, if any.
func (q *Queue) nextBatch(calls []*call) []*call {
	if q.holdBack() {
		return calls
	}
	if q.hold != nil {
		q.hold.Stop()
		q.hold, q.overdue = nil, false
	}
	return q.backlog.take(calls, q.share())
}

// share returns the size of the next batch. One worker that took all of a large crowd
// would leave this process and the store working by turns, instead of side by side.
func (q *Queue) share() int {
	q.crowd = max(q.backlog.len()+len(q.backlog.flying), q.crowd-1-q.crowd/16)
	parts := min(q.cfg.Workers, 3) // further workers are for a store that is far away
	share := max((q.crowd+parts-1)/parts, 2*q.cfg.Worthwhile)
	if rest := q.backlog.len() - share; rest > 0 && rest < q.cfg.Worthwhile { // it would only be held back
		share += rest
	}
	return min(share, q.cfg.Size)
}

// expect notes that the callers of answered are about to be woken.
func (q *Queue) expect(answered []*call) {
	for _, c := range answered {
		if c.expected = !c.gone; c.expected {
			q.waking++
		}
	}
}

// resumed notes that c's caller is running again.
func (q *Queue) resumed(c *call) {
	if !c.expected {
		return
	}
	c.expected = false
	if q.waking--; q.waking == 0 && !q.backlog.empty() {
		q.dispatch()
	}
}
