package otellock_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/lock/lock"
	"github.com/lock/lock/memory"
	"github.com/lock/lock/otellock"
)

type sdk struct {
	reader  *sdkmetric.ManualReader
	spans   *tracetest.SpanRecorder
	meters  *sdkmetric.MeterProvider
	tracers *sdktrace.TracerProvider
}

func newSDK() *sdk {
	s := &sdk{reader: sdkmetric.NewManualReader(), spans: tracetest.NewSpanRecorder()}
	s.meters = sdkmetric.NewMeterProvider(sdkmetric.WithReader(s.reader))
	s.tracers = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(s.spans))
	return s
}

func (s *sdk) observer(t *testing.T, opts ...otellock.Option) lock.Observer {
	o, err := otellock.NewObserver(append(opts, otellock.WithMeterProvider(s.meters), otellock.WithTracerProvider(s.tracers))...)
	if err != nil {
		t.Fatal(err)
	}
	return o
}

func (s *sdk) locker(t *testing.T, store *memory.Store, opts ...otellock.Option) *lock.Locker {
	locker := store.Locker()
	t.Cleanup(func() { _ = locker.Close() })
	locker.Observe(s.observer(t, opts...))
	return locker
}

// metrics gives each time series, by its name and attributes.
func (s *sdk) metrics(t *testing.T) map[string]string {
	var collected metricdata.ResourceMetrics
	if err := s.reader.Collect(t.Context(), &collected); err != nil {
		t.Fatal(err)
	}
	series := map[string]string{}
	for _, scope := range collected.ScopeMetrics {
		for _, m := range scope.Metrics {
			switch data := m.Data.(type) {
			case metricdata.Histogram[float64]:
				for _, p := range data.DataPoints {
					series[m.Name+" "+p.Attributes.Encoded(attribute.DefaultEncoder())] = fmt.Sprintf("%d in %g%s", p.Count, p.Sum, m.Unit)
				}
			case metricdata.Sum[int64]:
				series[m.Name] = fmt.Sprint(data.DataPoints[0].Value)
			}
		}
	}
	return series
}

func (s *sdk) wantMetrics(t *testing.T, want map[string]string) {
	t.Helper()
	if got := s.metrics(t); !maps.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func lasting(d time.Duration, err error) func(context.Context) error {
	return func(context.Context) error { time.Sleep(d); return err }
}

func TestContentionIsMeasuredWithoutNames(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, ctx := newSDK(), t.Context()
		locker := s.locker(t, memory.NewStore())
		go func() { _ = locker.Mutex("a", time.Minute).Do(ctx, lasting(3*time.Second, nil)) }()
		synctest.Wait()

		impatient, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_, _ = locker.Mutex("a", time.Minute).TryLock(ctx)
		_ = locker.Mutex("a", time.Minute).Lock(impatient)
		_ = locker.Mutex("a", time.Minute).Do(ctx, lasting(time.Second, nil))
		synctest.Wait()

		s.wantMetrics(t, map[string]string{
			"lock.acquire.duration lock.outcome=acquired":           "2 in 2s",
			"lock.acquire.duration lock.outcome=busy":               "1 in 0s",
			"lock.wait.duration error.type=busy,lock.outcome=error": "1 in 1s",
			"lock.wait.duration lock.outcome=acquired":              "1 in 2s",
			"lock.hold.duration lock.outcome=released":              "2 in 4s",
		})
	})
}

func TestTicksAreMeasuredAndTraced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, ctx, tick := newSDK(), t.Context(), time.Now()
		locker := s.locker(t, memory.NewStore())
		_, _ = locker.Once(ctx, "report", tick, lasting(2*time.Second, nil))
		_, _ = locker.Once(ctx, "report", tick, lasting(0, nil))
		_, _ = locker.Once(ctx, "report", tick.Add(time.Second), lasting(time.Second, errors.New("bad \xff")))
		synctest.Wait()

		s.wantMetrics(t, map[string]string{
			"lock.job.run.duration lock.outcome=succeeded":                "1 in 2s",
			"lock.job.run.duration error.type=_OTHER,lock.outcome=failed": "1 in 1s",
			"lock.job.skip.duration lock.outcome=skipped":                 "1 in 0s",
		})
		failed := s.spans.Ended()[2]
		if failed.Status() != (sdktrace.Status{Code: codes.Error, Description: "bad \uFFFD"}) ||
			!slices.Contains(failed.Attributes(), attribute.String("lock.tick", "2000-01-01T00:00:01Z")) {
			t.Errorf("the failed run's span has %v and %v", failed.Status(), failed.Attributes())
		}
	})
}

func TestOutageShowsAsFailuresAndALoss(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, store := newSDK(), memory.NewStore()
		locker := s.locker(t, store)
		_ = locker.Mutex("a", time.Second).Do(t.Context(), func(ctx context.Context) error {
			store.Fail(errors.New("down"))
			<-ctx.Done()
			return nil
		})
		_, _ = locker.Mutex("b", time.Second).TryLock(t.Context())
		synctest.Wait()

		got := s.metrics(t)
		if got["lock.acquire.duration error.type=_OTHER,lock.outcome=error"] == "" ||
			got["lock.failed_renewal.duration error.type=_OTHER,lock.outcome=error"] == "" ||
			!strings.HasPrefix(got["lock.hold.duration error.type=not_held,lock.outcome=lost"], "1 in") {
			t.Errorf("got %q", got)
		}
	})
}

func TestSpansAreBackDatedChildrenOfTheCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, locker, began := newSDK(), memory.New(), time.Now()
		defer locker.Close()
		observe := s.observer(t)
		locker.Observe(func(ctx context.Context, e lock.Event) {
			time.Sleep(time.Minute)
			observe(ctx, e)
		})

		ctx, cancel := context.WithCancel(t.Context())
		ctx, parent := s.tracers.Tracer("test").Start(ctx, "request")
		_ = locker.Mutex("order:\xff", time.Minute).Do(ctx, lasting(3*time.Second, nil))
		cancel()
		time.Sleep(time.Hour)
		synctest.Wait()

		var got []string
		for _, span := range s.spans.Ended() {
			got = append(got, fmt.Sprint(span.Name(), " ", span.StartTime().Sub(began), " ", span.EndTime().Sub(began)))
			if !span.Parent().Equal(parent.SpanContext()) || !slices.Contains(span.Attributes(), attribute.String("lock.name", "order:\uFFFD")) {
				t.Errorf("%s has the parent %v and %v", span.Name(), span.Parent().SpanID(), span.Attributes())
			}
		}
		if want := []string{"lock.acquire 0s 0s", "lock.hold 0s 3s"}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestNameLabelIsWhatTheUserMapsItTo(t *testing.T) {
	s := newSDK()
	observe := s.observer(t, otellock.WithNameLabel(func(name string) string {
		kind, _, _ := strings.Cut(name, ":")
		return kind
	}))
	for _, name := range []string{"order:1", "order:2", ":3"} {
		observe(t.Context(), lock.Event{Kind: lock.EventBusy, Name: name})
	}
	s.wantMetrics(t, map[string]string{
		"lock.acquire.duration lock.name=order,lock.outcome=busy": "2 in 0s",
		"lock.acquire.duration lock.outcome=busy":                 "1 in 0s",
	})
}

func TestDroppedEventsAreCounted(t *testing.T) {
	s := newSDK()
	s.observer(t)(t.Context(), lock.Event{Kind: "of a later release", Missed: 7})
	s.wantMetrics(t, map[string]string{"lock.events.dropped": "7"})
}

func TestGlobalProvidersAreTheDefault(t *testing.T) {
	s := newSDK()
	otel.SetMeterProvider(s.meters)
	otel.SetTracerProvider(s.tracers)
	observe, err := otellock.NewObserver()
	if err != nil {
		t.Fatal(err)
	}
	observe(t.Context(), lock.Event{Kind: lock.EventBusy, Name: "a"})
	s.wantMetrics(t, map[string]string{"lock.acquire.duration lock.outcome=busy": "1 in 0s"})
	if n := len(s.spans.Ended()); n != 1 {
		t.Errorf("got %d spans", n)
	}
}
