package etcd

import (
	"net/url"
	"strings"
	"testing"

	"github.com/lock/lock/driver"
)

// Releases that disagree on these keys would not exclude each other.
func TestLayoutIsPinned(t *testing.T) {
	l := layout{prefix: "lock/", id: "ID"}
	dir := func(name string) string { return l.dir(driver.Key{Name: name}) }
	for _, c := range []struct{ got, want string }{
		{dir("send_report"), "lock/send_report/"},
		{dir("a:b {c} 报告\x00\xff"), "lock/a:b {c} 报告\x00\xff/"},
		{dir("a/b"), "lock/a%2Fb/"},
		{dir("a%2Fb"), "lock/a%252Fb/"},
		{dir("%job"), "lock/%25job/"},
		{l.dir(driver.Key{Name: "1f", Run: true}), "lock/%run/1f/"},
		{l.freeKey("lock/a/", nil), "lock/a/ID-0"},
		{l.job("a/b"), "lock/%job/a%2Fb"},
		{l.evicted("a/b"), "lock/%evicted/a%2Fb"},
		{l.barrier(), "lock/%barrier/ID"},
	} {
		if c.got != c.want {
			t.Errorf("got key %q, want %q", c.got, c.want)
		}
	}
}

func FuzzNamesStayApart(f *testing.F) {
	for _, seed := range [][2]string{{"a", "a/b"}, {"a/b", "a%2Fb"}, {"%job", "x"}, {"%run/x", "x"}, {"%", "%25"}, {"/", "\xff\x00"}} {
		f.Add(seed[0], seed[1])
	}
	l := layout{prefix: "lock/", id: "ID"}
	f.Fuzz(func(t *testing.T, a, b string) {
		if back, err := url.PathUnescape(escape(a)); back != a || err != nil {
			t.Fatalf("%q is escaped as %q, which reads back as %q, %v", a, escape(a), back, err)
		}
		dir := l.dir(driver.Key{Name: a})
		others := []string{l.job(b), l.evicted(b), l.barrier(), l.freeKey(l.dir(driver.Key{Name: b, Run: true}), nil)}
		if a != b {
			others = append(others, l.freeKey(l.dir(driver.Key{Name: b}), nil))
		}
		for _, key := range others {
			if strings.HasPrefix(key, dir) {
				t.Errorf("%q is in the directory of %q", key, a)
			}
		}
	})
}
