package redis

import (
	"context"
	"fmt"
	"reflect"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/lock/lock"
	"github.com/lock/lock/driver"
	"github.com/lock/lock/internal/batch"
)

// store is the [driver.Driver]. Every request goes through a batch queue.
type store struct {
	batch.Methods
	config
	client   goredis.UniversalClient
	route    router
	refusal  error // why this set-up can't be used at all
	listener driver.Listener
	notices  *notices
}

// A router gets an op to the primary that has its key: a *node or a *cluster.
type router interface {
	Do(ctx context.Context, op batch.Op) (batch.Result, error)
	Close()
}

func newStore(client goredis.UniversalClient, cfg config) *store {
	s := &store{config: cfg, client: client}
	s.Methods = s.do
	s.notices = newNotices(s)
	if v := reflect.ValueOf(client); !v.IsValid() || v.IsZero() {
		client, s.ownClient = nil, false
	}
	s.route = newNode(s, describe(client), func(context.Context) (goredis.UniversalClient, error) { return client, nil })
	switch c := client.(type) {
	case nil:
		s.refusal = fmt.Errorf("%w: the Redis client is nil", lock.ErrInvalid)
	case *goredis.Ring, *goredis.MultiDBClient:
		s.refusal = fmt.Errorf("%w: a %T turns from a dead server to another, where held locks look free; use one server, Sentinel or Cluster", lock.ErrUnsafe, c)
	case *goredis.ClusterClient:
		s.route = newCluster(s, c)
	}
	if cfg.replicas != nil && *cfg.replicas < 0 {
		s.refusal = fmt.Errorf("%w: WithReplicas(%d) is negative", lock.ErrInvalid, *cfg.replicas)
	}
	return s
}

// describe names client's server for errors.
func describe(client goredis.UniversalClient) string {
	switch c := client.(type) {
	case *goredis.ClusterClient:
		return "Redis Cluster at " + strings.Join(c.Options().Addrs, ", ")
	case *goredis.Client:
		if c.Options().Addr == sentinelAddr {
			return "Redis behind Sentinel"
		}
		return "Redis at " + c.Options().Addr
	}
	return "Redis"
}

func (s *store) do(ctx context.Context, op batch.Op) (batch.Result, error) {
	if s.refusal != nil {
		return batch.Result{}, driver.Refused(s.refusal)
	}
	if !op.Run && op.Kind != batch.Load && op.Kind != batch.Swap && s.isReserved(op.Name) {
		return batch.Result{}, driver.Refused(fmt.Errorf("%w: keys that start with %q are the library's own", lock.ErrInvalid, namespace))
	}
	res, err := s.route.Do(ctx, op)
	if err == nil && op.Kind == batch.Enqueue {
		s.notices.start()
	} else if res.OK && grants(op.Kind) {
		s.notices.startSoon()
	}
	return res, err
}

func (s *store) Start(l driver.Listener) driver.Traits {
	s.listener = l
	return driver.Traits{Resumable: true, WrapToken: s.wrapToken}
}

func (s *store) Queue(ctx context.Context, c driver.Claim) (bool, error) {
	return s.Ask(ctx, batch.Enqueue, c)
}

func (s *store) TTL(ctx context.Context, c driver.Claim) (time.Duration, bool, error) {
	res, err := s.do(ctx, batch.Op{Kind: batch.TTL, Claim: c})
	if res.N < 0 { // a foreign lock with no expiry, resumed
		return c.TTL, res.OK, err
	}
	return time.Duration(res.N) * time.Millisecond, res.OK, err
}

func (s *store) Inspect(ctx context.Context, k driver.Key) (driver.Holder, bool, error) {
	res, err := s.do(ctx, batch.Op{Kind: batch.Inspect, Claim: driver.Claim{Key: k}})
	ttl := time.Duration(max(res.N, 0)) * time.Millisecond
	return driver.Holder{Label: res.Text, TTL: ttl, NoExpiry: res.N < 0}, res.OK, err
}

func (s *store) Evict(ctx context.Context, k driver.Key) error {
	_, err := s.do(ctx, batch.Op{Kind: batch.Evict, Claim: driver.Claim{Key: k}})
	return err
}

func (s *store) Close() (err error) {
	s.notices.cancel()
	if s.ownClient {
		err = s.client.Close() // first, as that interrupts a read that hangs
	}
	s.route.Close()
	s.notices.wait()
	return err
}
