package quorum

import (
	"context"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// handoverHold is how long one heartbeat of a stopping broker is held.
	handoverHold = 300 * time.Millisecond
	// handoverLimit is how long in all a stopping broker waits for silent ones.
	handoverLimit = time.Second
)

// shutDownBroker moves a broker's leaderships, and lets it go once the others know:
// were it to exit sooner, its partitions would stall until they did.
func (r *reign) shutDownBroker(conn context.Context, req *kmsg.BrokerHeartbeatRequest) (kmsg.Response, error) {
	reply, outcome, err := r.decideHeartbeat(conn, req, false)
	if err != nil || reply.ErrorCode != 0 || reply.ShouldShutdown {
		return reply, err
	}
	h := r.handovers.begin(req.BrokerID, req.BrokerEpoch, outcome.Offset)
	if !r.awaitPublished(h.offset, min(handoverHold, time.Until(h.deadline))) && time.Now().Before(h.deadline) {
		return reply, nil
	}
	reply, outcome, err = r.decideHeartbeat(conn, req, true)
	if outcome.Wrote {
		r.log.Info("a broker has shut down", "broker", req.BrokerID, "epoch", req.BrokerEpoch)
	}
	return reply, err
}

// handovers remembers each broker's latest controlled shutdown between heartbeats.
type handovers struct {
	mu       sync.Mutex
	byBroker map[int32]handover
}

type handover struct {
	epoch int64
	// offset is that of an image in which the leaderships have moved.
	offset   int64
	deadline time.Time
}

// begin returns the handover of a broker epoch, which starts at offset if it is new.
func (h *handovers) begin(broker int32, epoch, offset int64) handover {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.byBroker == nil {
		h.byBroker = map[int32]handover{}
	}
	if known, ok := h.byBroker[broker]; !ok || known.epoch != epoch {
		h.byBroker[broker] = handover{epoch: epoch, offset: offset, deadline: time.Now().Add(handoverLimit)}
	}
	return h.byBroker[broker]
}
