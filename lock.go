// Package lock has a piece of work done by one server at a time, or just once.
//
// A backend's constructor (redis.New, etcd.New, postgres.New, memory.New) gives
// a [Locker], and the Locker gives a [Handle] on a named lock:
//
//	locker := redis.New(client)
//	defer locker.Close()
//
//	ran, err := locker.Mutex("send_report", 30*time.Second).TryDo(ctx, sendReport)
//
// A lock is a lease: the store frees it after its TTL, so a dead holder blocks
// nobody for long. [Handle.Do] and [Handle.TryDo] renew the lease while a
// function runs, and cancel the function's context if the lock is lost.
// [Handle.TryLock] and [Handle.Lock] take a plain lease that is not renewed.
// [Locker.Once] runs a scheduled job on one server for each tick, and package
// schedule works out the ticks. Code that needs only TryLock, Unlock and TTL can
// take a Handle as a [Mutex].
//
// In tests, use package memory, which runs on fake time under [testing/synctest].
// Package lockurl picks the backend from a URL.
//
// A process can be paused for longer than its lease at any instant. Where a
// write from such a holder would do harm, guard it with [Fence].
//
// Every call returns promptly when its context ends. Without a deadline, a call
// that is not waiting for a lock fails within 10 seconds if the store is dead.
package lock

import (
	"context"
	"errors"
	"time"
)

// Mutex is a named lock that at most one caller holds at a time, in any process.
// It is not re-entrant. [*Handle] implements it. The interface will never grow.
type Mutex interface {
	// TryLock takes the lock if it is free. It returns false with a nil error
	// only when it knows of a holder.
	TryLock(ctx context.Context) (bool, error)

	// Unlock releases the lock. It returns ErrNotHeld, and leaves any other
	// holder alone, if the lock was never taken or its lease has lapsed.
	Unlock(ctx context.Context) error

	// TTL returns how much longer the caller can rely on holding the lock, or
	// ErrNotHeld.
	TTL(ctx context.Context) (time.Duration, error)
}

// Match these with [errors.Is]. Returned errors also name the operation and the lock.
var (
	// ErrBusy means that a wait ended while somebody else held the lock.
	ErrBusy = errors.New("held by someone else")

	// ErrNotHeld means that the lock was never taken, was released, or is lost.
	ErrNotHeld = errors.New("not held")

	// ErrInvalid means that an argument, such as a name or a TTL, is out of range.
	ErrInvalid = errors.New("invalid argument")

	// ErrUnsafe means that the store is set up in a way that allows two holders.
	ErrUnsafe = errors.New("unsafe store")

	// ErrClosed means that the Locker has been closed.
	ErrClosed = errors.New("locker is closed")
)

// The limits on a lock. Outside them, calls return [ErrInvalid].
const (
	MaxNameLen = 1024 // in bytes, and at least 1; any bytes will do
	MinTTL     = 10 * time.Millisecond
	MaxTTL     = 7 * 24 * time.Hour
)
