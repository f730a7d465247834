package storeurl

import (
	"strings"
	"testing"
)

// Parse contacts no server, so any URL may be tried on it.
func FuzzNoErrorHoldsThePassword(f *testing.F) {
	for _, odd := range []string{"", "@", "/", "#", "%", "?", "&", " ", ":", "=", "&x=", "\x00", "[", ",", "%zz", "`: "} {
		f.Add(odd, "?bad=1")
		f.Add(odd, ":99999/x/y")
	}
	f.Fuzz(func(t *testing.T, odd, tail string) {
		const head, foot = "sEcReThEaD", "sEcReTfOoT"
		password := head + odd + foot
		for _, scheme := range []string{"redis", "rediss", "redis+sentinel", "redis+cluster", "etcd", "postgres", "memory", "other"} {
			for _, url := range []string{scheme + "://user:" + password + "@host" + tail, scheme + "://host/0?password=" + password + tail} {
				_, err := Parse(url)
				if err != nil && strings.Contains(strings.ToLower(err.Error()), "secret") && !strings.Contains(strings.ToLower(odd+tail), "secret") {
					t.Errorf("%q: %v", url, err)
				}
			}
		}
	})
}
