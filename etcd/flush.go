package etcd

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/lock/lock/driver"
	"github.com/lock/lock/internal/batch"
)

const (
	workers = 3

	// Each transaction costs a disk write and much else, however few its operations.
	worthwhile = 32

	// By default etcd allows a transaction 128 operations, less those of its widest
	// nested one, and 1.5 MiB.
	batchSize  = 120
	batchBytes = 512 << 10

	// answerTimeout is short because a write sent to a leader that has just died is
	// never answered, and renewals would wait behind it long after the election.
	answerTimeout = 3 * time.Second
)

var errNoAnswer = errors.New("no answer")

// refusals are errors that etcd gives before it acts, and would give again.
var refusals = []error{
	rpctypes.ErrPermissionDenied, rpctypes.ErrUserEmpty, rpctypes.ErrAuthFailed,
	rpctypes.ErrTooManyOps, rpctypes.ErrRequestTooLarge,
}

// ask makes one call to etcd.
func ask[T any](ctx context.Context, call func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeoutCause(clientv3.WithRequireLeader(ctx), answerTimeout, errNoAnswer)
	defer cancel()
	answer, err := call(ctx)
	switch {
	case err == nil:
	case ctx.Err() != nil:
		err = context.Cause(ctx) // not an error that a caller would take for its own context's
	case slices.ContainsFunc(refusals, func(refusal error) bool { return errors.Is(err, refusal) }):
		err = driver.Refused(err)
	}
	return answer, err
}

// A workspace is a flush's memory, which a later flush uses again.
type workspace struct {
	tasks  []*task
	guards []clientv3.Cmp
	ops    []clientv3.Op
}

// flush works in rounds, each one transaction with the next step of every op that
// has no answer yet. Most ops take one step.
func (s *store) flush(ctx context.Context, ops []*batch.Op) error {
	began := time.Now()
	w, _ := s.workspaces.Get().(*workspace)
	if w == nil {
		w = new(workspace)
	}
	defer s.workspaces.Put(w)
	for len(w.tasks) < len(ops) {
		w.tasks = append(w.tasks, new(task))
	}
	tasks := w.tasks[:len(ops)]
	for i, t := range tasks {
		op := ops[i]
		*t = task{Op: op, store: s, began: began, dir: s.keys.dir(op.Key), at: s.places.get(op.Claim), step: t.step}
	}
	s.grantAhead(ctx, tasks)

	for steps := make([]*step, 0, len(tasks)); ; steps = steps[:0] {
		for _, t := range tasks {
			if t.answered || t.Err != nil {
				continue
			}
			if next := t.next(ctx); next != nil {
				steps = append(steps, next)
			}
		}
		if len(steps) > 0 {
			s.send(ctx, w, steps)
		}
		if timed := s.timeLeases(ctx, tasks); !timed && len(steps) == 0 {
			break
		}
	}
	for _, t := range tasks {
		s.places.set(t.Claim, t.at, began)
	}
	return nil
}

// grantAhead gets the leases that a batch of mixed TTLs lacks all at once.
func (s *store) grantAhead(ctx context.Context, tasks []*task) {
	lacking := map[time.Duration][]*task{}
	for _, t := range tasks {
		if t.Kind != batch.Acquire && t.Kind != batch.Extend {
			continue
		}
		if _, ok := s.leases.ready(t.began, t.TTL); !ok {
			lacking[term(t.TTL)] = append(lacking[term(t.TTL)], t)
		}
	}
	askForEach(lacking, func(alike []*task) error {
		_, err := s.leases.get(ctx, alike[0].began, alike[0].TTL)
		return err
	})
}

// askForEach makes one request for each group, all at once. An error is its whole group's.
func askForEach[K comparable](groups map[K][]*task, ask func(alike []*task) error) {
	var asking sync.WaitGroup
	for _, alike := range groups {
		asking.Go(func() {
			err := ask(alike)
			for _, t := range alike {
				t.Err = err
			}
		})
	}
	asking.Wait()
}

// send takes the steps, in halves if they are too big together or if etcd refuses
// one of them. A step that is neither taken nor failed is planned again.
func (s *store) send(ctx context.Context, w *workspace, steps []*step) {
	size := 0
	for _, st := range steps {
		size += st.task.size()
	}
	var err error
	tooBig := size > batchBytes && len(steps) > 1
	if !tooBig {
		err = s.commit(ctx, w, steps)
	}
	switch {
	case tooBig, driver.IsRefused(err) && len(steps) > 1:
		s.send(ctx, w, steps[:len(steps)/2])
		s.send(ctx, w, steps[len(steps)/2:])
	case errors.Is(err, rpctypes.ErrLeaseNotFound): // nothing was applied
		s.leases.discard()
	case err != nil:
		for _, st := range steps {
			st.task.Err = err
		}
	}
}
