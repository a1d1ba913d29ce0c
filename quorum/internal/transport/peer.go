package transport

import (
	"sync/atomic"

	"golang.org/x/time/rate"

	"github.com/kontiki-log/kontiki/quorum/internal/event"
)

// peerState is what the transport remembers of another voter.
type peerState struct {
	// called fires when the voter connects to us, as it does at start-up.
	called      event.Signal
	unreachable atomic.Bool
	// cluster is the ID that last answered at the voter's address.
	cluster  atomic.Value
	refusals rate.Sometimes
	gate     gate
}

func newPeerState() *peerState {
	return &peerState{refusals: rate.Sometimes{Interval: refusalLogInterval}}
}
