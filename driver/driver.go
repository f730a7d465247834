// Package driver is what a backend implements: a few store operations and no
// policy. Package lock does the validation, tokens, deadlines, retries, renewal,
// waiting and clean-up, the same way for every backend.
//
// This API is not yet stable. Package memory is the shortest driver to read, and
// package conformance checks one.
package driver

import (
	"context"
	"time"
)

const (
	// Timeout is how long a call may wait for a store that doesn't answer.
	Timeout = 8 * time.Second

	// Heartbeat is the longest that a live waiter goes between calls to Queue.
	Heartbeat = 200 * time.Millisecond
)

// Key names a lock. Different keys never interfere.
type Key struct {
	Name string // 1 to 1,024 bytes of any value
	Run  bool   // the private lock of one run of a job, apart from users' names
}

// Claim is one attempt on a lock and, once granted, one acquisition of it.
type Claim struct {
	Key
	Token string // unique to the claim; it ends up in the store
	TTL   time.Duration
}

// Driver is a store of locks and job records. It is used by one Locker, from
// many goroutines.
//
// Every method returns as soon as its context ends, and gives up by itself after
// [Timeout]. Calls for one token reach the store in the order they were made,
// even when the caller has stopped waiting for the earlier one.
//
// An error means that the store may or may not have acted, unless it is marked
// by [Refused]. A driver never repeats a write that may have been applied: the
// Locker does, knowing that it is a repeat.
//
// To grant a claim is to keep the lock for its token until at least c.TTL after
// the call began, and to free it soon after that whatever becomes of the process.
type Driver interface {
	// Start is called once, before anything else, and does no I/O.
	Start(l Listener) Traits

	// Acquire grants the claim if the lock is free. It reports false only if the
	// lock is taken, be it by this very token.
	Acquire(ctx context.Context, c Claim) (bool, error)

	// Queue grants the claim if its turn has come, or it holds the lock already.
	// Otherwise it puts the claim at the back of the lock's queue, or keeps its
	// place there, and reports false without waiting. It is called again on
	// Listener.Wake and every Heartbeat. A claim that stops calling loses its
	// place within 5 seconds.
	Queue(ctx context.Context, c Claim) (bool, error)

	// Extend grants the claim afresh if its token holds the lock, but never
	// shortens a lease. If Traits.Resumable, the token may be another process's.
	Extend(ctx context.Context, c Claim) (bool, error)

	// Release frees the lock, and reports true, if the token holds it. If the
	// token is only queued, it leaves the queue.
	Release(ctx context.Context, c Claim) (bool, error)

	// TTL asks the store whether the token holds the lock, and for at most how
	// long. A store that can't tell how long returns c.TTL.
	TTL(ctx context.Context, c Claim) (left time.Duration, held bool, err error)

	// Fence returns a number above 0 and above that of every earlier holder of
	// the lock, or of any earlier Run lock, provided that the token still holds
	// the lock once the number is drawn.
	Fence(ctx context.Context, c Claim) (fence uint64, held bool, err error)

	// Inspect describes whoever holds the lock.
	Inspect(ctx context.Context, k Key) (h Holder, held bool, err error)

	// Evict frees the lock whoever holds it, and has the holder's Listener told.
	// A free lock is no error.
	Evict(ctx context.Context, k Key) error

	// Load returns a job's record, which is empty if there is none. Jobs have a
	// namespace of their own, and records never expire.
	Load(ctx context.Context, job string) ([]byte, error)

	// Swap atomically replaces a job's record with next if it equals prev. An
	// empty record is an absent one.
	Swap(ctx context.Context, job string, prev, next []byte) (bool, error)

	// Close fails the calls in progress and ends the driver's own goroutines and
	// connections. It need not release locks.
	Close() error
}

// Listener is how a driver tells its Locker of changes in the store. The methods
// don't block or call the driver back, and they ignore unknown tokens.
type Listener interface {
	// Wake says that a queued claim's turn may have come.
	Wake(token string)

	// Dropped says that the store no longer holds, or is about to stop holding,
	// a claim that it granted. The holder has been told when Dropped returns.
	Dropped(token string, cause error)

	// Recheck says that notices may have been missed, as after a reconnect.
	Recheck()
}

// Traits is what a Locker needs to know about its driver.
type Traits struct {
	// Resumable is set if another process can take over a lock by its token.
	Resumable bool

	// WrapToken, if set, dresses each new token for other programs that read it.
	// The result must contain the token.
	WrapToken func(token string) string
}

// Holder is what a store knows of a lock's holder.
type Holder struct {
	// Label is the holder's token, or other text that contains its [Label], or
	// whatever identifies a foreign holder.
	Label    string
	TTL      time.Duration // the most time that is left
	NoExpiry bool
}
