package bench

import (
	"bytes"
	"net"
	"sync"
	"testing"
	"time"
)

// delayed returns an address that forwards to addr, with each reply held for 1 ms.
func delayed(b *testing.B, addr string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		b.Fatal(err)
	}
	var running sync.WaitGroup
	running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", addr)
			if err != nil {
				_ = client.Close()
				continue
			}
			running.Go(func() { forward(server, client, 0) })
			running.Go(func() { forward(client, server, time.Millisecond) })
		}
	})
	b.Cleanup(func() {
		_ = listener.Close()
		running.Wait()
	})
	return listener.Addr().String()
}

// forward delays each chunk without holding up the next, as distance does.
func forward(to, from net.Conn, delay time.Duration) {
	type chunk struct {
		data []byte
		due  time.Time
	}
	chunks := make(chan chunk, 1024)
	go func() {
		defer close(chunks)
		buf := make([]byte, 64<<10)
		for {
			n, err := from.Read(buf)
			if err != nil {
				return
			}
			chunks <- chunk{bytes.Clone(buf[:n]), time.Now().Add(delay)}
		}
	}()
	for c := range chunks {
		time.Sleep(time.Until(c.due))
		_, _ = to.Write(c.data)
	}
	_ = to.Close()
}
