package faults

import (
	"encoding/gob"
	"encoding/json"
	"errors"
	"io"
	"os"
	"sync"
	"time"
)

// workerEnv holds a plan, and turns the test binary into a worker.
const workerEnv = "LOCK_FAULTS_WORKER"

// A plan is a worker process's instructions.
type plan struct {
	workload
	Store  store
	Faults bool // it suffers random faults on its network
	Gauges bool // it reports what it uses
}

// runWorker works until its input ends, and streams its history to its output.
func runWorker(encoded string) error {
	var p plan
	if err := json.Unmarshal([]byte(encoded), &p); err != nil {
		return err
	}
	stop, done := make(chan struct{}), make(chan struct{})
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		close(stop)
	}()

	var (
		r       recorder
		running sync.WaitGroup
		dial    = direct
	)
	if p.Faults {
		n := newNetwork()
		if p.Store.Backend.dropsWithConnection() {
			n.onBreak = func(from, to instant) {
				r.record(history{Upsets: []upset{{p.Worker, "broken connection", from, to, dropsLocks}}})
			}
		}
		dial = n.dial
		running.Go(func() { p.injectFaults(n, &r, stop) })
		if p.Gauges {
			running.Go(func() { p.gauge(n, &r, stop) })
		}
	}
	l, err := p.Store.connect(dial)
	if err != nil {
		return err
	}
	running.Go(func() { p.run(l, &r, stop) })
	go func() {
		running.Wait()
		close(done)
	}()

	out := gob.NewEncoder(os.Stdout)
	for last := false; !last && err == nil; {
		time.Sleep(100 * time.Millisecond)
		last = closed(done)
		err = out.Encode(r.drain())
	}
	return errors.Join(err, l.Close())
}

// injectFaults goes through the faults again and again, each time in a new order.
func (p plan) injectFaults(n *network, r *recorder, stop <-chan struct{}) {
	c := &caller{Rand: p.random(1 << 16), stop: stop}
	for {
		for _, i := range c.Perm(len(allFaults)) {
			if !c.sleep(500*time.Millisecond + c.upTo(2*time.Second)) {
				return
			}
			f, from := allFaults[i], now()
			tr, lasts := trap{fault: f, matches: anyRequest, delay: c.upTo(200 * time.Millisecond), arrives: c.percent(50)}, time.Duration(0)
			if f.silent() || f == latency {
				lasts = c.upTo(2 * p.MaxTTL)
			}
			select {
			case <-n.arm(tr):
			case <-stop:
			}
			c.sleep(lasts)
			n.heal()
			r.record(history{Upsets: []upset{{p.Worker, string(f), from, now(), harmless}}})
		}
	}
}
