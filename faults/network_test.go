package faults

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// A network is a TCP proxy between one client and all of its servers. It goes in
// as the client's dialer, so it also covers servers that the client discovers.
type network struct {
	onBreak func(from, to instant) // optional: told when a fault has broken a link
	pumps   sync.WaitGroup

	mu      sync.Mutex
	links   map[*link]struct{}
	trap    *trap
	cut     chan struct{} // set during a black hole, and closed at its end
	latency time.Duration
}

// A link is one connection through the network.
type link struct {
	client, server *net.TCPConn
	muted          atomic.Bool   // replies are thrown away
	swallowed      chan struct{} // signals that one was
}

func newNetwork() *network { return &network{links: map[*link]struct{}{}} }

func (n *network) dial(ctx context.Context, _, addr string) (net.Conn, error) {
	if err := n.cross(ctx); err != nil {
		return nil, err
	}
	server, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	near, far, err := tcpPair()
	if err != nil {
		server.Close()
		return nil, err
	}
	l := &link{client: far, server: server.(*net.TCPConn), swallowed: make(chan struct{}, 1)}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.links == nil {
		l.close()
		return near, nil
	}
	n.links[l] = struct{}{}
	n.pumps.Go(func() { n.pump(l, l.client, l.server, n.intercept) })
	n.pumps.Go(func() { n.pump(l, l.server, l.client, swallow) })
	return proxied{near, server.RemoteAddr()}, nil
}

// proxied gives the server's address as its peer's, which pgx dials to cancel a query.
type proxied struct {
	*net.TCPConn
	server net.Addr
}

func (p proxied) RemoteAddr() net.Addr { return p.server }

func tcpPair() (near, far *net.TCPConn, err error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, nil, err
	}
	defer listener.Close()
	if near, err = net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr)); err != nil {
		return nil, nil, err
	}
	if far, err = listener.AcceptTCP(); err != nil {
		near.Close()
	}
	return near, far, err
}

// pump copies one direction of a link, except for what divert takes.
func (n *network) pump(l *link, from, to net.Conn, divert func(*link, []byte) bool) {
	buf := make([]byte, 16<<10)
	for {
		size, err := from.Read(buf)
		if err == nil && divert(l, buf[:size]) {
			continue
		}
		_ = n.cross(context.Background()) // a hang-up has to cross the network too
		if err == nil {
			_, err = to.Write(buf[:size])
		}
		if err != nil {
			l.close()
			n.mu.Lock()
			delete(n.links, l)
			n.mu.Unlock()
			return
		}
	}
}

func swallow(l *link, _ []byte) bool {
	if !l.muted.Load() {
		return false
	}
	select {
	case l.swallowed <- struct{}{}:
	default:
	}
	return true
}

// cross takes as long as a packet does.
func (n *network) cross(ctx context.Context) error {
	n.mu.Lock()
	cut, latency := n.cut, n.latency
	n.mu.Unlock()
	time.Sleep(latency)
	if cut != nil {
		select {
		case <-cut:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// sever breaks links: the client gets a reset, and the server an orderly end after
// whatever it was sent.
func (n *network) sever(links ...*link) {
	n.breaking(func() {
		for _, l := range links {
			l.resetClient()
			l.server.Close()
		}
	})
}

func (n *network) breaking(do func()) {
	from := now()
	do()
	if n.onBreak != nil {
		n.onBreak(from, now())
	}
}

func (l *link) resetClient() {
	_ = l.client.SetLinger(0)
	l.client.Close()
}

func (l *link) close() {
	l.client.Close()
	l.server.Close()
}

func (n *network) allLinks() (links []*link) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for l := range n.links {
		links = append(links, l)
	}
	return links
}

func (n *network) close() {
	n.heal()
	n.mu.Lock()
	for l := range n.links {
		l.close()
	}
	n.links = nil
	n.mu.Unlock()
	n.pumps.Wait()
}
