package batch

import (
	"slices"

	"github.com/lock/lock/driver"
)

// backlog decides which calls go into the next batch. Queue.mu guards it.
type backlog struct {
	// Taken in this order, so that new acquires never starve renewals and releases.
	unparked, upkeep, acquires fifo

	flying map[driver.Key]*call
	parked int // calls held back behind those
	gone   int // calls given up since the last sweep
}

func (b *backlog) push(c *call) {
	if c.Kind == Acquire {
		b.acquires.push(c)
	} else {
		b.upkeep.push(c)
	}
}

func (b *backlog) lists() [3]*fifo { return [...]*fifo{&b.unparked, &b.upkeep, &b.acquires} }

func (b *backlog) len() int { return b.unparked.len() + b.upkeep.len() + b.acquires.len() }

func (b *backlog) empty() bool { return b.len() == 0 }

// take appends up to size calls, each on a key that is not yet in flight. Acquires
// may have a quarter of the room, or endless renewals would starve them.
func (b *backlog) take(calls []*call, size int) []*call {
	forUpkeep := size - min(b.acquires.len(), size/4)
	calls = b.takeFrom(&b.unparked, calls, forUpkeep)
	calls = b.takeFrom(&b.upkeep, calls, forUpkeep)
	calls = b.takeFrom(&b.acquires, calls, size)
	for _, c := range calls {
		c.sent = true
	}
	return calls
}

func (b *backlog) takeFrom(list *fifo, calls []*call, size int) []*call {
	for len(calls) < size && list.len() > 0 {
		c := list.pop()
		if c.gone {
			continue
		}
		switch first := b.flying[c.Key]; {
		case first == nil, first.sent && first.Kind == Extend && c.Kind == Extend && first.Token == c.Token:
			// A renewal that hangs on a dead connection must not hold up its retry.
			b.flying[c.Key] = c
			calls = append(calls, c)
		case !first.sent && first.Kind == Acquire && c.Kind == Acquire:
			// Whether first wins or not, the lock is held while c is waiting.
			first.sharers = append(first.sharers, c)
		default:
			first.parked = append(first.parked, c)
			b.parked++
		}
	}
	return calls
}

// settle frees the keys of a flushed batch and appends the calls it answered.
func (b *backlog) settle(answered, calls []*call) []*call {
	for _, c := range calls {
		if b.flying[c.Key] == c {
			delete(b.flying, c.Key)
		}
		answered = append(answered, c)
		b.parked -= len(c.parked)
		for _, p := range c.parked {
			b.unparked.push(p)
		}
		for _, s := range c.sharers {
			if c.Err != nil || c.OK && c.gone {
				b.unparked.push(s) // neither an error nor an unwanted win shows a holder
			} else {
				answered = append(answered, s)
			}
		}
		c.sharers, c.parked = nil, nil
	}
	return answered
}

// noteGone keeps the backlog in proportion to the callers who still wait, even
// while every worker is stuck on a dead store.
func (b *backlog) noteGone() {
	if b.gone++; b.gone*2 <= b.len()+b.parked {
		return
	}
	b.gone = 0
	for _, list := range b.lists() {
		list.sweep()
	}
	for _, c := range b.flying {
		b.parked -= len(c.parked)
		c.parked = slices.DeleteFunc(c.parked, (*call).isGone)
		b.parked += len(c.parked)
	}
}

type fifo struct {
	calls []*call
	head  int
}

func (f *fifo) len() int { return len(f.calls) - f.head }

func (f *fifo) push(c *call) { f.calls = append(f.calls, c) }

func (f *fifo) pop() *call {
	c := f.calls[f.head]
	if f.head++; f.head*2 >= len(f.calls) {
		f.calls, f.head = slices.Delete(f.calls, 0, f.head), 0
	}
	return c
}

func (f *fifo) sweep() {
	f.calls = slices.Delete(f.calls, 0, f.head)
	f.calls, f.head = slices.DeleteFunc(f.calls, (*call).isGone), 0
}
