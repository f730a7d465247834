package storeurl

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	goredis "github.com/redis/go-redis/v9"

	"github.com/lock/lock"
	"github.com/lock/lock/redis"
)

// Redis is one server, a Sentinel group or a Cluster.
type Redis struct {
	// Client returns a new client.
	Client func() goredis.UniversalClient

	// Replicas is the parameter of that name, or -1 without it.
	Replicas int

	opts []redis.Option
}

// Open implements [Store].
func (r *Redis) Open(context.Context) (*lock.Locker, error) {
	return redis.New(r.Client(), r.opts...), nil
}

func parseRedis(p *parts) (Store, error) {
	r := &Redis{Replicas: -1, opts: []redis.Option{redis.OwnClient()}}
	if prefix, ok := p.take("prefix"); ok {
		r.opts = append(r.opts, redis.WithPrefix(prefix))
	}
	if text, ok := p.take("replicas"); ok {
		n, err := strconv.Atoi(text)
		if err != nil || n < 0 {
			return nil, fmt.Errorf("replicas must be 0 or more, not %q", text)
		}
		r.Replicas, r.opts = n, append(r.opts, redis.WithReplicas(n))
	}
	for _, key := range []string{"replica_only", "read_only", "route_by_latency", "route_randomly"} {
		if value, _ := p.take(key); value != "" && value != "false" && value != "0" {
			return nil, fmt.Errorf("%s sends commands to replicas, and locks need the primary", key)
		}
	}

	scheme, topology, _ := strings.Cut(p.scheme, "+")
	files, err := p.takeTLS(scheme == "rediss")
	if err != nil {
		return nil, err
	}
	if files != nil {
		scheme = "rediss"
	}
	port := "6379"
	sentinel := topology == "sentinel" || topology == "" && p.query.Has("master_name")
	if sentinel {
		port = "26379"
	}
	addrs, err := p.addrs(port)
	if err != nil {
		return nil, err
	}
	for _, addr := range addrs[1:] {
		p.query.Add("addr", addr)
	}
	if sentinel && !p.query.Has("master_name") {
		var master string
		master, p.path, _ = strings.Cut(p.path, "/")
		p.query.Set("master_name", unescape(master))
	}

	// The URL as go-redis spells it. Its errors would quote the password, were it
	// to find the URL malformed.
	u := &url.URL{Scheme: scheme, User: p.user, Host: addrs[0], Path: "/" + unescape(p.path), RawQuery: p.query.Encode()}
	if _, err := url.Parse(u.String()); err != nil {
		return nil, fmt.Errorf("%q is not a host", addrs[0])
	}
	switch {
	case sentinel:
		return r, r.useSentinel(u, files)
	case topology == "cluster" || p.query.Has("addr"):
		return r, r.useCluster(u, files)
	}
	return r, r.useServer(u, files)
}

func (r *Redis) useServer(u *url.URL, files *tls.Config) error {
	opt, err := goredis.ParseURL(u.String())
	if err != nil {
		return err
	}
	addFiles(opt.TLSConfig, files)
	r.Client = func() goredis.UniversalClient { return goredis.NewClient(opt) }
	return nil
}

func (r *Redis) useSentinel(u *url.URL, files *tls.Config) error {
	opt, err := goredis.ParseFailoverURL(u.String())
	if err != nil {
		return err
	}
	if opt.MasterName == "" {
		return errors.New("it names no master: write redis+sentinel://host,host/master")
	}
	// go-redis gives user:password@ to the sentinels alone.
	if q := u.Query(); !q.Has("username") && !q.Has("password") {
		opt.Username, opt.Password = opt.SentinelUsername, opt.SentinelPassword
	}
	addFiles(opt.TLSConfig, files)
	r.Client = func() goredis.UniversalClient { return goredis.NewFailoverClient(opt) }
	return nil
}

func (r *Redis) useCluster(u *url.URL, files *tls.Config) error {
	opt, err := goredis.ParseClusterURL(u.String())
	if err != nil {
		return err
	}
	if u.Path != "/" && u.Path != "/0" {
		return errors.New("a Cluster has only database 0; for Sentinel, write redis+sentinel://")
	}
	addFiles(opt.TLSConfig, files)
	r.Client = func() goredis.UniversalClient { return goredis.NewClusterClient(opt) }
	return nil
}

func addFiles(config, files *tls.Config) {
	if files != nil {
		config.RootCAs, config.Certificates = files.RootCAs, files.Certificates
	}
}
