package faults

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
)

// A move is a holder coming in with its fence, which may be 0, or going out.
type move struct {
	holder int // from 1
	in     bool
	fence  uint64
}

type room struct {
	holder int
	fence  uint64 // the highest so far
}

// mutexModel lets one holder in at a time and, if fenced, only with a higher fence.
func mutexModel(fenced bool) porcupine.Model {
	return porcupine.Model{
		Init: func() any { return room{} },
		Step: func(state, input, _ any) (bool, any) {
			r, m := state.(room), input.(move)
			if !m.in {
				return r.holder == m.holder, room{0, r.fence}
			}
			return r.holder == 0 && (!fenced || m.fence == 0 || m.fence > r.fence), room{m.holder, max(r.fence, m.fence)}
		},
		DescribeOperation: func(input, _ any) string { return fmt.Sprintf("%+v", input) },
	}
}

// checkExclusion has porcupine put one name's holders in a line. A holder comes in
// during its acquire, and goes out once it no longer believes that it holds the lock,
// or as soon as the store may have dropped it.
func (c *checker) checkExclusion(holds []attempt) {
	holds = slices.DeleteFunc(holds, func(a attempt) bool { return a.Believed == 0 })
	var ops []porcupine.Operation
	for i, a := range holds {
		out := a.Believed
		if at, dropped := c.harmed(dropsLocks, a.Worker, a.Call, a.Believed); dropped {
			out = max(at, a.Call)
			c.countOverlaps(a, holds)
		}
		if a.Fence != 0 {
			c.counts["fences"]++
		}
		client := a.Worker<<10 | a.Caller
		ops = append(ops,
			porcupine.Operation{ClientId: client, Input: move{i + 1, true, a.Fence}, Call: int64(a.Call), Return: int64(a.Return)},
			porcupine.Operation{ClientId: client, Input: move{holder: i + 1}, Call: int64(out), Return: int64(a.End)})
	}
	if porcupine.CheckOperationsTimeout(mutexModel(true), ops, time.Minute) == porcupine.Ok {
		return
	}

	b := twoHolders
	if porcupine.CheckOperationsTimeout(mutexModel(false), ops, time.Minute) == porcupine.Ok {
		b = fenceOrder
	}
	c.fail(b, "on %q: %s", holds[0].Name, c.culprits(b, holds))
	if c.picture == nil {
		c.picture = func(path string) error { return draw(mutexModel(b == fenceOrder), ops, path) }
	}
}

// countOverlaps counts the holders who came in while the dropped one still believed.
// The model has its fence below theirs, so a receiver refuses its late writes.
func (c *checker) countOverlaps(dropped attempt, holds []attempt) {
	for _, next := range holds {
		if next.Return > dropped.Return && next.Return < dropped.Believed {
			c.counts["second holders after the store dropped a lock"]++
			if dropped.Fence != 0 && next.Fence > dropped.Fence && next.Fenced < dropped.Believed {
				c.counts["stale writes stopped by a fence"]++
			}
		}
	}
}

// culprits describes the first plain case of b, since porcupine names none.
func (c *checker) culprits(b breach, holds []attempt) string {
	holds = slices.SortedFunc(slices.Values(holds), func(a, b attempt) int { return cmp.Compare(a.Return, b.Return) })
	for i, first := range holds {
		_, dropped := c.harmed(dropsLocks, first.Worker, first.Call, first.Believed)
		for _, second := range holds[i+1:] {
			if b == twoHolders && !dropped && second.Return < first.Believed ||
				b == fenceOrder && second.Fence != 0 && second.Fence <= first.Fence {
				return fmt.Sprintf("%v, near %v\n  and %v, near %v", first, c.near(first), second, c.near(second))
			}
		}
	}
	return "see the picture"
}

func draw(model porcupine.Model, ops []porcupine.Operation, path string) error {
	rows := map[int]int{} // the picture has a row for every number up to the highest
	for i, op := range ops {
		if _, ok := rows[op.ClientId]; !ok {
			rows[op.ClientId] = len(rows)
		}
		ops[i].ClientId = rows[op.ClientId]
	}
	_, info := porcupine.CheckOperationsVerbose(model, ops, time.Minute)
	return porcupine.VisualizePath(model, info, path)
}

func (v verdict) keepPicture(t *testing.T) {
	t.Helper()
	if v.picture == nil {
		return
	}
	path, err := filepath.Abs(filepath.Join("failures", strings.ReplaceAll(t.Name(), "/", "-")+".html"))
	must(t, err)
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, v.picture(path))
	t.Logf("porcupine's picture is in %s", path)
}
