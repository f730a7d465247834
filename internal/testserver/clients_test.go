package testserver_test

import (
	"net"
	"testing"

	"github.com/lock/lock/internal/testserver"
)

func TestLaravelReachesRedis(t *testing.T) {
	t.Parallel()
	s := testserver.Redis(t)
	host, port, err := net.SplitHostPort(s.Addr)
	check(t, err)
	if out, err := testserver.PHP(t, "testdata/lock.php", host, port).CombinedOutput(); err != nil {
		t.Fatalf("php: %v\n%s", err, out)
	}
	redisStore.wantWritten(t, s, true)
}

func TestEtcdctlReachesEtcd(t *testing.T) {
	t.Parallel()
	s := testserver.Etcd(t, testserver.Password("secret"), testserver.TLS())
	if out, err := testserver.Etcdctl(t, s, "put", "mark", "1").CombinedOutput(); err != nil {
		t.Fatalf("etcdctl: %v\n%s", err, out)
	}
	etcdStore.wantWritten(t, s, true)
}
