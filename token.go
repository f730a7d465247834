package lock

import (
	"crypto/rand"
	"encoding/hex"
	"regexp"
	"strconv"

	"github.com/lock/lock/driver"
)

// newID returns 128 random bits in hex, and then suffix.
func newID(suffix string) string {
	var random [16]byte
	var text [32]byte
	rand.Read(random[:])
	hex.Encode(text[:], random[:])
	return string(text[:]) + suffix
}

func (l *Locker) newToken() string {
	token := newID(driver.Label())
	if l.traits.WrapToken != nil {
		return l.traits.WrapToken(token)
	}
	return token
}

var labelPattern = regexp.MustCompile(`@([\w.-]*):([1-9]\d{0,8})\b`)

// parseLabel finds a [driver.Label] in text. If there is none, pid is 0.
func parseLabel(text string) (host string, pid int) {
	m := labelPattern.FindStringSubmatch(text)
	if m == nil {
		return "", 0
	}
	pid, _ = strconv.Atoi(m[2])
	return m[1], pid
}
