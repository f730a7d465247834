package etcd

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/connectivity"

	"github.com/lock/lock"
	"github.com/lock/lock/driver"
	"github.com/lock/lock/internal/batch"
)

var (
	errNilClient    = driver.Refused(fmt.Errorf("%w: the etcd client is nil", lock.ErrInvalid))
	errClientClosed = driver.Refused(errors.New("the etcd client is closed"))
)

// store is the [driver.Driver]. Every request goes through a batch queue.
type store struct {
	batch.Methods
	client     *clientv3.Client
	ownClient  bool
	keys       layout
	queue      *batch.Queue
	places     *places
	leases     *leases
	barrier    *barrier
	notices    *notices
	workspaces sync.Pool
	contended  atomic.Pointer[time.Time] // when a guard last failed
}

func newStore(client *clientv3.Client, cfg config) *store {
	s := &store{
		client:    client,
		ownClient: cfg.ownClient,
		keys:      layout{prefix: cfg.prefix, id: rand.Text()[:16]},
		places:    &places{known: map[claimID]cachedPlace{}},
		leases:    &leases{client: client, newest: map[time.Duration]lease{}},
		notices:   newNotices(client, cfg.prefix+evictedSpace),
	}
	s.Methods = s.do
	s.barrier = &barrier{client: client, leases: s.leases, key: s.keys.barrier()}
	s.queue = batch.New(batch.Config{Store: describe(client), Workers: workers, Size: batchSize, Worthwhile: worthwhile, Flush: s.flush})
	return s
}

func (s *store) do(ctx context.Context, op batch.Op) (batch.Result, error) {
	switch {
	case s.client == nil:
		return batch.Result{}, errNilClient
	case s.client.Ctx().Err() != nil:
		return batch.Result{}, errClientClosed
	}
	res, err := s.queue.Do(ctx, op)
	if errors.Is(err, errNoAnswer) {
		err = s.explainSilence()
	}
	return res, err
}

// explainSilence tells a wrong address from a slow cluster. The client goes on
// dialling until the call's time is up, and then doesn't say that it was.
func (s *store) explainSilence() error {
	if conn := s.client.ActiveConnection(); conn != nil && conn.GetState() == connectivity.TransientFailure {
		return fmt.Errorf("can't connect to %s: it is down, or the address or the TLS settings are wrong", describe(s.client))
	}
	return fmt.Errorf("%w from %s in %v", errNoAnswer, describe(s.client), answerTimeout)
}

// describe names client's cluster for errors.
func describe(client *clientv3.Client) string {
	if client == nil || client.ActiveConnection() == nil { // as in a client of an embedded server
		return "etcd"
	}
	return "etcd at " + strings.Join(client.Endpoints(), ", ")
}

func (s *store) Start(l driver.Listener) driver.Traits {
	s.notices.listener = l
	return driver.Traits{Resumable: true}
}

func (s *store) Queue(ctx context.Context, c driver.Claim) (bool, error) {
	res, err := s.do(ctx, batch.Op{Kind: batch.Enqueue, Claim: c})
	if res.OK {
		s.notices.stopWatching(c.Token)
	} else if err == nil {
		s.notices.watchAhead(c.Token, res.Text)
	}
	return res.OK, err
}

func (s *store) Release(ctx context.Context, c driver.Claim) (bool, error) {
	s.notices.stopWatching(c.Token)
	return s.Methods.Release(ctx, c)
}

// TTL leaves the time to the Locker, which knows it better than etcd's whole seconds.
func (s *store) TTL(ctx context.Context, c driver.Claim) (time.Duration, bool, error) {
	res, err := s.do(ctx, batch.Op{Kind: batch.TTL, Claim: c})
	return c.TTL, res.OK, err
}

func (s *store) Inspect(ctx context.Context, k driver.Key) (driver.Holder, bool, error) {
	res, err := s.do(ctx, batch.Op{Kind: batch.Inspect, Claim: driver.Claim{Key: k}})
	if left := time.Duration(res.N); left != forever {
		return driver.Holder{Label: res.Text, TTL: left + time.Second}, res.OK, err // etcd rounds down
	}
	return driver.Holder{Label: res.Text, NoExpiry: true}, res.OK, err
}

func (s *store) Evict(ctx context.Context, k driver.Key) error {
	res, err := s.do(ctx, batch.Op{Kind: batch.Evict, Claim: driver.Claim{Key: k}})
	if res.OK {
		s.notices.listener.Dropped(res.Text, driver.ErrEvicted) // a holder here need not wait for the notice
	}
	return err
}

func (s *store) Close() error {
	s.queue.Close()
	s.notices.close()
	if !s.ownClient || s.client == nil {
		return nil
	}
	if err := s.client.Close(); !errors.Is(err, context.Canceled) { // which it may return for having closed
		return err
	}
	return nil
}
