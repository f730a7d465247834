package batch

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

// crowd sends one batch with an acquire for each letter. Its callers never run.
func (r *rig) crowd(names string) (calls []*call) {
	r.Queue.mu.Lock()
	for _, name := range names {
		c := &call{Op: op(Acquire, string(name), string(name)), done: make(chan struct{}, 1)}
		r.backlog.push(c)
		calls = append(calls, c)
	}
	r.dispatch()
	r.Queue.mu.Unlock()
	synctest.Wait()
	return calls
}

// expectHeld starts an op for each letter, and checks how long they wait to leave.
func (r *rig) expectHeld(t *testing.T, names string, want time.Duration) {
	t.Helper()
	began := time.Now()
	for _, name := range names {
		r.start(t.Context(), op(Extend, string(name), string(name)))
	}
	r.callers.Wait()
	if held := time.Since(began) - time.Second; held != want {
		t.Errorf("%q waited for %v, want %v", names, held, want)
	}
}

func TestSmallBatchWaitsBrieflyForALargeOneInFlight(t *testing.T) {
	withRig(t, 2, 10, func(t *testing.T, r *rig) {
		r.crowd("abcde")
		r.expectHeld(t, "XY", longestHold)
		r.expect(t, "abcde", "XY")
	})
}

func TestWorthwhileBatchLeavesBesideALargerOne(t *testing.T) {
	withRig(t, 2, 10, func(t *testing.T, r *rig) {
		r.crowd("abcde")
		r.expectHeld(t, "XYZ", 0)
		r.expect(t, "abcde", "XYZ")
	})
}

func TestFewCallsAreNeverHeld(t *testing.T) {
	withRig(t, 4, 10, func(t *testing.T, r *rig) {
		r.expectHeld(t, "WXYZ", 0)
		r.expect(t, "W", "X", "Y", "Z")
	})
}

func TestBatchWaitsBrieflyForCallersThatWereAnswered(t *testing.T) {
	for names, want := range map[string]time.Duration{"WXYZ": longestHold, "QRSTUVWXYZ": 0} {
		withRig(t, 1, 10, func(t *testing.T, r *rig) {
			r.crowd("abcde")
			time.Sleep(time.Second)
			synctest.Wait()
			r.expectHeld(t, names, want)
			r.expect(t, "abcde", names)
		})
	}
}

func TestBatchLeavesOnceTheAnsweredCallersHaveRun(t *testing.T) {
	withRig(t, 1, 10, func(t *testing.T, r *rig) {
		calls := r.crowd("abcde")
		time.Sleep(time.Second)
		synctest.Wait()
		for i, c := range calls {
			time.AfterFunc(time.Duration(1+i)*time.Microsecond, func() {
				r.Queue.mu.Lock()
				defer r.Queue.mu.Unlock()
				r.resumed(c)
			})
		}
		r.expectHeld(t, "WXYZ", 5*time.Microsecond)
		r.expect(t, "abcde", "WXYZ")
	})
}

func TestCrowdIsSplitOnlyIntoWorthwhileBatches(t *testing.T) {
	for names, first := range map[string]string{"abcdefgh": "abcdefgh", "abcdefghi": "abcdef"} {
		withRig(t, 2, 10, func(t *testing.T, r *rig) {
			r.crowd(names)
			r.mu.Lock()
			defer r.mu.Unlock()
			if !slices.Contains(r.batches, first) {
				t.Errorf("the batches were %q, want one of %q", r.batches, first)
			}
		})
	}
}
