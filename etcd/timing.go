package etcd

import (
	"context"
	"sync"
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
	var asking sync.WaitGroup
	for lease, alike := range wanted {
		asking.Go(func() {
			left, err := s.leases.timeLeft(ctx, lease)
			for _, t := range alike {
				t.timing, t.Err = timing{lease: lease, left: left, known: true}, err
			}
		})
	}
	asking.Wait()
	return len(wanted) > 0
}
