// Package otellock reports a Locker's events as OpenTelemetry metrics and spans.
// It imports only the OpenTelemetry API: the program chooses the SDK.
package otellock

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/lock/lock"
)

const scope = "github.com/lock/lock/otellock"

const (
	nameKey    = attribute.Key("lock.name")
	outcomeKey = attribute.Key("lock.outcome")
	tickKey    = attribute.Key("lock.tick")
	errorKey   = attribute.Key("error.type")
)

// Option configures [NewObserver].
type Option func(*config)

type config struct {
	meters  metric.MeterProvider
	tracers trace.TracerProvider
	label   func(name string) string
}

// WithMeterProvider sets where metrics go. The default is the global provider.
func WithMeterProvider(p metric.MeterProvider) Option { return func(c *config) { c.meters = p } }

// WithTracerProvider sets where spans go. The default is the global provider.
func WithTracerProvider(p trace.TracerProvider) Option { return func(c *config) { c.tracers = p } }

// WithNameLabel gives metrics the attribute lock.name, with the value that label
// returns for a lock's or job's name, unless that is "". Each value makes new time
// series, so label should map names such as "order:42" to a few, such as "order".
func WithNameLabel(label func(name string) string) Option { return func(c *config) { c.label = label } }

// NewObserver returns an Observer for [lock.Locker.Observe]. Each event becomes a
// measurement, and a span that is dated back to when it happened and is a child of
// the caller's. One Observer can serve several Lockers.
func NewObserver(opts ...Option) (lock.Observer, error) {
	var c config
	for _, opt := range opts {
		opt(&c)
	}
	if c.meters == nil {
		c.meters = otel.GetMeterProvider()
	}
	if c.tracers == nil {
		c.tracers = otel.GetTracerProvider()
	}

	meter := c.meters.Meter(scope)
	var errs []error
	operation := func(name, description string) operation {
		histogram, err := meter.Float64Histogram(name+".duration", metric.WithUnit("s"),
			metric.WithDescription(description), metric.WithExplicitBucketBoundaries(buckets...))
		errs = append(errs, err)
		return operation{name, histogram}
	}
	acquire := operation("lock.acquire", "Time taken to get a lock, with any wait, to find it busy, or to fail.")
	wait := operation("lock.wait", "Time spent waiting behind another holder.")
	hold := operation("lock.hold", "Time from getting a lock to releasing or losing it.")
	renew := operation("lock.failed_renewal", "Time taken by a renewal that failed.")
	run := operation("lock.job.run", "Time taken by a run of a job.")
	skip := operation("lock.job.skip", "Time taken by a tick that didn't run on this server.")
	dropped, err := meter.Int64Counter("lock.events.dropped", metric.WithUnit("{event}"),
		metric.WithDescription("Events that went unreported because the observer had fallen behind."))
	if err := errors.Join(append(errs, err)...); err != nil {
		return nil, fmt.Errorf("otellock: create instruments: %w", err)
	}

	o := &observer{tracer: c.tracers.Tracer(scope), label: c.label, dropped: dropped, kinds: map[lock.EventKind]kind{
		lock.EventAcquired:      {acquire, "acquired", "error"},
		lock.EventBusy:          {acquire, "busy", "error"},
		lock.EventFailed:        {acquire, "error", "error"},
		lock.EventWaited:        {wait, "acquired", "error"},
		lock.EventReleased:      {hold, "released", "error"},
		lock.EventLost:          {hold, "lost", "lost"},
		lock.EventRenewalFailed: {renew, "error", "error"},
		lock.EventTickRan:       {run, "succeeded", "failed"},
		lock.EventTickSkipped:   {skip, "skipped", "error"},
	}}
	return o.observe, nil
}

// buckets reach from a round trip to a long job. The SDK's own suit milliseconds.
var buckets = []float64{.00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300, 900, 3600}

// An operation is a span's name and the histogram of its durations.
type operation struct {
	name      string
	durations metric.Float64Histogram
}

// A kind says how to report a kind of event.
type kind struct {
	operation
	outcome, outcomeOnError string
}

type observer struct {
	tracer  trace.Tracer
	label   func(string) string
	dropped metric.Int64Counter
	kinds   map[lock.EventKind]kind
}

func (o *observer) observe(ctx context.Context, e lock.Event) {
	ctx = context.WithoutCancel(ctx) // the call is over, but its event still counts
	if e.Missed > 0 {
		o.dropped.Add(ctx, int64(e.Missed))
	}
	k, known := o.kinds[e.Kind]
	if !known {
		return
	}
	attrs := []attribute.KeyValue{outcomeKey.String(k.outcome)}
	if e.Err != nil {
		attrs = []attribute.KeyValue{outcomeKey.String(k.outcomeOnError), errorKey.String(errorType(e.Err))}
	}

	ctx, span := o.tracer.Start(ctx, k.name, trace.WithTimestamp(e.Start),
		trace.WithAttributes(attrs...), trace.WithAttributes(nameKey.String(text(e.Name))))
	if !e.Tick.IsZero() {
		span.SetAttributes(tickKey.String(e.Tick.UTC().Format(time.RFC3339Nano)))
	}
	if e.Err != nil {
		span.SetStatus(codes.Error, text(e.Err.Error()))
	}
	span.End(trace.WithTimestamp(e.Start.Add(e.Duration)))

	if o.label != nil {
		if label := o.label(e.Name); label != "" {
			attrs = append(attrs, nameKey.String(text(label)))
		}
	}
	k.durations.Record(ctx, e.Duration.Seconds(), metric.WithAttributes(attrs...))
}

// text makes any bytes safe to export: one invalid string fails a whole OTLP batch.
func text(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }

var errorTypes = []struct {
	err  error
	name string
}{
	{lock.ErrBusy, "busy"}, // before the context's errors, which it comes with
	{lock.ErrNotHeld, "not_held"},
	{lock.ErrInvalid, "invalid"},
	{lock.ErrUnsafe, "unsafe"},
	{lock.ErrClosed, "closed"},
	{context.DeadlineExceeded, "timeout"},
	{context.Canceled, "canceled"},
}

func errorType(err error) string {
	for _, t := range errorTypes {
		if errors.Is(err, t.err) {
			return t.name
		}
	}
	return "_OTHER"
}
