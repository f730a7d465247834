//go:build unix

package acceptance

import (
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/lock/lock"
	"github.com/lock/lock/internal/testserver"
)

func TestEightProcessesCountToFourThousand(t *testing.T) {
	onEveryStore(t, func(s store) {
		counter := filepath.Join(s.TempDir(), "counter")
		s.must(os.WriteFile(counter, []byte("0"), 0o600))
		var counters []process
		for range 8 {
			counters = append(counters, s.spawn("count", counter))
		}
		for _, p := range counters {
			p.finish()
		}
		if total, err := os.ReadFile(counter); string(total) != "4000" {
			s.Errorf("the counter is %q (%v)", total, err)
		}
	})
}

func TestRunningHolderKeepsItsLockAndKilledOneLosesIt(t *testing.T) {
	t.Parallel()
	onEveryStore(t, func(s store) {
		holder, rival := s.spawn("hold", ""), s.open().Mutex(s.name, time.Minute)
		holder.expect("held")
		for until := time.Now().Add(2*holdTTL + s.frozenSlack); time.Now().Before(until); time.Sleep(50 * time.Millisecond) {
			if ok, err := rival.TryLock(s.ctx); ok || err != nil {
				s.Fatalf("TryLock beside a running holder = %v, %v", ok, err)
			}
		}
		holder.signal(syscall.SIGKILL)
		killed := time.Now()
		s.must(rival.Lock(s.ctx))
		s.within("freeing the lock", killed, holdTTL+s.deadSlack)
	})
}

func TestFrozenHolderLosesItsLockAndFindsOut(t *testing.T) {
	t.Parallel()
	onEveryStore(t, func(s store) {
		holder := s.spawn("hold", "")
		holder.expect("held")
		holder.signal(syscall.SIGSTOP)
		frozen := time.Now()
		successor := s.take(time.Minute)
		s.within("freeing the lock", frozen, holdTTL+s.frozenSlack)

		holder.signal(syscall.SIGCONT)
		holder.expect("lost: true")
		holder.finish()
		s.must(successor.Unlock(s.ctx))
	})
}

func TestDeadAndFrozenWaitersDelayTheRestByFiveSecondsAtMost(t *testing.T) {
	t.Parallel()
	onEveryStore(t, func(s store) {
		holder := s.take(time.Hour)
		killed, frozen := s.spawn("wait", ""), s.spawn("wait", "")
		killed.expect("waiting")
		frozen.expect("waiting")
		time.Sleep(time.Second)
		killed.signal(syscall.SIGKILL)
		frozen.signal(syscall.SIGSTOP)
		time.Sleep(50 * time.Millisecond) // signals take a moment

		s.must(holder.Unlock(s.ctx))
		freed := time.Now()
		successor := s.take(time.Hour)
		s.within("passing the dead waiters", freed, 5*time.Second)

		frozen.signal(syscall.SIGCONT) // it wakes to a stale grant, and must queue again
		time.Sleep(time.Second)
		if h, _, err := s.open().Inspect(s.ctx, s.name); h.PID != os.Getpid() {
			s.Errorf("the holder is %v (%v)", h, err)
		}
		s.must(successor.Unlock(s.ctx))
		frozen.finish()
	})
}

func TestTenProcessesCreateThePostgresSchemaAtOnce(t *testing.T) {
	t.Parallel()
	s := store{T: t, URL: testserver.Postgres(t).URL, ctx: t.Context(), name: "first-use"}
	at := time.Now().Add(2 * time.Second).Format(time.RFC3339Nano)
	var users []process
	for range 10 {
		users = append(users, s.spawn("fence", at))
	}
	var fences []string
	for _, p := range users {
		fences = append(fences, p.finish()...)
	}
	if slices.Sort(fences); len(slices.Compact(slices.Clone(fences))) != 10 {
		t.Errorf("the fences were %v", fences)
	}
}

func TestAnotherProcessResumesByToken(t *testing.T) {
	t.Parallel()
	onEveryStore(t, func(s store) {
		said := s.spawn("resume", s.take(time.Minute).Token()).line()
		_, held, err := s.open().Inspect(s.ctx, s.name)
		if want := map[bool]string{true: "unsupported", false: "released"}[held]; said != want || err != nil {
			s.Errorf("the worker said %q, and held = %v, %v", said, held, err)
		}
	})
}

func TestThreeProcessesSecondsApartRunTwentyTicksOnce(t *testing.T) {
	t.Parallel()
	onEveryStore(t, func(s store) {
		var servers []process
		for range 3 {
			servers = append(servers, s.spawn("fire", ""))
			time.Sleep(time.Second)
		}
		var ticks []string
		for _, p := range servers {
			ticks = append(ticks, p.finish()...)
		}
		slices.Sort(ticks)
		if len(ticks) != 20 || len(slices.Compact(slices.Clone(ticks))) != 20 {
			s.Errorf("the ticks that ran are %v", ticks)
		}
	})
}

func TestKilledWinnerShowsAsInterruptedAndTheNextTickRuns(t *testing.T) {
	t.Parallel()
	onEveryStore(t, func(s store) {
		l, winner := s.open(), s.spawn("stall", "")
		winner.expect("running")
		latest := func() lock.Run {
			runs, err := l.Runs(s.ctx, s.name)
			s.must(err)
			return runs[0]
		}
		if run := latest(); run.Outcome != lock.Running || run.PID != winner.cmd.Process.Pid {
			s.Errorf("the run is %+v", run)
		}
		winner.signal(syscall.SIGKILL)
		killed := time.Now()
		for latest().Outcome != lock.Interrupted {
			time.Sleep(50 * time.Millisecond)
		}
		s.within("showing the run as interrupted", killed, holdTTL+s.deadSlack)
		for tick, want := range []bool{false, true} {
			if ran, err := l.Once(s.ctx, s.name, time.Unix(int64(tick), 0), nothing); ran != want || err != nil {
				s.Errorf("Once(%d) = %v, %v", tick, ran, err)
			}
		}
	})
}
