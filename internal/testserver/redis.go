package testserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
)

var redisProgram = program{
	name:     cmp.Or(os.Getenv("LOCK_TEST_REDIS"), "redis-server"),
	packages: "redis-server",
	official: "redis:8",
}

// Redis starts a Redis server without persistence.
func Redis(t testing.TB, opts ...Option) *Server {
	t.Helper()
	s := newRedis(t, "", opts)
	s.Start(t)
	return s
}

// RedisReplica starts a replica with the primary's password and TLS setting, and
// waits until it acknowledges writes.
func RedisReplica(t testing.TB, primary *Server, opts ...Option) *Server {
	t.Helper()
	s := newRedis(t, "replicaof "+loopback+" "+primary.port, append([]Option{inherit(primary)}, opts...))
	s.Start(t)
	s.await(t, "replicate", func(ctx context.Context) error {
		return primary.withRedis(func(c *redis.Client) error {
			// The primary streams nothing until the replica's first acknowledgement,
			// which an offset above zero shows. PUBLISH moves it and leaves no key.
			if err := c.Publish(ctx, "testserver", "").Err(); err != nil {
				return err
			}
			info, err := c.Info(ctx, "replication").Result()
			online := "port=" + s.port + ",state=online,offset="
			if err == nil && (!strings.Contains(info, online) || strings.Contains(info, online+"0,")) {
				return errors.New(info)
			}
			return err
		})
	})
	return s
}

// newRedis prepares a data node. Its role goes in config, a file that Sentinel
// rewrites, so that a node restarts in the role it last had.
func newRedis(t testing.TB, config string, opts []Option) *Server {
	t.Helper()
	s := newRedisProcess(t, config, opts)
	s.command.args = append(s.command.args, "--save", "", "--appendonly", "no", "--repl-diskless-sync-delay", "0")
	s.command.args = append(s.command.args, s.opts.args...)
	// Replication writes a snapshot even with saving off.
	s.beforeStart = func() error { return os.RemoveAll(s.path("dump.rdb")) }
	return s
}

// newRedisProcess prepares what data nodes and sentinels have in common.
func newRedisProcess(t testing.TB, config string, opts []Option) *Server {
	t.Helper()
	s := newServer(t, redisProgram, opts)
	if s.opts.password != "" {
		// Not as flags: Valkey can't parse one that holds a quote.
		config += fmt.Sprintf("\nrequirepass %[1]q\nmasterauth %[1]q", s.opts.password)
	}
	args := []string{s.writeFile(t, "redis.conf", config+"\n"), "--bind", loopback}
	if s.opts.tls {
		s.URL = s.url("rediss", "").String()
		args = append(args, "--port", "0", "--tls-port", s.port,
			"--tls-cert-file", s.path(certFile), "--tls-key-file", s.path(keyFile), "--tls-ca-cert-file", s.CAFile,
			"--tls-auth-clients", "no", "--tls-replication", "yes", "--tls-cluster", "yes")
	} else {
		s.URL = s.url("redis", "").String()
		args = append(args, "--port", s.port)
	}
	s.command.args = args
	s.ready = s.pingRedis
	return s
}

func (s *Server) pingRedis(ctx context.Context) error {
	// go-redis would retry, and log, a refused connection.
	conn, err := net.Dial("tcp", s.Addr)
	if err != nil {
		return err
	}
	conn.Close()
	err = s.withRedis(func(c *redis.Client) error { return c.Ping(ctx).Err() })
	// Args may have set up users that we know nothing of.
	if redis.IsAuthError(err) || redis.IsPermissionError(err) {
		return nil
	}
	return err
}

func (s *Server) withRedis(do func(*redis.Client) error) error {
	c := redis.NewClient(&redis.Options{
		Addr:       s.Addr,
		Password:   s.opts.password,
		TLSConfig:  s.TLSConfig,
		Protocol:   2,
		MaxRetries: -1,
	})
	defer c.Close()
	return do(c)
}

// contains turns a reply that lacks want into an error.
func contains(reply *redis.StringCmd, want string) error {
	text, err := reply.Result()
	if err == nil && !strings.Contains(text, want) {
		return fmt.Errorf("no %q in %q", want, text)
	}
	return err
}
