package lock

import (
	"fmt"
	"slices"
)

// The Locker knows its leases by token, to pass on what the driver hears about
// them and to end them on Close. A lease's mutex is taken before the Locker's.

// register adds ls, and returns the strays on its key.
func (l *Locker) register(ls *lease) ([]*stray, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return nil, ErrClosed
	}
	ls.twin = l.leases[ls.Token]
	l.leases[ls.Token] = ls
	return slices.Clone(l.strays[ls.Key]), nil
}

func (l *Locker) unregister(ls *lease) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch first := l.leases[ls.Token]; {
	case first != ls:
		for ; first != nil; first = first.twin {
			if first.twin == ls {
				first.twin = ls.twin
			}
		}
	case ls.twin != nil:
		l.leases[ls.Token] = ls.twin
	default:
		delete(l.leases, ls.Token)
	}
	l.noteIfDrained()
}

func (l *Locker) leasesOf(token string) []*lease {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.leases[token].appendTwins(nil)
}

func (l *Locker) allLeases() []*lease {
	l.mu.Lock()
	defer l.mu.Unlock()
	all := make([]*lease, 0, len(l.leases))
	for _, ls := range l.leases {
		all = ls.appendTwins(all)
	}
	return all
}

func (ls *lease) appendTwins(to []*lease) []*lease {
	for ; ls != nil; ls = ls.twin {
		to = append(to, ls)
	}
	return to
}

// listener is a Locker's [driver.Listener].
type listener struct{ locker *Locker }

func (n listener) Wake(token string) {
	for _, ls := range n.locker.leasesOf(token) {
		ls.nudge()
	}
}

func (n listener) Dropped(token string, cause error) {
	for _, ls := range n.locker.leasesOf(token) {
		_ = ls.lose(fmt.Errorf("%w: %w", ErrNotHeld, cause))
		ls.nudge()
	}
}

func (n listener) Recheck() {
	for _, ls := range n.locker.allLeases() {
		ls.doubt()
		ls.nudge()
	}
}

// nudge has a waiter ask the store again.
func (ls *lease) nudge() {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	select {
	case ls.wake <- struct{}{}:
	default:
	}
}

// doubt has the lease checked with the store, now or as soon as it is granted.
func (ls *lease) doubt() {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if !ls.doubted.Swap(true) && !ls.deadline.IsZero() {
		ls.handle.locker.upkeep.run(ls.recheck)
	}
}

func (ls *lease) recheck() {
	ls.doubted.Store(false)
	_, _ = ls.verify(ls.handle.locker.life) // ends the lease if the store has dropped it
}
