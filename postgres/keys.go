package postgres

import (
	"crypto/sha256"
	_ "embed"
	"encoding/binary"
	"regexp"
	"strconv"
	"time"

	"github.com/lock/lock/driver"
)

// Schema is the SQL that creates what fences and job records need. A Locker runs
// it on first use; put it in a migration if the Locker's role may not. It is safe
// to run again.
//
//go:embed schema.sql
var Schema string

// Key returns the advisory lock key of a name: the first 8 bytes of the SHA-256 of
// prefix + name, as a big-endian signed integer. With it, other programs can take
// the same lock. In SQL, Key("lock:", "report") is:
//
//	('x' || left(encode(sha256(convert_to('lock:' || 'report', 'UTF8')), 'hex'), 16))::bit(64)::bigint
func Key(prefix, name string) int64 { return lockID(prefix, driver.Key{Name: name}) }

// lockID takes a run's key from other bytes of the digest than a name's, so that
// no choice of prefix and name leads to it.
func lockID(prefix string, k driver.Key) int64 {
	text := append(append(make([]byte, 0, 128), prefix...), k.Name...)
	sum := sha256.Sum256(text)
	if k.Run {
		return int64(binary.BigEndian.Uint64(sum[8:]))
	}
	return int64(binary.BigEndian.Uint64(sum[:]))
}

// gateID is the lock that waiters for id pass through. It has the same bits, as the
// pair of integers that the server keeps in a key space of its own.
func gateID(id int64) (high, low string) { return decimal(id >> 32), decimal(int64(int32(id))) }

// sessionName is a connection's application_name, which is all that the server
// shows to every role. It gives the idle timeout and the process.
func sessionName(timeout time.Duration) string {
	return "lock " + decimal(timeout.Milliseconds()) + driver.Label()
}

var sessionNamePattern = regexp.MustCompile(`^lock (\d{1,9})@`)

// parseSessionName reports false for another program's connection.
func parseSessionName(name string) (timeout time.Duration, ok bool) {
	m := sessionNamePattern.FindStringSubmatch(name)
	if m == nil {
		return 0, false
	}
	ms, _ := strconv.Atoi(m[1])
	return time.Duration(ms) * time.Millisecond, true
}

func decimal(n int64) string { return strconv.FormatInt(n, 10) }
