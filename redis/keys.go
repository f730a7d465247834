package redis

import (
	"strconv"
	"strings"
	"sync"

	"github.com/lock/lock/internal/batch"
)

// The stored layout. Old and new releases must agree on it, so it never changes.
const (
	namespace      = "__lock:"
	wakeChannel    = namespace + "wake:" // and a Locker's id
	evictedChannel = namespace + "evicted"

	// Runs share a slot and a fence, so that fences rise from one run to the next.
	runKeyPrefix = namespace + "run:{run}"
	runFenceKey  = namespace + "runfence:{run}"
)

func (s *store) isReserved(name string) bool {
	if len(s.prefix) >= len(namespace) {
		return strings.HasPrefix(s.prefix, namespace)
	}
	rest, ok := strings.CutPrefix(namespace, s.prefix)
	return ok && strings.HasPrefix(name, rest)
}

// key returns the key of the lock or job record that op is about.
func (s *store) key(op *batch.Op) string {
	switch {
	case op.Kind == batch.Load, op.Kind == batch.Swap:
		return namespace + "job:" + s.prefix + op.Name
	case op.Run:
		return runKeyPrefix + s.prefix + op.Name
	}
	return s.prefix + op.Name
}

func queueKey(key string) string { return beside(namespace+"queue:{", key) }

func fenceKey(key string) string {
	if strings.HasPrefix(key, runKeyPrefix) {
		return runFenceKey
	}
	return beside(namespace+"fence:{", key)
}

// beside returns a key that is particular to key and in the same Cluster slot.
// head ends with the brace that opens a hash tag.
func beside(head, key string) string {
	if strings.IndexByte(key, '}') < 0 {
		return head + key + "}"
	}
	_, rest, _ := strings.Cut(key, "{")
	tag, _, closed := strings.Cut(rest, "}")
	if !closed || tag == "" {
		// All of key is hashed, but its brace would end a tag early.
		tag = strconv.Itoa(int(slotTags()[slot(key)]))
	}
	return head + tag + "}" + key
}

const slots = 16384

// slotTags gives, for each slot, the least positive number that hashes to it.
var slotTags = sync.OnceValue(func() *[slots]int32 {
	tags := new([slots]int32)
	for n, missing := int32(1), slots; missing > 0; n++ {
		if tag := &tags[slot(strconv.Itoa(int(n)))]; *tag == 0 {
			*tag = n
			missing--
		}
	}
	return tags
})

// slot is Cluster's hash, CRC-16/XMODEM, of all of text.
func slot(text string) uint16 {
	var crc uint16
	for i := range len(text) {
		crc ^= uint16(text[i]) << 8
		for range 8 {
			crc = crc<<1 ^ crc>>15*0x1021
		}
	}
	return crc % slots
}
