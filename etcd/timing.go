package etcd

import (
	"context"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// A timing is how long a lease had to run, at some moment since the flush began.
// A transaction can't ask that, so it is asked between them.
type timing struct {
	lease         clientv3.LeaseID
	left          time.Duration
	wanted, known bool
}

// timeLeft reports false until the flush has asked. The task is then planned again.
func (t *task) timeLeft(lease clientv3.LeaseID) (time.Duration, bool) {
	if !t.timing.known || t.timing.lease != lease {
		t.timing = timing{lease: lease, wanted: true}
	}
	return t.timing.left, t.timing.known
}

// timeLeases gets the timings that the tasks want, all at once and once for each
// lease. It reports whether there were any.
func (s *store) timeLeases(ctx context.Context, tasks []*task) bool {
	wanted := map[clientv3.LeaseID][]*task{}
	for _, t := range tasks {
		if t.timing.wanted {
			wanted[t.timing.lease] = append(wanted[t.timing.lease], t)
		}
	}
	askForEach(wanted, func(alike []*task) error {
		lease := alike[0].timing.lease
		left, err := s.leases.timeLeft(ctx, lease)
		for _, t := range alike {
			t.timing = timing{lease: lease, left: left, known: true}
		}
		return err
	})
	return len(wanted) > 0
}
