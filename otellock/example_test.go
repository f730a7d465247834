package otellock_test

import (
	"context"
	"fmt"
	"log"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/lock/lock/memory"
	"github.com/lock/lock/otellock"
)

func ExampleNewObserver() {
	// A program that has set the global providers needs no option.
	spans := tracetest.NewSpanRecorder()
	observer, err := otellock.NewObserver(otellock.WithTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))))
	if err != nil {
		log.Fatal(err)
	}
	locker := memory.New()
	locker.Observe(observer)

	err = locker.Mutex("send_report", time.Minute).Do(context.Background(), func(context.Context) error { return nil })
	if err != nil {
		log.Fatal(err)
	}
	locker.Close() // before the providers shut down: it lets the observer catch up

	for _, span := range spans.Ended() {
		fmt.Println(span.Name())
	}
	// Output:
	// lock.acquire
	// lock.hold
}
