//go:build unix

package acceptance

import (
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lock/lock/internal/testproxy"
)

func (s store) wantAddress(call, addr string, err error) {
	s.Helper()
	if err == nil || !strings.Contains(err.Error(), addr) {
		s.Errorf("%s gave %v, want an error that names %s", call, err, addr)
	}
}

func TestErrorsNameAStoreThatIsSilent(t *testing.T) {
	t.Parallel()
	onEveryStore(t, func(s store) {
		proxy := testproxy.New(s.T, s.Addr)
		held, fresh := s.behind(proxy).take(time.Minute), s.behind(proxy).open()
		proxy.Cut()
		var calls sync.WaitGroup
		for name, call := range map[string]func() error{
			"Extend":  func() error { return held.Extend(s.ctx) },
			"Fence":   func() error { _, err := held.Fence(s.ctx); return err },
			"TryLock": func() error { _, err := fresh.Mutex(s.name, time.Minute).TryLock(s.ctx); return err },
			"Inspect": func() error { _, _, err := fresh.Inspect(s.ctx, s.name+"2"); return err },
		} {
			calls.Go(func() { s.wantAddress(name, proxy.Addr, call()) })
		}
		calls.Wait()
		proxy.Heal()
	})
}

func TestErrorsSayThatAStoreTakesNoConnection(t *testing.T) {
	t.Parallel()
	onEveryStore(t, func(s store) {
		// The near end of a connection keeps its port from others, and accepts nobody.
		conn, err := new(net.Dialer).DialContext(s.ctx, "tcp", s.Addr)
		s.must(err)
		defer conn.Close()
		closed := conn.LocalAddr().String()
		s.URL = strings.Replace(s.URL, s.Addr, closed, 1)

		_, err = s.open().Mutex(s.name, time.Minute).TryLock(s.ctx)
		s.wantAddress("TryLock", closed, err)
		if err == nil || !strings.Contains(err.Error(), "connect") {
			s.Errorf("got %v, want an error about connecting", err)
		}
	})
}
