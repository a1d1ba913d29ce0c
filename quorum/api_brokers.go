package quorum

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/quorum/internal/decide"
	"github.com/kontiki-log/kontiki/quorum/internal/pipeline"
)

func (r *reign) registerBroker(call *api.Call, req *kmsg.BrokerRegistrationRequest) (kmsg.Response, error) {
	id := metadata.BrokerID(req.BrokerID)
	reply, outcome, err := answer(call.Context(), r, fmt.Sprintf("registration of broker %d", id),
		func(img *metadata.Image) decide.Decision[*kmsg.BrokerRegistrationResponse] {
			// A dead process's last request must not displace its successor.
			if call.Context().Err() != nil {
				return decide.Decision[*kmsg.BrokerRegistrationResponse]{Reply: &kmsg.BrokerRegistrationResponse{ErrorCode: kerr.RequestTimedOut.Code}}
			}
			d := decide.RegisterBroker(img, r.cfg, req, r.sessions.Live(img.Broker(id)))
			// The session starts inside the decision, so that the next one sees it.
			if d.Reply.ErrorCode == 0 {
				r.sessions.Renew(call.Context(), registered(img.Broker(id), d.Records))
			}
			return d
		})
	if outcome.Wrote {
		r.log.Info("registered a broker", "broker", id, "epoch", reply.BrokerEpoch)
	}
	return reply, err
}

// registered is the registration that stands after records.
func registered(before *metadata.Broker, records []metadata.Record) *metadata.Broker {
	for _, record := range records {
		if registration, ok := record.(metadata.RegisterBroker); ok {
			return &registration.Broker
		}
	}
	return before
}

func (r *reign) heartbeat(call *api.Call, req *kmsg.BrokerHeartbeatRequest) (kmsg.Response, error) {
	if req.WantShutdown {
		return r.shutDownBroker(call.Context(), req)
	}
	// A healthy broker's heartbeat changes nothing, and waits for no other decision.
	img := r.machine.Image()
	if b := img.Broker(metadata.BrokerID(req.BrokerID)); b.Active() && int64(b.Epoch) == req.BrokerEpoch && len(decide.FollowCordon(b, req)) == 0 && !req.WantFence {
		r.sessions.Renew(call.Context(), b)
		return decide.Heartbeat(img, r.cfg, req, decide.Progress{Committed: img}).Reply, nil
	}
	reply, outcome, err := r.decideHeartbeat(call.Context(), req, false)
	if outcome.Wrote && !reply.IsFenced && !img.Broker(metadata.BrokerID(req.BrokerID)).Active() {
		r.log.Info("unfenced a broker", "broker", req.BrokerID, "epoch", req.BrokerEpoch)
	}
	return reply, err
}

func (r *reign) decideHeartbeat(conn context.Context, req *kmsg.BrokerHeartbeatRequest, handoverSeen bool) (*kmsg.BrokerHeartbeatResponse, pipeline.Outcome, error) {
	cause := "heartbeat"
	if req.WantShutdown {
		cause = "controlled shutdown"
	}
	return answer(conn, r, fmt.Sprintf("%s of broker %d", cause, req.BrokerID),
		func(img *metadata.Image) decide.Decision[*kmsg.BrokerHeartbeatResponse] {
			d := decide.Heartbeat(img, r.cfg, req, decide.Progress{Committed: r.machine.Image(), HandoverSeen: handoverSeen})
			switch b := img.Broker(metadata.BrokerID(req.BrokerID)); {
			case d.Reply.ErrorCode != 0:
			case d.Reply.ShouldShutdown:
				r.sessions.End(b)
			default:
				r.sessions.Renew(conn, b)
			}
			return d
		})
}

// fence acts on a lost session, unless the broker has been heard since.
func (r *reign) fence(b *metadata.Broker, reason string) {
	outcome, err := r.pipeline.Propose(r.pipeline.Context(), fmt.Sprintf("fencing of broker %d: %s", b.ID, reason),
		func(img *metadata.Image) []metadata.Record {
			if r.sessions.Live(b) {
				return nil
			}
			return decide.Fence(img, r.cfg, b.ID, b.Epoch)
		})
	if err != nil {
		r.logFailure("cannot fence a broker", err)
	} else if outcome.Wrote {
		r.log.Warn("fenced a broker: "+reason, "broker", b.ID, "epoch", b.Epoch)
	}
}

// A portProbe reports whether connecting to an address is refused.
type portProbe func(ctx context.Context, address string) bool

// everyPort reports whether every port of b refuses. One alone may just be an
// address that is meant for clients and does not lead to b from here.
func (refused portProbe) everyPort(ctx context.Context, b *metadata.Broker) bool {
	for _, e := range b.Endpoints {
		if !refused(ctx, e.Address()) {
			return false
		}
	}
	return len(b.Endpoints) > 0
}
