package lockurl_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"strings"
	"testing"
	"time"

	"github.com/lock/lock"
	"github.com/lock/lock/internal/testserver"
	"github.com/lock/lock/lockurl"
)

func TestMain(m *testing.M) { testserver.Main(m) }

func ExampleOpen() {
	ctx := context.Background()
	locker, err := lockurl.Open(ctx, "memory://") // or os.Getenv("LOCK_URL")
	if err != nil {
		log.Fatal(err)
	}
	defer locker.Close()
	fmt.Println(locker.Mutex("send_report", time.Minute).TryLock(ctx))
	// Output: true <nil>
}

func TestSpellingsOfAURLShareLocksAndPrefixesKeepThemApart(t *testing.T) {
	for defaultPrefix, url := range map[string]string{
		"lock:": testserver.SharedRedis(t).URL, "lock/": testserver.SharedEtcd(t).URL, "lock%3A": testserver.SharedPostgres(t).URL,
	} {
		scheme, rest, _ := strings.Cut(url, "://")
		withPrefix := url + map[bool]string{true: "&", false: "?"}[strings.Contains(url, "?")] + "prefix="
		name := rand.Text()
		for _, c := range []struct {
			url  string
			wins bool
		}{
			{url, true},
			{" " + strings.ToUpper(strings.Replace(scheme, "postgres", "postgresql", 1)) + "://" + rest + "\n", false},
			{withPrefix + defaultPrefix, false},
			{withPrefix + "other/", true},
			{withPrefix, true},
		} {
			ctx, cancel := context.WithCancel(t.Context())
			l, err := lockurl.Open(ctx, c.url)
			if cancel(); err != nil { // the Locker outlives that context
				t.Fatal(err)
			}
			defer l.Close()
			if ok, err := l.Mutex(name, time.Minute).TryLock(t.Context()); ok != c.wins || err != nil {
				t.Errorf("%q: TryLock = %v, %v", c.url, ok, err)
			}
		}
	}
}

func TestBadURLsNameTheirCause(t *testing.T) {
	for url, cause := range map[string]string{
		"":                               "must start with",
		"localhost:6379":                 "must start with",
		"redis://":                       "no host",
		"redis://h:99999":                "port",
		"redis://h?prefx=a":              "prefx",
		"redis://h?prefix=a&prefix=b":    "two prefixes",
		"redis://h?replicas=many":        "replicas",
		"redis://h?replica_only=true":    "primary",
		"redis://:100%@h":                "%25",
		"redis+sentinel://h":             "no master",
		"redis+cluster://h/3":            "database 0",
		"rediss://h?cacert=/no/such.pem": "cacert",
		"etcds://h?cert=/no/such.pem":    "cert and key",
		"etcd://h/locks":                 "?prefix=",
		"etcd://root@h":                  "password",
		"etcd://h?tls=1":                 "unknown parameter",
		"postgres://h/db?sslmode=maybe":  "sslmode",
		"memory://h":                     "no host",
	} {
		if _, err := lockurl.Open(t.Context(), url); !errors.Is(err, lock.ErrInvalid) || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: got %v, want %q", url, err, cause)
		}
	}
}
