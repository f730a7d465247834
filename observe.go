package lock

import (
	"cmp"
	"context"
	"log/slog"
	"sync/atomic"
	"time"
)

// EventKind says what an [Event] is about.
type EventKind string

// The kinds of Event, and what their Duration measures.
const (
	EventAcquired      EventKind = "acquired"       // the call, with any wait
	EventBusy          EventKind = "busy"           // the call
	EventFailed        EventKind = "failed"         // the call, an acquire that ended in Err and never waited
	EventWaited        EventKind = "waited"         // the wait; Err is set if it failed
	EventReleased      EventKind = "released"       // the hold; Err is set if the store didn't confirm
	EventRenewalFailed EventKind = "renewal_failed" // the attempt
	EventLost          EventKind = "lost"           // the hold
	EventTickRan       EventKind = "tick_ran"       // the run; Err is set if it failed
	EventTickSkipped   EventKind = "tick_skipped"   // the call; the tick was taken, would overlap, or met Err
)

// Event is something that happened to a lock or a job.
type Event struct {
	Kind     EventKind
	Name     string    // of the lock or job
	Tick     time.Time // for a job
	Start    time.Time
	Duration time.Duration
	Err      error

	// Missed is how many events were dropped before this one because the
	// observer had fallen 16,384 behind.
	Missed int
}

// Observer receives events. ctx is that of the call behind the event, for its
// values: it may have ended.
type Observer func(ctx context.Context, e Event)

// Observe adds an observer. It is called in the background, one event at a time
// and in order, so a slow one delays nothing. [Locker.Close] gives it a second to
// catch up.
func (l *Locker) Observe(o Observer) {
	if o == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	feeds := []*feed{{observer: o, pool: pool{size: 1}}}
	if earlier := l.observers.Load(); earlier != nil {
		feeds = append(feeds, *earlier...)
	}
	l.observers.Store(&feeds)
}

// LogObserver returns an Observer that logs to logger (nil is the default): losses and failures as
// warnings, runs of jobs as information, and the rest for debugging.
func LogObserver(logger *slog.Logger) Observer {
	logger = cmp.Or(logger, slog.Default())
	return func(ctx context.Context, e Event) {
		level := slog.LevelDebug
		attrs := []slog.Attr{slog.String("name", e.Name), slog.Duration("duration", e.Duration)}
		if !e.Tick.IsZero() {
			attrs = append(attrs, slog.Time("tick", e.Tick))
		}
		if e.Kind == EventTickRan {
			level = slog.LevelInfo
		}
		if e.Err != nil {
			level, attrs = slog.LevelWarn, append(attrs, slog.String("error", e.Err.Error()))
		}
		if e.Missed > 0 {
			level, attrs = slog.LevelWarn, append(attrs, slog.Int("missed_events", e.Missed))
		}
		logger.LogAttrs(ctx, level, "lock "+string(e.Kind), attrs...)
	}
}

const maxBacklog = 1 << 14

// A feed carries events to one observer.
type feed struct {
	observer Observer
	pool     pool
	missed   atomic.Int64
}

func (l *Locker) emit(ctx context.Context, e Event) {
	feeds := l.observers.Load()
	if feeds == nil {
		return
	}
	if ctx == nil { // a lease from before Observe was called
		ctx = context.Background()
	}
	e.Duration = time.Since(e.Start)
	for _, f := range *feeds {
		f.send(ctx, e)
	}
}

func (f *feed) send(ctx context.Context, e Event) {
	if f.pool.backlog() >= maxBacklog {
		f.missed.Add(1)
		return
	}
	e.Missed = int(f.missed.Swap(0))
	f.pool.run(func() { f.observer(ctx, e) })
}

// emit reports on the Handle's lock. Of a run's private lock, only trouble is news.
func (h *Handle) emit(ctx context.Context, kind EventKind, start time.Time, err error) {
	if !h.key.Run || err != nil {
		h.locker.emit(ctx, Event{Kind: kind, Name: h.name, Start: start, Err: err})
	}
}

func (l *Locker) flushObservers() {
	if feeds := l.observers.Load(); feeds != nil {
		for _, f := range *feeds {
			f.pool.wait()
		}
	}
}
