package postgres

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/lock/lock/driver"
)

// Sessions listen on one channel, for two messages:
//
//	release ID PID KEY  asks the session with that backend to let go of a lock
//	released ID         says that it has
const (
	channel  = "lock_evict"
	listen   = "listen " + channel
	unlisten = "unlisten " + channel
	notify   = "select pg_notify('" + channel + "', $1)"
)

// quiet is how long a session is unused before its reader starts. A caller who
// comes back sooner doesn't pay for stopping it.
const quiet = 2 * time.Millisecond

// startReader and stopReader are called in turn, with s.io held.
func (s *session) startReader() {
	if s.reader == nil {
		s.reader = time.AfterFunc(quiet, s.read)
	} else {
		s.reader.Reset(quiet)
	}
}

func (s *session) stopReader() {
	if s.reader == nil || s.reader.Stop() {
		return
	}
	// A deadline can be set on any socket that is open, and a closed one ends the read.
	_ = s.conn.socket.SetReadDeadline(time.Unix(1, 0))
	<-s.readerDone
	_ = s.conn.socket.SetReadDeadline(time.Time{})
}

// read listens to an idle connection, for notifications and to see it die.
func (s *session) read() {
	defer func() { s.readerDone <- struct{}{} }()
	for {
		_, err := s.conn.receive()
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return
		}
		if err != nil {
			s.end(s.conn.fail(err))
			return
		}
	}
}

func (s *session) notified(payload string) {
	d := s.d
	d.mu.Lock()
	defer d.mu.Unlock()
	switch words := strings.Fields(payload); {
	case len(words) == 2 && words[0] == "released":
		if answered := d.evictions[words[1]]; answered != nil {
			close(answered)
			delete(d.evictions, words[1])
		}
	case len(words) == 4 && words[0] == "release" && words[2] == s.conn.pid:
		if id, err := strconv.ParseInt(words[3], 10, 64); err == nil {
			s.letGo(id, words[1])
		}
	}
}

// letGo answers a request to release a lock. Notifications come in order with the
// replies to statements, so the books show whoever held it when it was asked for.
func (s *session) letGo(id int64, request string) {
	d, c := s.d, s.held[id]
	if c != nil {
		d.listener.Dropped(c.Token, driver.ErrEvicted)
	}
	d.spawn(func() {
		if c != nil {
			if _, err := d.Release(d.life, c.Claim); err != nil {
				return // it is released at its TTL, or with the connection
			}
		}
		_, _ = d.read(d.life, notify, "released "+request) // the asker also watches the lock
	})
}
