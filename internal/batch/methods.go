package batch

import (
	"context"

	"github.com/lock/lock/driver"
)

// Methods turns calls of [driver.Driver] into ops, for a driver that sends them all
// one way. The driver embeds it, and overrides what it has more to say about.
type Methods func(context.Context, Op) (Result, error)

// Ask does an op whose answer is yes or no.
func (do Methods) Ask(ctx context.Context, kind Kind, c driver.Claim) (bool, error) {
	res, err := do(ctx, Op{Kind: kind, Claim: c})
	return res.OK, err
}

// Acquire expects OK if the claim is granted.
func (do Methods) Acquire(ctx context.Context, c driver.Claim) (bool, error) {
	return do.Ask(ctx, Acquire, c)
}

// Extend expects OK if the claim is granted.
func (do Methods) Extend(ctx context.Context, c driver.Claim) (bool, error) {
	return do.Ask(ctx, Extend, c)
}

// Release expects OK if the token held the lock.
func (do Methods) Release(ctx context.Context, c driver.Claim) (bool, error) {
	return do.Ask(ctx, Release, c)
}

// Fence expects OK if the token holds the lock, and the fence in N.
func (do Methods) Fence(ctx context.Context, c driver.Claim) (uint64, bool, error) {
	res, err := do(ctx, Op{Kind: Fence, Claim: c})
	return uint64(res.N), res.OK, err
}

// Load expects the record in Text.
func (do Methods) Load(ctx context.Context, job string) ([]byte, error) {
	res, err := do(ctx, Op{Kind: Load, Claim: driver.Claim{Key: driver.Key{Name: job}}})
	return []byte(res.Text), err
}

// Swap expects OK if the record was replaced.
func (do Methods) Swap(ctx context.Context, job string, prev, next []byte) (bool, error) {
	res, err := do(ctx, Op{Kind: Swap, Claim: driver.Claim{Key: driver.Key{Name: job}}, Prev: prev, Next: next})
	return res.OK, err
}
