package reactor

import (
	"sync/atomic"
	"time"
)

// Counts is what has become of a listener's connections since it was bound.
type Counts struct {
	Accepted int64
	// OverAddressLimit and OverAddressRate were closed unserved.
	OverAddressLimit, OverAddressRate int64
	// Evicted were closed to get back within Limits.Total.
	Evicted int64
	// Handshakes are those of TLS that succeeded. One that ran out of time is among LoginTimeouts only.
	Handshakes, FailedHandshakes int64
	LoginTimeouts                int64
	// Delayed is how long the listener has held off accepting, for a limit or a rate.
	Delayed time.Duration
}

type tally struct {
	accepted, overAddressLimit, overAddressRate, evicted atomic.Int64
	handshakes, failedHandshakes, loginTimeouts, delayed atomic.Int64
}

// Counts describes the named listener.
func (s *Server) Counts(listener string) Counts {
	t := &s.acceptor(listener).tally
	return Counts{
		Accepted:         t.accepted.Load(),
		OverAddressLimit: t.overAddressLimit.Load(),
		OverAddressRate:  t.overAddressRate.Load(),
		Evicted:          t.evicted.Load(),
		Handshakes:       t.handshakes.Load(),
		FailedHandshakes: t.failedHandshakes.Load(),
		LoginTimeouts:    t.loginTimeouts.Load(),
		Delayed:          time.Duration(t.delayed.Load()),
	}
}

// Connections is how many are open on the named listener.
func (s *Server) Connections(listener string) int { return int(s.acceptor(listener).open.Load()) }
