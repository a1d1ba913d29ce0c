package quorum

import (
	"context"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/wire"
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

func (r *reign) unregisterBroker(call *api.Call, req *kmsg.UnregisterBrokerRequest) (kmsg.Response, error) {
	return administer(r, call, req, func(img *metadata.Image) decide.Decision[*kmsg.UnregisterBrokerResponse] {
		return decide.UnregisterBroker(img, req, r.sessions.Live(img.Broker(metadata.BrokerID(req.BrokerID))))
	})
}

func (r *reign) reportOffline(call *api.Call, report wire.OfflineReport) (struct{}, error) {
	reply, outcome, err := answer(call.Context(), r, fmt.Sprintf("failure of a log directory of broker %d", report.BrokerID),
		func(img *metadata.Image) decide.Order { return decide.TakeOffline(img, r.cfg, report) })
	if outcome.Wrote {
		r.log.Warn("a broker has lost a log directory, and its replicas there are offline",
			"broker", report.BrokerID, "directories", strings.Join(report.Dirs, ","))
	}
	return reply, err
}
