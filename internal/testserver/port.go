package testserver

import (
	"math/rand/v2"
	"net"
	"strconv"
	"testing"
)

// Below the range that the kernel gives to outgoing connections, one of which
// could otherwise take the port of a killed server.
const firstPort, lastPort = 12000, 32000

// reservePort returns a free TCP port. It holds the UDP port of the same number
// until the test ends, which keeps other test binaries from choosing it while
// its server isn't listening.
func reservePort(t testing.TB) string {
	t.Helper()
	for range 100 {
		port := strconv.Itoa(firstPort + rand.IntN(lastPort-firstPort))
		addr := net.JoinHostPort(loopback, port)
		claim, err := net.ListenPacket("udp", addr)
		if err != nil {
			continue
		}
		t.Cleanup(func() { claim.Close() })
		if l, err := net.Listen("tcp", addr); err == nil {
			must(t, l.Close())
			return port
		}
	}
	t.Fatal("testserver: no free port")
	return ""
}
