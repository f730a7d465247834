// Package conformance checks a lock against the contract of package lock.
//
// [Run] checks a backend's Locker, [RunDriver] its driver, and [RunMutex] any
// [lock.Mutex]:
//
//	func TestConformance(t *testing.T) {
//		conformance.Run(t, conformance.Config{
//			NewLocker: func(*testing.T) *lock.Locker { return mystore.New(client) },
//		})
//	}
//
// Each case is a subtest named for its rule in docs/guarantees.md. Cases use real
// time, run a few at once, and pick random names, so they can share a store with
// other tests. Most of the 15 seconds or so that a run takes is spent waiting.
package conformance

import (
	"sync"
	"testing"
	"time"

	"github.com/lock/lock"
)

// Config describes a backend to [Run].
type Config struct {
	// NewLocker returns a new Locker, as if on one more server. All of them share
	// one store. The suite closes them.
	NewLocker func(t *testing.T) *lock.Locker

	// NewUnreachable, if set, returns a Locker whose store is down, to check that
	// an outage is never taken for a busy lock.
	NewUnreachable func(t *testing.T) *lock.Locker

	// Slack is how long after its TTL the store may keep a running process's lock.
	Slack time.Duration
}

// MutexConfig describes a mutex to [RunMutex].
type MutexConfig struct {
	// NewMutex returns a new Mutex, as if on one more server. Those with the same
	// name contend. ttl is a whole number of seconds.
	NewMutex func(t *testing.T, name string, ttl time.Duration) lock.Mutex

	// Slack is how long after its TTL the store may keep a running process's lock.
	Slack time.Duration
}

// Run checks every rule of the contract that needs no injected fault.
func Run(t *testing.T, cfg Config) {
	if cfg.NewLocker == nil {
		t.Fatal("conformance: Config.NewLocker is nil")
	}
	runCases(t, allCases, func(t *testing.T) *env { return lockerEnv(t, t, cfg) })
}

// RunMutex checks the rules that TryLock, Unlock and TTL alone can show.
func RunMutex(t *testing.T, cfg MutexConfig) {
	if cfg.NewMutex == nil {
		t.Fatal("conformance: MutexConfig.NewMutex is nil")
	}
	runCases(t, mutexCases, func(t *testing.T) *env {
		e := newEnv(t, cfg.Slack)
		e.newServer = func() mutexMaker {
			return func(name string, ttl time.Duration) lock.Mutex { return cfg.NewMutex(t, name, ttl) }
		}
		return e
	})
}

type testCase struct {
	name  string
	check func(*env)
}

var mutexCases = []testCase{
	{"Rule01_OneHolder", oneHolder},
	{"Rule02_BusyIsNotAnError", busyIsNotAnError},
	{"Rule03_OnlyTheOwnerReleases", onlyTheOwnerReleases},
	{"Rule03_LapsedHolderLeavesSuccessorAlone", lapsedHolderLeavesSuccessorAlone},
	{"Rule05_LeaseEndsAtItsTTL", leaseEndsAtItsTTL},
	{"Rule05_TTLCountsDown", ttlCountsDown},
	{"Rule09_CancelledCallTakesNothing", cancelledCallTakesNothing},
	{"Rule13_NamesNeverInterfere", namesNeverInterfere},
}

var allCases = append(mutexCases[:len(mutexCases):len(mutexCases)], []testCase{
	{"Rule01_OneHolderInOneProcess", oneHolderInOneProcess},
	{"Rule02_ErrorIsNeverBusy", errorIsNeverBusy},
	{"Rule02_TimedOutWaitIsBusy", timedOutWaitIsBusy},
	{"Rule03_TokensAreFresh", tokensAreFresh},
	{"Rule03_LapsedHolderCannotExtendOrFence", lapsedHolderCannotExtendOrFence},
	{"Rule04_EachAcquisitionEndsWithUnlock", eachAcquisitionEndsWithUnlock},
	{"Rule05_ExtendRestoresTheTTL", extendRestoresTheTTL},
	{"Rule06_DoRenewsUntilFnReturns", doRenewsUntilFnReturns},
	{"Rule06_DoReleasesOnErrorAndPanic", doReleasesOnErrorAndPanic},
	{"Rule07_HolderHearsFirst", holderHearsFirst},
	{"Rule08_CancelledAcquiresAreCleanedUp", cancelledAcquiresAreCleanedUp},
	{"Rule09_CancelledUnlockStillReleases", cancelledUnlockStillReleases},
	{"Rule09_WinnerStartsWithAFullLease", winnerStartsWithAFullLease},
	{"Rule10_LockersAreServedInOrder", lockersAreServedInOrder},
	{"Rule10_GoroutinesAreServedInOrder", goroutinesAreServedInOrder},
	{"Rule10_SilentExpiryIsNoticed", silentExpiryIsNoticed},
	{"Rule10_CancelledWaiterDelaysNobody", cancelledWaiterDelaysNobody},
	{"Rule11_FencesRise", fencesRise},
	{"Rule12_InspectNamesTheHolder", inspectNamesTheHolder},
	{"Rule12_ForceUnlockTellsTheHolder", forceUnlockTellsTheHolder},
	{"Rule13_Limits", limits},
	{"Rule14_Close", closeEndsEverything},
	{"Rule15_Resume", resume},
	{"Once_EachTickRunsOnce", eachTickRunsOnce},
	{"Once_RunsAreRecorded", runsAreRecorded},
	{"Once_RunsDoNotOverlap", runsDoNotOverlap},
	{"Once_OddTicksBlockNothing", oddTicksBlockNothing},
	{"Once_JobsNeverInterfere", jobsNeverInterfere},
}...)

// runCases doesn't use t.Parallel, which would tie the time taken to the number
// of cores, and return before the caller's deferred calls may run.
func runCases(t *testing.T, cases []testCase, newEnv func(*testing.T) *env) {
	var running sync.WaitGroup
	slots := make(chan struct{}, 4)
	for _, c := range cases {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			t.Run(c.name, func(t *testing.T) { c.check(newEnv(t)) })
		})
	}
	running.Wait()
}
