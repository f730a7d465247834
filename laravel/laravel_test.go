package laravel_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	_ "time/tzdata"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/lock/lock"
	"github.com/lock/lock/internal/testserver"
	"github.com/lock/lock/laravel"
)

func TestMain(m *testing.M) {
	logging.Disable()
	testserver.Main(m)
}

// The settings of testdata/app.php.
const prefix = "laravel_database_laravel_cache:"

var zone = must(time.LoadLocation("Asia/Kolkata"))

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func thisMinute() time.Time { return time.Now().Truncate(time.Minute) }

func nothing(context.Context) error { return nil }

// A site is a Redis that PHP and Go servers share.
type site struct{ server *testserver.Server }

func newSite(t *testing.T) *site { return &site{testserver.Redis(t)} }

func (s *site) client(t *testing.T, db int) *goredis.Client {
	client := goredis.NewClient(&goredis.Options{Addr: s.server.Addr, DB: db})
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// app returns one more Go server, with the right settings unless change is given.
func (s *site) app(t *testing.T, change func(*laravel.Config)) *laravel.App {
	config := laravel.Config{Cache: s.client(t, 1), Locks: s.client(t, 0), Prefix: prefix, Zone: zone}
	if change != nil {
		change(&config)
	}
	app := must(laravel.New(config))
	t.Cleanup(func() { _ = app.Close() })
	return app
}

func wantRun(t *testing.T, want bool, event laravel.Event, tick time.Time) {
	t.Helper()
	var called bool
	ran, err := event.Run(t.Context(), tick, func(context.Context) error { called = true; return nil })
	if ran != want || called != want || err != nil {
		t.Fatalf("Go's run: got %v, %v, want %v", ran, err, want)
	}
}

func TestMutexNamesAreLaravels(t *testing.T) {
	app := newSite(t).app(t, nil)
	command := []string{"d323fa5f493018c085f5a5907af2d3d58e818d5e", "903725706cffafefec4d0fc756be0433309f9083"}
	for _, c := range []struct {
		event laravel.Event
		sums  []string
	}{
		{app.Call("report"), []string{"a27297bde9732f2e73fbc06db2611764e3ad9855"}},
		{app.Exec("* * * * *", "true"), []string{"b1681008aabebd047d5541bf53c754bd23f36774"}},
		{app.Command("0 20 * * 5", "report:send --force", "/usr/bin/php8.2"), command},
		{app.Command("0 20 * * 5", "php artisan report:send --force", "/usr/bin/php8.2"), command},
		{app.Named("framework/schedule-mine"), []string{"mine"}},
	} {
		same := func(name, sum string) bool { return name == "framework/schedule-"+sum }
		if got := c.event.MutexNames(); !slices.EqualFunc(got, c.sums, same) {
			t.Errorf("got %q, want the sums %q", got, c.sums)
		}
	}
}

func TestTheKeyOfAnyVersionExcludesGo(t *testing.T) {
	t.Parallel()
	s, ctx, tick := newSite(t), t.Context(), thisMinute()
	event := s.app(t, nil).Command("* * * * *", "report:send", "/usr/bin/php8.2")
	for _, client := range []*goredis.Client{s.client(t, 0), s.client(t, 1)} {
		for _, name := range event.MutexNames() {
			for suffix, guarded := range map[string]laravel.Event{
				"":                           event.WithoutOverlapping(),
				tick.In(zone).Format("1504"): event.OnOneServer(),
			} {
				must(client.Set(ctx, prefix+name+suffix, "b:1;", time.Hour).Result())
				wantRun(t, false, guarded, tick)
				must(client.Del(ctx, prefix+name+suffix).Result())
			}
		}
	}
	// Those attempts kept none of the keys that they did get.
	wantRun(t, true, event.OnOneServer().WithoutOverlapping(), tick)
	for db := range 2 {
		for _, name := range event.MutexNames() {
			if ttl := must(s.client(t, db).TTL(ctx, prefix+name+tick.In(zone).Format("1504")).Result()); ttl < 55*time.Minute || ttl > time.Hour {
				t.Errorf("database %d: %s has the TTL %v, want an hour", db, name, ttl)
			}
		}
	}
}

func TestOneOfSeveralGoServersRunsEachTick(t *testing.T) {
	t.Parallel()
	for name, locksDB := range map[string]int{"two databases": 0, "two clients of one database": 1} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			var apps []*laravel.App
			for range 4 {
				apps = append(apps, s.app(t, func(c *laravel.Config) { c.Locks = s.client(t, locksDB) }))
			}
			for i, first := 0, thisMinute(); i < 20; i++ {
				var runs atomic.Int32
				var wg sync.WaitGroup
				for _, app := range apps {
					wg.Go(func() {
						event := app.Command("* * * * *", "report:send", "/usr/bin/php").OnOneServer().WithoutOverlapping()
						if ran, err := event.Run(t.Context(), first.Add(time.Duration(i)*time.Minute), nothing); err != nil {
							t.Error(err)
						} else if ran {
							runs.Add(1)
						}
					})
				}
				if wg.Wait(); runs.Load() != 1 {
					t.Fatalf("tick %d ran %d times", i, runs.Load())
				}
			}
		})
	}
}

func TestObserverSeesBothDatabases(t *testing.T) {
	t.Parallel()
	app := newSite(t).app(t, nil)
	var acquired atomic.Int32
	app.Observe(func(_ context.Context, e lock.Event) {
		if e.Kind == lock.EventAcquired && e.Name == "mine" {
			acquired.Add(1)
		}
	})
	wantRun(t, true, app.Named("mine").WithoutOverlapping(), thisMinute())
	if err := app.Close(); err != nil || acquired.Load() != 2 {
		t.Errorf("saw %d acquisitions; Close: %v", acquired.Load(), err)
	}
}

func TestDeadRedisIsAnErrorNotASkip(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	event := s.app(t, nil).Call("report").OnOneServer()
	s.server.Kill(t)
	if ran, err := event.Run(t.Context(), thisMinute(), nothing); ran || err == nil {
		t.Errorf("got %v, %v", ran, err)
	}
}

func TestNothingIsGuessed(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	client := s.client(t, 0)
	for want, config := range map[string]laravel.Config{
		"Cache":  {Locks: client, Prefix: prefix, Zone: zone},
		"Locks":  {Cache: client, Prefix: prefix, Zone: zone},
		"Prefix": {Cache: client, Locks: client, Zone: zone},
		"Zone":   {Cache: client, Locks: client, NoPrefix: true},
	} {
		if _, err := laravel.New(config); !errors.Is(err, lock.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("no %s: got %v", want, err)
		}
	}

	app, tick := s.app(t, nil), thisMinute()
	for want, c := range map[string]struct {
		event laravel.Event
		tick  time.Time
	}{
		"not from an App": {laravel.Event{}.OnOneServer(), tick},
		"event's name":    {app.Call("").OnOneServer(), tick},
		"cron expression": {app.Exec("", "true").OnOneServer(), tick},
		"PHP_BINARY":      {app.Command("* * * * *", "report", "php").OnOneServer(), tick},
		"excludes nobody": {app.Call("report"), tick},
		"whole minute":    {app.Call("report").OnOneServer(), tick.Add(time.Second)},
		"within 55m":      {app.Call("report").OnOneServer(), tick.Add(-time.Hour)},
	} {
		if ran, err := c.event.Run(t.Context(), c.tick, nothing); ran || !errors.Is(err, lock.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, %v, want ErrInvalid with %q", ran, err, want)
		}
	}
}
