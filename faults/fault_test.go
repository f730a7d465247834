package faults

import "time"

// A fault is what the network does to one request, and from then until it heals.
type fault string

const (
	replyLost   fault = "ReplyLost"   // it arrives, and its connection breaks in place of the reply
	requestLost fault = "RequestLost" // it vanishes, and its connection goes silent
	requestLate fault = "RequestLate" // the client's connection breaks, and it arrives later all the same
	reset       fault = "Reset"       // every connection breaks as it is sent
	blackHole   fault = "BlackHole"   // nothing gets through, until all that was held back does
	latency     fault = "Latency"     // everything is slow
)

var allFaults = []fault{replyLost, requestLost, requestLate, reset, blackHole, latency}

// silent reports whether the client hears nothing at all until the network heals.
func (f fault) silent() bool { return f == requestLost || f == blackHole }

// breaks reports whether the fault itself ends a connection.
func (f fault) breaks() bool { return f != blackHole && f != latency }

// A trap is a fault that is waiting for its request.
type trap struct {
	fault   fault
	matches func(request []byte) bool
	delay   time.Duration // of a late request, and of each packet under latency
	arrives bool          // the request just gets through before a reset or a black hole

	fired, healed, spent chan struct{}
}

// arm sets the network's one trap, and returns a channel that is closed when it fires.
func (n *network) arm(tr trap) <-chan struct{} {
	tr.fired, tr.healed, tr.spent = make(chan struct{}), make(chan struct{}), make(chan struct{})
	n.mu.Lock()
	defer n.mu.Unlock()
	n.trap = &tr
	return tr.fired
}

// heal disarms the trap, or ends its fault. A late request has arrived when it returns.
func (n *network) heal() {
	n.mu.Lock()
	tr := n.trap
	n.trap, n.cut, n.latency = nil, nil, 0
	n.mu.Unlock()
	if tr != nil && closed(tr.fired) {
		close(tr.healed)
		<-tr.spent
	}
}

// intercept springs the trap if this is its request, and reports whether it has
// dealt with the request.
func (n *network) intercept(l *link, request []byte) bool {
	tr := n.spring(request)
	if tr == nil {
		return false
	}
	defer close(tr.spent)
	deliver := func() {
		l.muted.Store(true)
		_, _ = l.server.Write(request)
		select {
		case <-l.swallowed:
		case <-time.After(time.Second): // a wait on Postgres has no reply until it is over
		}
		time.Sleep(30 * time.Millisecond) // etcd acknowledges a request before it answers
	}
	switch tr.fault {
	case replyLost:
		deliver()
		n.sever(l)
	case requestLost:
		l.muted.Store(true)
		<-tr.healed
		n.sever(l)
	case requestLate:
		l.muted.Store(true)
		n.breaking(l.resetClient)
		time.Sleep(tr.delay)
		deliver()
		n.sever(l)
	case reset:
		if tr.arrives {
			l.muted.Store(true)
			_, _ = l.server.Write(request)
		}
		n.sever(n.allLinks()...)
	case blackHole:
		if tr.arrives {
			_, _ = l.server.Write(request)
		}
		return tr.arrives
	case latency:
		return false
	}
	return true
}

// spring returns the trap if request fires it.
func (n *network) spring(request []byte) *trap {
	n.mu.Lock()
	defer n.mu.Unlock()
	tr := n.trap
	if tr == nil || closed(tr.fired) || !tr.matches(request) {
		return nil
	}
	switch tr.fault {
	case blackHole:
		n.cut = tr.healed
	case latency:
		n.latency = tr.delay
	}
	close(tr.fired)
	return tr
}

func anyRequest([]byte) bool { return true }
