package faults

import (
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

// An instant is a reading of the machine's monotonic clock, which all processes share.
type instant = time.Duration

func now() instant {
	var ts unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &ts) // fails only for an unknown clock
	return instant(ts.Nano())
}

// A history is what workers did, and what was done to them.
type history struct {
	Attempts []attempt
	Runs     []run
	Upsets   []upset
	Readings []reading
}

func (h *history) add(more history) {
	h.Attempts = append(h.Attempts, more.Attempts...)
	h.Runs = append(h.Runs, more.Runs...)
	h.Upsets = append(h.Upsets, more.Upsets...)
	h.Readings = append(h.Readings, more.Readings...)
}

type result string

const (
	won    result = "won"
	busy   result = "busy"
	failed result = "failed"
)

// An attempt is one try at a lock and, if it won, the acquisition up to its Unlock.
type attempt struct {
	Worker, Caller int
	Name           string
	TTL            time.Duration
	Waits          bool // it may have joined the store's queue
	Result         result
	Failure        string  // the error, if it failed
	Call, Return   instant // of the acquire
	End            instant // when its last call returned

	Believed instant // the last time that Lost was seen open, if it ever was
	Lost     instant // the first time that the holder was told "not held", if it was
	Fence    uint64  // 0 if none was drawn
	Fenced   instant // when Fence returned
	Renewed  instant // the lease was not extended after it
	Promised instant // the lease was confirmed by a call that began then
	Released bool    // Unlock returned nil
}

func (a attempt) String() string {
	type plain attempt
	return fmt.Sprintf("%+v", plain(a))
}

// A run is one call of a job's function.
type run struct {
	Job      string
	Tick     int64
	Call, At instant // of Once, and of the function
}

// An upset is a time in which the test interfered with one worker, or with the servers.
type upset struct {
	Worker   int
	What     string
	From, To instant
	Harm     harm
}

const servers = -1 // in place of a worker

// harm is what the store itself loses in an upset, which no library can prevent (rule 12).
type harm int

const (
	harmless harm = iota
	dropsLocks
	dropsEverything // job records too
)

func (u upset) touches(worker int, from, to instant) bool {
	return (u.Worker == worker || u.Worker == servers) && u.From <= to && from <= u.To
}
