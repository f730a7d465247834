package redis

import (
	"context"
	"crypto/rand"
	"sync"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/lock/lock/driver"
)

// notices is a Locker's one subscription, however many locks it holds or awaits.
// It only saves time: heartbeats and renewals find out the same things.
type notices struct {
	id        string // names this Locker in queues; waiters.lua knows its length
	start     func()
	startSoon func() // spares a process that takes one quick lock the connection
	cancel    context.CancelFunc
	mu        sync.Mutex // orders start and wait
	running   sync.WaitGroup
}

func newNotices(s *store) *notices {
	ctx, cancel := context.WithCancel(context.Background())
	n := &notices{id: rand.Text()[:16], cancel: cancel}
	n.start = sync.OnceFunc(func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		if ctx.Err() == nil {
			n.running.Go(func() { n.listen(ctx, s) })
		}
	})
	n.startSoon = sync.OnceFunc(func() { time.AfterFunc(20*time.Millisecond, n.start) })
	return n
}

// wait returns when the subscription has ended, after cancel.
func (n *notices) wait() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.running.Wait()
}

func (n *notices) listen(ctx context.Context, s *store) {
	sub := s.client.Subscribe(ctx, wakeChannel+n.id, evictedChannel)
	messages := sub.ChannelWithSubscriptions()
	context.AfterFunc(ctx, func() { _ = sub.Close() })
	for message := range messages {
		switch m := message.(type) {
		case *goredis.Subscription:
			// The client has connected, perhaps anew, and earlier messages are lost.
			if m.Channel == evictedChannel {
				s.listener.Recheck()
			}
		case *goredis.Message:
			if m.Channel == evictedChannel {
				s.listener.Dropped(m.Payload, driver.ErrEvicted)
			} else {
				s.listener.Wake(m.Payload)
			}
		}
	}
}
