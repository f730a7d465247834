package postgres_test

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
)

// A network silences the connections that a pool has open, and lets new ones through.
type network struct {
	down    atomic.Bool                     // it lets no new ones through either
	sending func(s *socket, request []byte) // optional; set before the first connection

	mu      sync.Mutex
	sockets []*socket
}

// A silenced socket delivers nothing, not even the news that it was closed.
type socket struct {
	net.Conn
	network        *network
	silent, closed atomic.Bool
}

func (db *database) newNetwork() (*network, tweak) {
	n := new(network)
	db.Cleanup(func() { n.each(func(s *socket) { _ = s.Conn.Close() }) })
	return n, func(cfg *pgxpool.Config) {
		dial := cfg.ConnConfig.DialFunc
		cfg.ConnConfig.DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error) {
			if n.down.Load() {
				return nil, errors.New("the network is down")
			}
			conn, err := dial(ctx, network, addr)
			if err != nil {
				return nil, err
			}
			s := &socket{Conn: conn, network: n}
			n.mu.Lock()
			defer n.mu.Unlock()
			n.sockets = append(n.sockets, s)
			return s, nil
		}
	}
}

func (n *network) each(f func(*socket)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, s := range n.sockets {
		f(s)
	}
}

func (n *network) silence() { n.each(func(s *socket) { s.silent.Store(true) }) }

// sever breaks the connection at the client's end alone.
func (s *socket) sever() {
	s.silent.Store(true)
	_ = s.Close()
}

func (s *socket) Write(p []byte) (int, error) {
	if s.silent.Load() {
		return len(p), nil
	}
	if sending := s.network.sending; sending != nil {
		sending(s, p)
	}
	return s.Conn.Write(p)
}

func (s *socket) Read(p []byte) (int, error) {
	for !s.closed.Load() {
		n, err := s.Conn.Read(p)
		if timeout, ok := errors.AsType[net.Error](err); !s.silent.Load() || ok && timeout.Timeout() && !s.closed.Load() {
			return n, err
		}
		time.Sleep(10 * time.Millisecond)
	}
	return 0, net.ErrClosed
}

func (s *socket) Close() error {
	if !s.silent.Load() {
		return s.Conn.Close()
	}
	s.closed.Store(true)
	return s.SetReadDeadline(time.Now())
}
