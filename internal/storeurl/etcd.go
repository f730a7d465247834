package storeurl

import (
	"context"
	"errors"
	"fmt"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/lock/lock"
	"github.com/lock/lock/driver"
	"github.com/lock/lock/etcd"
)

// Etcd is an etcd cluster.
type Etcd struct {
	config clientv3.Config
	opts   []etcd.Option
}

// Open implements [Store].
func (e *Etcd) Open(ctx context.Context) (*lock.Locker, error) {
	client, err := e.Client(ctx)
	if err != nil {
		return nil, err
	}
	return etcd.New(client, e.opts...), nil
}

// Client returns a new client, which has logged in if the URL has a user.
func (e *Etcd) Client(ctx context.Context) (*clientv3.Client, error) {
	// The client has one context for its login and its life, and ctx bounds only the first.
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, end)
	config := e.config
	config.Context = life
	client, err := clientv3.New(config)
	if !stop() {
		if err == nil {
			_ = client.Close()
		}
		err = ctx.Err()
	}
	if err != nil {
		return nil, fmt.Errorf("lock: connect to etcd at %s: %w", strings.Join(config.Endpoints, ","), err)
	}
	return client, nil
}

func parseEtcd(p *parts) (Store, error) {
	e := &Etcd{
		config: clientv3.Config{
			DialTimeout: driver.Timeout,
			DialOptions: []grpc.DialOption{grpc.WithChainUnaryInterceptor(failFast)},
			Logger:      zap.NewNop(),
		},
		opts: []etcd.Option{etcd.OwnClient()},
	}
	if prefix, ok := p.take("prefix"); ok {
		e.opts = append(e.opts, etcd.WithPrefix(prefix))
	}
	e.config.Username = p.user.Username()
	e.config.Password, _ = p.user.Password()
	if (e.config.Username == "") != (e.config.Password == "") {
		return nil, errors.New("etcd needs both a user and a password, or neither")
	}
	var err error
	if e.config.TLS, err = p.takeTLS(p.scheme == "etcds"); err != nil {
		return nil, err
	}
	if e.config.Endpoints, err = p.addrs("2379"); err != nil {
		return nil, err
	}
	return e, p.noneLeft()
}

// failFast has a login or a list of members fail with the reason that there is no
// connection, such as a bad certificate. Otherwise it would only time out.
func failFast(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	if strings.HasSuffix(method, "/Authenticate") || strings.HasSuffix(method, "/MemberList") {
		opts = append(opts[:len(opts):len(opts)], grpc.WaitForReady(false))
	}
	return invoke(ctx, method, req, reply, conn, opts...)
}
