package schedule_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lock/lock"
	"github.com/lock/lock/memory"
	"github.com/lock/lock/schedule"
)

var errDown = errors.New("the store is down")

// A fleet is servers that share a job, on fake time from midnight on 1 January 2000.
type fleet struct {
	t     *testing.T
	store *memory.Store
	job   schedule.Job
	work  func(context.Context, time.Time) error
	skew  atomic.Int64 // of the wall clock

	mu    sync.Mutex
	ticks []time.Time
	errs  []error
}

func withFleet(t *testing.T, expr string, test func(*testing.T, *fleet)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f := &fleet{t: t, store: memory.NewStore(), work: lasting(0)}
		f.job = schedule.Job{Name: "report", Schedule: must(schedule.Cron(expr, nil)), Func: func(ctx context.Context, tick time.Time) error {
			f.mu.Lock()
			f.ticks = append(f.ticks, tick)
			f.mu.Unlock()
			return f.work(ctx, tick)
		}}
		test(t, f)
	})
}

func lasting(d time.Duration) func(context.Context, time.Time) error {
	return func(ctx context.Context, _ time.Time) error {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
		return nil
	}
}

func (f *fleet) locker() *lock.Locker {
	locker := f.store.Locker()
	f.t.Cleanup(func() { _ = locker.Close() })
	return locker
}

func (f *fleet) start() {
	locker, done := f.locker(), make(chan error)
	wall := func() time.Time { return time.Now().Add(time.Duration(f.skew.Load())) }
	go func() {
		done <- schedule.RunOnClock(f.job, f.t.Context(), locker, func(err error) {
			f.mu.Lock()
			defer f.mu.Unlock()
			f.errs = append(f.errs, err)
		}, wall)
	}()
	f.t.Cleanup(func() {
		if err := <-done; err != nil {
			f.t.Errorf("Run: %v", err)
		}
	})
	synctest.Wait()
}

func (f *fleet) results() ([]time.Time, []error) {
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.ticks), slices.Clone(f.errs)
}

// want checks the ticks that ran, and that each error reported matches its own in errs.
func (f *fleet) want(layout, ticks string, errs ...error) {
	f.t.Helper()
	ran, reported := f.results()
	var got []string
	for _, tick := range ran {
		got = append(got, tick.Format(layout))
	}
	if strings.Join(got, " ") != ticks || !slices.EqualFunc(reported, errs, errors.Is) {
		f.t.Errorf("ran %q with the errors %v\nwant %q with %v", strings.Join(got, " "), reported, ticks, errs)
	}
}

func (f *fleet) outcomes() (outcomes []lock.Outcome) {
	for _, run := range slices.Backward(must(f.locker().Runs(f.t.Context(), f.job.Name))) {
		outcomes = append(outcomes, run.Outcome)
	}
	return outcomes
}

func TestServersStartedAtDifferentTimesRunEachTickOnce(t *testing.T) {
	withFleet(t, "@every 5s", func(_ *testing.T, f *fleet) {
		for range 3 {
			time.Sleep(time.Second)
			f.start()
		}
		time.Sleep(20 * time.Second)
		f.want("05", "05 10 15 20")
	})
}

func TestDaylightSavingDays(t *testing.T) {
	const newYork, lordHowe = "CRON_TZ=America/New_York ", "CRON_TZ=Australia/Lord_Howe "
	for _, c := range []struct{ name, zone, change, fixed, wantFixed string }{
		{"New York forward", newYork, "2027-03-14T07:00:00Z", "15,30 2 * * *", "03:00-04:00"},
		{"New York back", newYork, "2027-11-07T06:00:00Z", "30 1 * * *", "01:30-04:00"},
		{"Lord Howe forward", lordHowe, "2027-10-02T15:30:00Z", "15 2 * * *", "02:30+11:00"},
		{"Lord Howe back", lordHowe, "2027-04-03T15:00:00Z", "45 1 * * *", "01:45+11:00"},
	} {
		from := at(c.change).Add(-2 * time.Hour)
		fourHours := func(f *fleet) {
			time.Sleep(time.Until(from))
			f.start()
			f.start()
			time.Sleep(4*time.Hour + time.Second)
		}
		t.Run(c.name+"/a fixed time runs once", func(t *testing.T) {
			withFleet(t, c.zone+c.fixed, func(_ *testing.T, f *fleet) {
				fourHours(f)
				f.want("15:04-07:00", c.wantFixed)
			})
		})
		t.Run(c.name+"/every minute loses no run", func(t *testing.T) {
			withFleet(t, c.zone+"* * * * *", func(t *testing.T, f *fleet) {
				fourHours(f)
				var want []time.Time
				for i := range 240 {
					want = append(want, from.Add(time.Duration(i+1)*time.Minute))
				}
				if got, errs := f.results(); !slices.EqualFunc(got, want, time.Time.Equal) || errs != nil {
					t.Errorf("%d runs with the errors %v, want one in each of 240 minutes", len(got), errs)
				}
			})
		})
	}
}

func TestTickDuringALongRunIsRecordedAsSkipped(t *testing.T) {
	withFleet(t, "* * * * *", func(t *testing.T, f *fleet) {
		f.work = lasting(150 * time.Second)
		f.start()
		time.Sleep(4*time.Minute + time.Second)
		f.want("4", "1 4")
		if got, want := f.outcomes(), []lock.Outcome{lock.Succeeded, lock.Skipped, lock.Skipped, lock.Running}; !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestTickDuringALongRunOverlapsIfAllowed(t *testing.T) {
	withFleet(t, "* * * * *", func(_ *testing.T, f *fleet) {
		f.work, f.job.Options = lasting(time.Hour), []lock.OnceOption{lock.AllowOverlap()}
		f.start()
		time.Sleep(4*time.Minute + time.Second)
		f.want("4", "1 2 3 4")
	})
}

func TestErrorsAndPanicsAreReportedAndStopNothing(t *testing.T) {
	withFleet(t, "* * * * *", func(t *testing.T, f *fleet) {
		errJob := errors.New("no data")
		f.work = func(_ context.Context, tick time.Time) error {
			switch tick.Minute() {
			case 1:
				return errJob
			case 2:
				panic("out of paper")
			}
			return nil
		}
		f.start()
		time.Sleep(3*time.Minute + time.Second)
		_, errs := f.results()
		if len(errs) != 2 || !errors.Is(errs[0], errJob) ||
			!strings.Contains(errs[1].Error(), "panic: out of paper") || !strings.Contains(errs[1].Error(), "job_test.go") {
			t.Errorf("got the errors %v", errs)
		}
		if got, want := f.outcomes(), []lock.Outcome{lock.Failed, lock.Failed, lock.Succeeded}; !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestTicksInAnOutageAreMadeUpInTurn(t *testing.T) {
	withFleet(t, "* * * * *", func(_ *testing.T, f *fleet) {
		f.work = lasting(5 * time.Second)
		f.start()
		f.store.Fail(errDown)
		time.Sleep(3*time.Minute + 10*time.Second)
		f.store.Fail(nil)
		time.Sleep(time.Minute)
		f.want("4", "1 2 3 4", errDown)
	})
}

func TestTickIsGivenUpAfterAnHourOfOutage(t *testing.T) {
	withFleet(t, "0 */2 * * *", func(_ *testing.T, f *fleet) {
		f.start()
		f.store.Fail(errDown)
		time.Sleep(3*time.Hour + time.Minute)
		f.store.Fail(nil)
		time.Sleep(time.Hour)
		f.want("15", "04", errDown, schedule.ErrMissed)
	})
}

func TestClockSteps(t *testing.T) {
	const year = 365 * 24 * time.Hour
	for _, c := range []struct {
		name, expr    string
		before, after time.Duration // the skew, which changes at 00:02:30
		want          string
		errs          []error
	}{
		{"forward over ticks", "* * * * *", 0, 3 * time.Minute, "1 2 3 4 5 6 7", nil},
		{"forward in a long wait", "30 * * * *", 0, 40 * time.Minute, "30", nil},
		{"forward over too many", "* * * * *", 0, 20 * time.Minute, "1 2 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24", []error{schedule.ErrMissed}},
		{"forward by a year", "4 0 * * *", 0, year, "4", []error{schedule.ErrMissed}},
		{"back over ticks", "* * * * *", 0, -time.Minute, "1 2 3", nil},
		{"back by a year", "* * * * *", year, 0, "1 2 3 4", nil},
	} {
		t.Run(c.name, func(t *testing.T) {
			withFleet(t, c.expr, func(_ *testing.T, f *fleet) {
				f.skew.Store(int64(c.before))
				f.start()
				time.Sleep(151 * time.Second)
				f.skew.Store(int64(c.after))
				time.Sleep(2 * time.Minute)
				f.want("4", c.want, c.errs...)
			})
		})
	}
}

func TestRunWaitsForItsFunctions(t *testing.T) {
	withFleet(t, "* * * * *", func(t *testing.T, f *fleet) {
		var finished atomic.Bool
		f.work = func(ctx context.Context, _ time.Time) error {
			<-ctx.Done()
			time.Sleep(time.Minute)
			finished.Store(true)
			return nil
		}
		ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
		defer cancel()
		if err := f.job.Run(ctx, f.locker(), func(err error) { t.Error(err) }); err != nil || !finished.Load() {
			t.Errorf("Run returned %v; its function had finished: %v", err, finished.Load())
		}
	})
}

func TestRunEndsWithItsLocker(t *testing.T) {
	withFleet(t, "* * * * *", func(t *testing.T, f *fleet) {
		locker := f.locker()
		_ = locker.Close()
		if err := f.job.Run(t.Context(), locker, func(err error) { t.Error(err) }); !errors.Is(err, lock.ErrClosed) {
			t.Errorf("got %v", err)
		}
	})
}

func TestIncompleteJobIsRefused(t *testing.T) {
	withFleet(t, "* * * * *", func(t *testing.T, f *fleet) {
		ctx, locker, good := t.Context(), f.locker(), f.job
		for want, job := range map[string]schedule.Job{
			"Name":     {Schedule: good.Schedule, Func: good.Func},
			"Schedule": {Name: good.Name, Func: good.Func},
			"Func":     {Name: good.Name, Schedule: good.Schedule},
		} {
			_, fireErr := job.Fire(ctx, locker)
			for _, err := range []error{fireErr, job.Run(ctx, locker, func(error) {})} {
				if !errors.Is(err, lock.ErrInvalid) || !strings.Contains(err.Error(), want) {
					t.Errorf("no %s: got %v", want, err)
				}
			}
		}
		for _, err := range []error{good.Run(ctx, locker, nil), good.Run(ctx, nil, func(error) {})} {
			if !errors.Is(err, lock.ErrInvalid) {
				t.Errorf("a nil argument: got %v", err)
			}
		}
	})
}

func TestFiringEarlyOrLateGivesTheSameTick(t *testing.T) {
	withFleet(t, "0 * * * *", func(t *testing.T, f *fleet) {
		time.Sleep(time.Hour - 5*time.Second)
		for server := range 3 {
			if ran, err := f.job.Fire(t.Context(), f.locker()); ran != (server == 0) || err != nil {
				t.Errorf("server %d: got %v, %v", server, ran, err)
			}
			time.Sleep(5 * time.Second)
		}
		f.want(time.TimeOnly, "01:00:00")
	})
}

func TestFiringFarFromAnyTickIsAnError(t *testing.T) {
	withFleet(t, "CRON_TZ=Asia/Kathmandu 0 * * * *", func(t *testing.T, f *fleet) {
		if _, err := f.job.Fire(t.Context(), f.locker()); !errors.Is(err, lock.ErrInvalid) || !strings.Contains(err.Error(), "time zone") {
			t.Errorf("got %v", err)
		}
		f.want("", "")
	})
}

func TestFireOutlastsABriefOutageButNotALongOne(t *testing.T) {
	withFleet(t, "* * * * *", func(t *testing.T, f *fleet) {
		f.store.Fail(errDown)
		time.AfterFunc(45*time.Second, func() { f.store.Fail(nil) })
		if ran, err := f.job.Fire(t.Context(), f.locker()); ran || !errors.Is(err, errDown) {
			t.Errorf("long: got %v, %v", ran, err)
		}
		if ran, err := f.job.Fire(t.Context(), f.locker()); !ran || err != nil {
			t.Errorf("brief: got %v, %v", ran, err)
		}
	})
}

func TestLongOverlappingRunsArePunctualAgainAfterAnOutage(t *testing.T) {
	withFleet(t, "* * * * *", func(_ *testing.T, f *fleet) {
		f.work, f.job.Options = lasting(time.Hour), []lock.OnceOption{lock.AllowOverlap()}
		f.start()
		f.store.Fail(errDown)
		time.Sleep(3*time.Minute + 10*time.Second)
		f.store.Fail(nil)
		time.Sleep(2 * time.Minute)
		if ticks, _ := f.results(); len(ticks) != 5 {
			f.t.Errorf("by the fifth minute, only %v had run", ticks)
		}
	})
}
