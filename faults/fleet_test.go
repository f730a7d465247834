package faults

import (
	"bytes"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"
)

// A fleet is worker processes on one store, and the history that they have reported.
type fleet struct {
	t       *testing.T
	store   store
	workers []*worker
	reading sync.WaitGroup

	mu      sync.Mutex
	history history
	wins    int
}

type worker struct {
	*exec.Cmd
	input  io.Closer
	stderr bytes.Buffer

	// Guarded by fleet.mu.
	lastWin     instant // when its latest successful acquire began
	lastFailure attempt
}

// startFleet returns once every worker has held a lock.
func startFleet(t *testing.T, size int, p plan) *fleet {
	t.Helper()
	f := &fleet{t: t, store: p.Store}
	self, err := os.Executable()
	must(t, err)
	p.Seed = *seed
	for p.Worker = range size {
		encoded, err := json.Marshal(p)
		must(t, err)
		w := &worker{Cmd: exec.CommandContext(t.Context(), self)}
		w.Env, w.Stderr = append(os.Environ(), workerEnv+"="+string(encoded)), &w.stderr
		// One that is still running when its test ends dumps its stacks.
		w.Cancel, w.WaitDelay = func() error { return w.Process.Signal(syscall.SIGQUIT) }, 5*time.Second
		w.input, err = w.StdinPipe()
		must(t, err)
		output, err := w.StdoutPipe()
		must(t, err)
		must(t, w.Start())
		t.Cleanup(func() {
			if w.ProcessState == nil {
				t.Logf("a worker was cut short: %v\n%s", w.Wait(), &w.stderr)
			}
		})
		f.workers = append(f.workers, w)
		f.reading.Go(func() { f.read(w, gob.NewDecoder(output)) })
	}
	f.awaitRecovery()
	return f
}

func (f *fleet) read(w *worker, reports *gob.Decoder) {
	for {
		var more history
		if reports.Decode(&more) != nil {
			return // the worker's exit status says whether that was its end
		}
		f.mu.Lock()
		f.history.add(more)
		for _, a := range more.Attempts {
			switch a.Result {
			case won:
				f.wins++
				w.lastWin = max(w.lastWin, a.Call)
			case failed:
				w.lastFailure = a
			default:
			}
		}
		f.mu.Unlock()
	}
}

func (f *fleet) acquisitions() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.wins
}

// awaitRecovery waits until every worker has taken a lock afresh.
func (f *fleet) awaitRecovery() {
	f.t.Helper()
	since := now()
	eventually(f.t, 4*recovery, "every worker takes locks", func() error {
		f.mu.Lock()
		defer f.mu.Unlock()
		if i := slices.IndexFunc(f.workers, func(w *worker) bool { return w.lastWin < since }); i >= 0 {
			return fmt.Errorf("worker %d has taken none since %v; its last failure: %v", i, since, f.workers[i].lastFailure)
		}
		return nil
	})
}

func (f *fleet) note(worker int, what string, h harm, do func()) {
	from := now()
	do()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.history.Upsets = append(f.history.Upsets, upset{worker, what, from, now(), h})
}

// upset does something to the servers, and waits for the workers to get over it by
// themselves. Only what happens during do may lose locks.
func (f *fleet) upset(what string, h harm, do func()) {
	f.t.Helper()
	f.note(servers, what, h, do)
	f.note(servers, "recovery", harmless, f.awaitRecovery)
}

func (f *fleet) freeze(worker int, d time.Duration) {
	f.note(worker, "SIGSTOP", harmless, func() {
		must(f.t, f.workers[worker].Process.Signal(syscall.SIGSTOP))
		time.Sleep(d)
		must(f.t, f.workers[worker].Process.Signal(syscall.SIGCONT))
	})
}

// stop ends the work and checks the history.
func (f *fleet) stop() verdict {
	f.t.Helper()
	for _, w := range f.workers {
		must(f.t, w.input.Close())
		// A worker that hangs dumps its stacks.
		defer time.AfterFunc(time.Minute, func() { _ = w.Process.Signal(syscall.SIGQUIT) }).Stop()
	}
	f.reading.Wait()
	var failures []error
	for _, w := range f.workers {
		if err := w.Wait(); err != nil {
			failures = append(failures, fmt.Errorf("a worker failed: %w\n%s", err, &w.stderr))
		}
	}
	must(f.t, errors.Join(failures...))
	return check(f.history, f.store.Backend)
}
