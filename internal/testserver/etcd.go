package testserver

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
)

var etcdProgram = program{name: "etcd", packages: "etcd-server"}

// Etcd starts a one-member etcd.
func Etcd(t testing.TB, opts ...Option) *Server {
	t.Helper()
	return startEtcd(t, 1, opts)[0]
}

// EtcdCluster starts a three-member etcd. A member that is started again while
// there can be no quorum isn't waited for.
func EtcdCluster(t testing.TB, opts ...Option) []*Server {
	t.Helper()
	return startEtcd(t, 3, opts)
}

func startEtcd(t testing.TB, size int, opts []Option) []*Server {
	t.Helper()
	members, peers := make([]*Server, size), make([]string, size)
	for i := range members {
		s := newServer(t, etcdProgram, opts)
		name, peerURL := fmt.Sprint("member", i), "http://"+net.JoinHostPort(loopback, reservePort(t))
		s.URL = s.url("etcd", "root").String()
		s.command.args = []string{
			"--name", name, "--data-dir", s.path("data"), "--logger", "zap", "--log-level", "warn",
			"--listen-client-urls", s.etcdEndpoint(), "--advertise-client-urls", s.etcdEndpoint(),
			"--listen-peer-urls", peerURL, "--initial-advertise-peer-urls", peerURL,
		}
		if s.opts.tls {
			s.command.args = append(s.command.args, "--cert-file", s.path(certFile), "--key-file", s.path(keyFile))
		}
		if s.opts.password != "" {
			// The default cost makes every login take a tenth of a second.
			s.command.args = append(s.command.args, "--bcrypt-cost", "4")
		}
		s.ready = func(ctx context.Context) error {
			if !quorumActive(members) {
				return nil
			}
			return s.etcdHealth(ctx)
		}
		members[i], peers[i] = s, name+"="+peerURL
	}
	for _, s := range members {
		s.command.args = append(s.command.args, "--initial-cluster", strings.Join(peers, ","))
		s.command.args = append(s.command.args, s.opts.args...)
	}
	startAll(t, members...)
	if members[0].opts.password != "" {
		members[0].enableEtcdAuth(t)
	}
	return members
}

func quorumActive(members []*Server) bool {
	active := 0
	for _, s := range members {
		if s.active.Load() {
			active++
		}
	}
	return active > len(members)/2
}

func (s *Server) etcdEndpoint() string {
	if s.opts.tls {
		return "https://" + s.Addr
	}
	return "http://" + s.Addr
}

func (s *Server) etcdHealth(ctx context.Context) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, s.etcdEndpoint()+"/health", nil)
	if err != nil {
		return err
	}
	resp, err := (&http.Transport{TLSClientConfig: s.TLSConfig, DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("health: %s", resp.Status)
	}
	return nil
}

func (s *Server) enableEtcdAuth(t testing.TB) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	c, err := clientv3.New(clientv3.Config{Endpoints: []string{s.Addr}, TLS: s.TLSConfig})
	must(t, err)
	defer c.Close()
	_, err = c.UserAdd(ctx, "root", s.opts.password)
	must(t, err)
	_, err = c.RoleAdd(ctx, "root")
	must(t, err)
	_, err = c.UserGrantRole(ctx, "root", "root")
	must(t, err)
	_, err = c.AuthEnable(ctx)
	must(t, err)
}
