// Package memory keeps locks in the process, for tests.
//
// It meets the same contract as the server backends, and takes its time only from
// package time, so that in a [testing/synctest] bubble it runs on the fake clock.
// It excludes nobody outside the process.
package memory

import (
	"sync"

	"github.com/lock/lock"
	"github.com/lock/lock/driver"
)

// New returns a Locker on a store of its own.
func New() *lock.Locker { return NewStore().Locker() }

// Store stands in for a server that several Lockers share.
type Store struct {
	mu      sync.Mutex
	failure error
	locks   map[driver.Key]*slot
	records map[string][]byte
	fence   uint64
	clients map[*client]struct{}
}

// NewStore returns an empty Store.
func NewStore() *Store {
	return &Store{locks: map[driver.Key]*slot{}, records: map[string][]byte{}, clients: map[*client]struct{}{}}
}

// Locker returns a new Locker on s, as if on one more server.
func (s *Store) Locker() *lock.Locker { return lock.New(s.Driver()) }

// Driver returns a new driver on s, for a test that wraps one and passes it to [lock.New].
func (s *Store) Driver() driver.Driver { return &client{store: s} }

// Fail starts an outage, in which every request to the store fails with err while
// leases go on running out. Fail(nil) ends it.
func (s *Store) Fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failure = err
}
