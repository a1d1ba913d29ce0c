package api

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// mostHeldBytes keeps held requests to a small part of the memory for frames, which all clients need.
	mostHeldBytes = 32 << 20
	// heldOverheadBytes stands for a held request's goroutine.
	heldOverheadBytes = 8 << 10
	// holdCheckInterval is how soon a held request notices that its quota has changed.
	holdCheckInterval = 250 * time.Millisecond
)

// hold serves a request when its turn comes. Muting cannot stop a client that opens a connection
// for each request. A refusal could, but it would reorder a producer's batches.
func (q *quotas) hold(route *Route, c *Call, req kmsg.Request, early time.Duration) {
	size := int64(len(c.frame) + heldOverheadBytes)
	if total := q.heldBytes.Add(size); total > mostHeldBytes && total > size {
		q.heldBytes.Add(-size)
		if mayDrop(req) {
			c.Hangup(fmt.Errorf("client %.200q of %.200q is far over its quota, and too many such requests wait already", c.ClientID, c.Principal))
		} else {
			q.serve(route, c, req)
		}
		return
	}
	c.bill.held = true
	c.mute(min(early, holdCheckInterval)) // So that no further frame is read meanwhile.
	c.server.blocking.Go(func() {
		turn := q.awaitTurn(c, req)
		q.heldBytes.Add(-size)
		if turn || !mayDrop(req) {
			q.serve(route, c, req)
		} else {
			c.Hangup(nil)
		}
	})
}

// mayDrop picks the requests that are better lost than served before their turn: their clients miss
// the reply and try again. Any other may be, or be followed by, a write with acks=0, which nobody repeats.
func mayDrop(req kmsg.Request) bool {
	switch req := req.(type) {
	case *kmsg.ProduceRequest:
		return req.Acks != 0
	case *kmsg.FetchRequest:
		return true
	}
	return false
}

// awaitTurn returns false if the connection closes first.
func (q *quotas) awaitTurn(c *Call, req kmsg.Request) bool {
	for early := q.openBill(c, req); early > 0; early = q.openBill(c, req) {
		c.mute(min(early, 2*holdCheckInterval))
		select {
		case <-time.After(min(early, holdCheckInterval)):
		case <-c.Context().Done():
			return false
		}
	}
	return true
}
