// Package storeurl turns a URL into a store's client and a Locker on it.
package storeurl

import (
	"context"
	"errors"
	"fmt"

	"github.com/lock/lock"
	"github.com/lock/lock/memory"
)

// A Store is a [*Redis], an [*Etcd], a [*Postgres] or [Memory].
type Store interface {
	// Open returns a Locker that owns a new client.
	Open(ctx context.Context) (*lock.Locker, error)
}

// Parse reads a URL, and the files that it names. Its errors match
// [lock.ErrInvalid] and hold no password.
func Parse(url string) (Store, error) {
	store, err := parse(url)
	if err != nil {
		// Only the text is kept: the clients' errors have the whole URL in a field.
		return nil, fmt.Errorf("lock: store URL: %w: %s", lock.ErrInvalid, err.Error())
	}
	return store, nil
}

var (
	errScheme = errors.New("it must start with redis://, rediss://, redis+sentinel://, redis+cluster://, etcd://, etcds://, postgres:// or memory://")
	errNoHost = errors.New("it has no host")
)

func parse(url string) (Store, error) {
	p, err := split(url)
	if err != nil {
		return nil, err
	}
	store, err := p.store()
	if err != nil && len(p.afterPassword) > 0 && !errors.Is(err, errScheme) && !errors.Is(err, errNoHost) {
		// The error may quote a parameter that is really the password's tail.
		return nil, errAfterPassword
	}
	return store, err
}

func (p *parts) store() (Store, error) {
	switch p.scheme {
	case "redis", "rediss", "redis+sentinel", "rediss+sentinel", "redis+cluster", "rediss+cluster":
		return parseRedis(p)
	case "etcd", "etcds":
		return parseEtcd(p)
	case "postgres", "postgresql":
		return parsePostgres(p)
	case "memory":
		p.take("prefix") // nothing else shares the store
		if p.user != nil || p.hosts != "" {
			return nil, errors.New("memory:// takes no host or user")
		}
		return Memory{}, p.noneLeft()
	}
	return nil, errScheme
}

// Memory is a store inside the process.
type Memory struct{}

// Open implements [Store].
func (Memory) Open(context.Context) (*lock.Locker, error) { return memory.New(), nil }
