// Package testproxy stands between a test's client and its server, to count and
// cut their traffic.
package testproxy

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// Proxy forwards TCP connections from a loopback port of its own.
type Proxy struct {
	Addr string

	requests  atomic.Int64
	loseReply atomic.Pointer[func([]byte) bool]
	running   sync.WaitGroup

	mu     sync.Mutex
	healed *sync.Cond
	cut    bool
	conns  map[net.Conn]net.Conn // client to server; nil once the test is over
}

// New starts a proxy to the server at addr, which stops with the test.
func New(t testing.TB, addr string) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	p := &Proxy{Addr: listener.Addr().String(), conns: map[net.Conn]net.Conn{}}
	p.healed = sync.NewCond(&p.mu)
	p.running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.running.Go(func() { p.serve(client, addr) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		p.reset(nil)
		p.Heal()
		p.running.Wait()
	})
	return p
}

// Cut holds back all traffic until Heal, as a network that drops every packet does.
func (p *Proxy) Cut() { p.setCut(true) }

// Heal ends a Cut, and delivers what was held back.
func (p *Proxy) Heal() { p.setCut(false) }

// Reset breaks every connection.
func (p *Proxy) Reset() { p.reset(map[net.Conn]net.Conn{}) }

// LoseReply delivers the next request that matches, and then breaks its connection
// in place of the reply.
func (p *Proxy) LoseReply(matches func(request []byte) bool) { p.loseReply.Store(&matches) }

// Armed reports whether LoseReply still awaits its request.
func (p *Proxy) Armed() bool { return p.loseReply.Load() != nil }

// Requests returns how many writes clients have made, apart from HTTP/2's own chatter.
func (p *Proxy) Requests() int64 { return p.requests.Load() }

// Conns returns how many connections are open.
func (p *Proxy) Conns() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.conns)
}

func (p *Proxy) setCut(cut bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut = cut
	p.healed.Broadcast()
}

func (p *Proxy) reset(next map[net.Conn]net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for client, server := range p.conns {
		_, _ = client.Close(), server.Close()
	}
	p.conns = next
}

func (p *Proxy) serve(client net.Conn, addr string) {
	server, err := net.Dial("tcp", addr)
	if err != nil {
		_ = client.Close()
		return
	}
	hangUp := func() {
		_, _ = client.Close(), server.Close()
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.conns, client)
	}
	defer hangUp()
	p.mu.Lock()
	open := p.conns != nil
	if open {
		p.conns[client] = server
	}
	p.mu.Unlock()
	if !open {
		return
	}

	var doomed atomic.Bool
	p.running.Go(func() {
		defer hangUp()
		p.pipe(server, client, func(request []byte) bool {
			if !isFlowControl(request) {
				p.requests.Add(1)
			}
			if matches := p.loseReply.Load(); matches != nil && (*matches)(request) && p.loseReply.CompareAndSwap(matches, nil) {
				doomed.Store(true)
			}
			return true
		})
	})
	p.pipe(client, server, func([]byte) bool { return !doomed.Load() })
}

// isFlowControl spots a write with room only for HTTP/2 PING and WINDOW_UPDATE frames.
func isFlowControl(b []byte) bool {
	return len(b) >= 13 && len(b) <= 47 && b[0] == 0 && b[1] == 0 && (b[3] == 6 || b[3] == 8)
}

func (p *Proxy) pipe(to io.Writer, from io.Reader, pass func([]byte) bool) {
	buf := make([]byte, 64<<10)
	for {
		n, err := from.Read(buf)
		p.mu.Lock()
		for p.cut {
			p.healed.Wait()
		}
		p.mu.Unlock()
		if err != nil || !pass(buf[:n]) {
			return
		}
		if _, err := to.Write(buf[:n]); err != nil {
			return
		}
	}
}
