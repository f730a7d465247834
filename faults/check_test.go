package faults

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"
)

// A breach is a way of breaking the contract.
type breach string

const (
	twoHolders   breach = "two holders"
	fenceOrder   breach = "fence out of order"
	tickTwice    breach = "tick run twice"
	falseBusy    breach = "false busy, or a lock past its bound"
	falseNotHeld breach = "false not held"
)

// A verdict is what a check of a history found.
type verdict struct {
	breaches map[breach][]string
	counts   map[string]int
	picture  func(path string) error // of the first name that porcupine refused, if any
}

func (v *verdict) fail(b breach, format string, args ...any) {
	v.breaches[b] = append(v.breaches[b], fmt.Sprintf(format, args...))
}

// report logs the counts, and fails the test for each kind of breach.
func (v verdict) report(t *testing.T) {
	t.Helper()
	var counts []string
	for _, what := range slices.Sorted(maps.Keys(v.counts)) {
		counts = append(counts, fmt.Sprintf("%s: %d", what, v.counts[what]))
	}
	t.Logf("seed %d; %s", *seed, strings.Join(counts, "; "))
	for b, cases := range v.breaches {
		t.Errorf("%s, %d times, such as:\n%s", b, len(cases), strings.Join(cases[:min(len(cases), 3)], "\n"))
	}
	v.keepPicture(t)
}

type checker struct {
	verdict
	backend backend
	upsets  []upset // by their start
}

func check(h history, b backend) verdict {
	c := &checker{verdict{breaches: map[breach][]string{}, counts: map[string]int{}}, b, slices.Clone(h.Upsets)}
	slices.SortFunc(c.upsets, func(a, b upset) int { return cmp.Compare(a.From, b.From) })
	for _, u := range c.upsets {
		c.counts["upset, "+u.What]++
	}
	byName := map[string][]attempt{}
	for _, a := range h.Attempts {
		byName[a.Name] = append(byName[a.Name], a)
		c.counts["attempts "+string(a.Result)]++
	}
	for _, attempts := range byName {
		slices.SortFunc(attempts, func(a, b attempt) int { return cmp.Compare(a.Call, b.Call) })
		c.checkBusy(attempts)
		holds := slices.DeleteFunc(attempts, func(a attempt) bool { return a.Result != won })
		c.checkNotHeld(holds)
		c.checkExclusion(holds)
	}
	c.checkTicks(h.Runs)
	return c.verdict
}

// harmed returns when the first upset began that did at least this harm to the worker.
func (c *checker) harmed(h harm, worker int, from, to instant) (at instant, ok bool) {
	for _, u := range c.upsets {
		if u.Harm >= h && u.touches(worker, from, to) {
			return u.From, true
		}
	}
	return 0, false
}

// near lists the upsets around an attempt, to help whoever reads a failure.
func (c *checker) near(a attempt) []upset {
	return slices.DeleteFunc(slices.Clone(c.upsets), func(u upset) bool { return !u.touches(a.Worker, a.Call-time.Second, a.End) })
}

func (c *checker) checkNotHeld(holds []attempt) {
	for _, a := range holds {
		if a.Lost == 0 {
			continue
		}
		c.counts["leases lost"]++
		if _, dropped := c.harmed(dropsLocks, a.Worker, a.Call, a.Lost); !dropped && a.Lost < a.Promised+reliable(a.TTL) {
			c.fail(falseNotHeld, "%v, near %v", a, c.near(a))
		}
	}
}

// checkBusy wants, for each busy answer, another attempt that can have had the lock
// during the call. A lock that outstays its bound shows as an answer with none.
func (c *checker) checkBusy(attempts []attempt) {
	gone := make([]instant, len(attempts))
	for i, a := range attempts {
		gone[i] = c.goneBy(a)
	}
	for i, a := range attempts {
		if a.Result != busy {
			continue
		}
		last, lastGone := a, instant(0) // the other attempt that can have stayed longest
		for j := 0; lastGone < a.Call && j < len(attempts) && attempts[j].Call <= a.Return; j++ {
			if j != i && gone[j] > lastGone {
				last, lastGone = attempts[j], gone[j]
			}
		}
		if lastGone < a.Call {
			c.fail(falseBusy, "%v, near %v\n  after %v, near %v, gone by %v", a, c.near(a), last, c.near(last), lastGone)
		}
	}
}

// goneBy returns when nothing of an attempt may be left in the store (rules 5, 8 and 10).
func (c *checker) goneBy(a attempt) instant {
	const deadWaiter = 5 * time.Second
	lastWrite, life := a.Renewed, a.TTL+c.backend.slack(a.TTL)+leeway
	if a.Waits && a.Result != won {
		life = max(life, deadWaiter+leeway)
	}
	// It is settled if the store has said that it is gone. If not, a clean-up follows.
	settled, cleanUp := a.Released || a.Result == busy && !a.Waits, leeway
	if settled {
		cleanUp = 0
	}

	tidied := true
	for _, u := range c.upsets {
		// An upset can hold a write back until it ends. One of the servers can also undo
		// a release that was not yet replicated, or restart etcd's leases.
		reach := lastWrite + cleanUp/4
		if u.Worker == servers {
			reach = a.End + leeway
			if !settled {
				reach = max(reach, lastWrite+life)
			}
		}
		if u.touches(a.Worker, a.Call, reach) {
			tidied, lastWrite = false, max(lastWrite, u.To)
		} else if !settled && u.touches(a.Worker, a.Call-leeway, a.End+cleanUp) {
			tidied = false // just after an upset too, when the clean-up waits for new connections
		}
	}
	switch {
	case !tidied:
		return lastWrite + life
	case settled && a.Result == busy:
		return 0
	}
	return min(a.End+cleanUp, lastWrite+life)
}

func (c *checker) checkTicks(runs []run) {
	type tick struct {
		job string
		n   int64
	}
	slices.SortFunc(runs, func(a, b run) int { return cmp.Compare(a.At, b.At) })
	seen := map[tick]run{}
	for _, r := range runs {
		c.counts["ticks run"]++
		if first, again := seen[tick{r.Job, r.Tick}]; again {
			if _, forgotten := c.harmed(dropsEverything, servers, min(first.Call, r.Call), r.At); forgotten {
				c.counts["ticks repeated after the store lost its data"]++
			} else {
				c.fail(tickTwice, "%+v and %+v", first, r)
			}
		}
		seen[tick{r.Job, r.Tick}] = r
	}
}
