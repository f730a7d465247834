package lock

import (
	"context"
	"fmt"
	"time"

	"github.com/lock/lock/driver"
)

// Holder describes whoever holds a lock.
type Holder struct {
	// Host and PID identify the process that took the lock. PID is 0 if that was
	// a foreign program, which doesn't use this library.
	Host string
	PID  int

	// Foreign is whatever the store has on a foreign holder, cut to 256 bytes.
	// It may be any bytes.
	Foreign string

	// TTL is the most time that the lock has left unless it is renewed. It is 0
	// if NoExpiry is set.
	TTL      time.Duration
	NoExpiry bool
}

// String gives the holder as one line that is safe to print.
func (h Holder) String() string {
	who := fmt.Sprintf("%s (pid %d)", h.Host, h.PID)
	if h.PID == 0 {
		who = fmt.Sprintf("another program (%q)", h.Foreign)
	}
	if h.NoExpiry {
		return who + ", no expiry"
	}
	return fmt.Sprintf("%s, %v left", who, h.TTL.Round(time.Millisecond))
}

// Inspect reports who holds the named lock. The answer is for people and may be
// stale at once: only taking a lock proves anything.
func (l *Locker) Inspect(ctx context.Context, name string) (h Holder, held bool, err error) {
	var found driver.Holder
	if err = l.check(ctx, name); err == nil {
		err = retry(ctx, func(ctx context.Context) (err error) {
			found, held, err = l.driver.Inspect(ctx, driver.Key{Name: name})
			return err
		})
	}
	if err != nil || !held {
		return Holder{}, false, opError("inspect", name, err)
	}
	h = Holder{TTL: found.TTL, NoExpiry: found.NoExpiry}
	if h.Host, h.PID = parseLabel(found.Label); h.PID == 0 {
		h.Foreign = found.Label[:min(len(found.Label), maxText)]
	}
	return h, true, nil
}

// ForceUnlock frees the named lock whoever holds it, and does nothing if it is
// free. It is for an operator who knows that the holder is stuck. The holder is
// told, but may still be at work when the next one starts.
//
// ForceUnlock is never retried, since a second try could evict the next holder.
// After an error, look with [Locker.Inspect].
func (l *Locker) ForceUnlock(ctx context.Context, name string) error {
	err := l.check(ctx, name)
	if err == nil {
		err = withContextError(ctx, l.driver.Evict(ctx, driver.Key{Name: name}))
	}
	return opError("force", name, err)
}
