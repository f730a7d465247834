package schedulers

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	_ "time/tzdata"

	"github.com/go-co-op/gocron/v2"
	"github.com/robfig/cron/v3"

	"github.com/lock/lock"
	"github.com/lock/lock/memory"
	"github.com/lock/lock/schedule"
)

const expr = "CRON_TZ=Asia/Kolkata 0 20 * * FRI"

// A starter starts one server's scheduler, which stops with the test.
type starter func(*testing.T, *lock.Locker, schedule.Job, func(error))

func robfig(t *testing.T, locker *lock.Locker, job schedule.Job, onError func(error)) {
	c := cron.New()
	AddToRobfig(t.Context(), c, locker, job, onError)
	c.Start()
	t.Cleanup(func() { <-c.Stop().Done() })
}

func gocronAt(expr string) starter {
	return func(t *testing.T, locker *lock.Locker, job schedule.Job, onError func(error)) {
		s, err := gocron.NewScheduler()
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = s.Shutdown() })
		if _, err := AddToGocron(s, expr, locker, job, onError); err != nil {
			t.Fatal(err)
		}
		s.Start()
	}
}

// threeWeeks runs a server for each starter, on fake time from 1 January 2000.
func threeWeeks(t *testing.T, starters ...starter) (ticks []string, errs []error) {
	synctest.Test(t, func(t *testing.T) {
		fridays, err := schedule.Cron(expr, nil)
		if err != nil {
			t.Fatal(err)
		}
		var mu sync.Mutex
		job := schedule.Job{Name: "report", Schedule: fridays, Func: func(_ context.Context, tick time.Time) error {
			mu.Lock()
			defer mu.Unlock()
			ticks = append(ticks, tick.UTC().Format(time.DateTime))
			return nil
		}}
		store := memory.NewStore()
		for _, start := range starters {
			locker := store.Locker()
			t.Cleanup(func() { _ = locker.Close() })
			start(t, locker, job, func(err error) {
				mu.Lock()
				defer mu.Unlock()
				errs = append(errs, err)
			})
		}
		time.Sleep(21 * 24 * time.Hour)
	})
	return ticks, errs
}

func TestThreeServersRunEachTickOnce(t *testing.T) {
	want := []string{"2000-01-07 14:30:00", "2000-01-14 14:30:00", "2000-01-21 14:30:00"}
	for name, starters := range map[string][]starter{
		"robfig": {robfig, robfig, robfig},
		"gocron": {gocronAt(expr), gocronAt(expr), gocronAt(expr)},
		"mixed":  {robfig, gocronAt(expr), robfig},
	} {
		t.Run(name, func(t *testing.T) {
			if ticks, errs := threeWeeks(t, starters...); !slices.Equal(ticks, want) || errs != nil {
				t.Errorf("ran %q with the errors %v, want %q", ticks, errs, want)
			}
		})
	}
}

func TestSchedulerInAnotherTimeZoneIsAnError(t *testing.T) {
	ticks, errs := threeWeeks(t, gocronAt("CRON_TZ=UTC 0 20 * * FRI"))
	if len(ticks) != 0 || len(errs) != 3 || !errors.Is(errs[0], lock.ErrInvalid) {
		t.Errorf("ran %q with the errors %v", ticks, errs)
	}
}
