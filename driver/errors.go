package driver

import "errors"

// ErrEvicted is the cause to give [Listener.Dropped] after an Evict.
var ErrEvicted = errors.New("it was unlocked by force")

// Refused marks err as final: the call changed nothing in the store, so there
// is nothing to clean up, and repeating it at once would not help.
func Refused(err error) error { return refusal{err} }

// IsRefused reports whether err was marked by [Refused].
func IsRefused(err error) bool {
	_, ok := errors.AsType[refusal](err)
	return ok
}

type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }
