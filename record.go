package lock

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/lock/lock/driver"
)

const (
	recordVersion = 1
	maxRuns       = 32
	maxSpent      = 64
	maxText       = 256
)

var errDamaged = driver.Refused(errors.New("the job's record is damaged, and Forget clears it"))

// A record is all that a store keeps about a job. Times are Unix nanoseconds.
//
// Runs leave in the order they were claimed, not by tick, so that a tick from a
// wrong clock soon goes. But then a tick can leave while an older one stays, and
// must still never run twice. So every tick ever claimed is in Runs, or in Spent,
// or no later than Floor, or within Ahead.
type record struct {
	Version int       `json:"v"`
	Runs    []entry   `json:"runs"`
	Spent   []int64   `json:"spent,omitempty"` // in order
	Floor   *int64    `json:"floor,omitempty"`
	Ahead   *[2]int64 `json:"ahead,omitempty"` // from and to
}

type entry struct {
	Tick    int64   `json:"tick"`
	ID      string  `json:"id,omitempty"` // of the run's lock, until the run reports its end
	Host    string  `json:"host"`
	PID     int     `json:"pid"`
	Start   int64   `json:"start"`
	End     int64   `json:"end,omitempty"`
	Outcome Outcome `json:"outcome"`
	Message string  `json:"message,omitempty"`
}

func (e entry) over() bool { return e.Outcome != Running }

// unreported says whether the run was found dead, rather than reporting its own end.
func (e entry) unreported() bool { return e.over() && e.ID != "" }

func (e entry) export() Run {
	run := Run{Tick: utc(e.Tick), Host: e.Host, PID: e.PID, Start: utc(e.Start), Outcome: e.Outcome, Message: e.Message}
	if e.End != 0 {
		run.End = utc(e.End)
	}
	return run
}

func utc(nanos int64) time.Time { return time.Unix(0, nanos).UTC() }

func clip(text string) string { return strings.ToValidUTF8(text[:min(len(text), maxText)], "") }

func decodeRecord(stored []byte) (*record, error) {
	r := new(record)
	if len(stored) == 0 {
		return r, nil
	}
	// Unmarshal goes on past a field of another type, so the version is read even
	// from a format that is otherwise foreign.
	err := json.Unmarshal(stored, r)
	if r.Version > recordVersion {
		return nil, fmt.Errorf("%w: the job's record has format %d, and this release knows up to %d; upgrade it",
			errors.ErrUnsupported, r.Version, recordVersion)
	}
	nameless := func(e entry) bool { return !e.over() && checkName(e.ID) != nil }
	if err != nil || r.Version < 1 || slices.ContainsFunc(r.Runs, nameless) {
		return nil, errDamaged
	}
	return r, nil
}

func (r *record) encode() []byte {
	if len(r.Runs) == 0 {
		return nil
	}
	r.Version = recordVersion
	stored, _ := json.Marshal(r) // it has only numbers and strings
	return stored
}

func (r *record) find(id string) *entry {
	for i := range r.Runs {
		if r.Runs[i].ID == id {
			return &r.Runs[i]
		}
	}
	return nil
}

// has reports whether tick has been claimed, or fails if that can't be known.
func (r *record) has(tick int64) (bool, error) {
	if slices.ContainsFunc(r.Runs, func(e entry) bool { return e.Tick == tick }) || slices.Contains(r.Spent, tick) {
		return true, nil
	}
	olderThanAll := !slices.ContainsFunc(r.Runs, func(e entry) bool { return e.Tick < tick })
	if olderThanAll && len(r.Runs) >= maxRuns || r.Floor != nil && tick <= *r.Floor {
		return false, fmt.Errorf("%w: tick %v is older than the job's record reaches; check the servers' clocks, and Forget the job if one was ahead",
			ErrInvalid, utc(tick))
	}
	if r.Ahead != nil && r.Ahead[0] <= tick && tick <= r.Ahead[1] {
		return false, fmt.Errorf("%w: a server whose clock was ahead took too many ticks from %v to %v to tell which; Forget the job to run them",
			ErrInvalid, utc(r.Ahead[0]), utc(r.Ahead[1]))
	}
	return false, nil
}

// add appends e, and makes room by dropping the earliest claims that are over.
func (r *record) add(e entry) {
	r.Runs = append(r.Runs, e)
	for i := 0; i < len(r.Runs)-maxRuns; {
		if !r.Runs[i].over() {
			i++
			continue
		}
		r.Spent = append(r.Spent, r.Runs[i].Tick)
		r.Runs = slices.Delete(r.Runs, i, i+1)
	}
	slices.Sort(r.Spent)

	oldest := int64(math.MaxInt64)
	for _, e := range r.Runs[max(0, len(r.Runs)-maxRuns):] {
		oldest = min(oldest, e.Tick)
	}
	for len(r.Spent) > 0 && (r.Spent[0] < oldest || len(r.Spent) > maxSpent) {
		if last := len(r.Spent) - 1; r.Spent[0] >= oldest && utc(r.Spent[last]).Sub(utc(oldest)) > time.Hour {
			// Only a wrong clock claims this many ticks this far ahead. Raising the
			// floor to them would block the right clocks, so they get a range instead.
			ahead := cmp.Or(r.Ahead, &[2]int64{math.MaxInt64, math.MinInt64})
			r.Ahead = &[2]int64{min(ahead[0], r.Spent[last]), max(ahead[1], r.Spent[last])}
			r.Spent = r.Spent[:last]
			continue
		}
		if r.Floor == nil || r.Spent[0] > *r.Floor {
			r.Floor = new(r.Spent[0])
		}
		r.Spent = r.Spent[1:]
	}
	if r.Ahead != nil && r.Floor != nil && r.Ahead[1] <= *r.Floor {
		r.Ahead = nil
	}
}
