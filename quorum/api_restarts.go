package quorum

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/quorum/internal/decide"
)

// maxStopRequestBytes bounds the operator's name, which goes into the metadata.
const maxStopRequestBytes = 4 << 10

// The requests that only read use the committed image, and so hold up no decision.

func (r *reign) describeNodes(call *api.Call, _ struct{}) (wire.Nodes, error) {
	f := r.facts(call.Context())
	return decide.DescribeNodes(r.machine.Image(), f), r.pipeline.Confirm()
}

func (r *reign) checkStop(call *api.Call, req wire.NodeChoice) (wire.StopCheck, error) {
	f := r.facts(call.Context())
	check, refusal := decide.CheckStop(r.machine.Image(), f, metadata.BrokerID(req.Node))
	return check, cmp.Or(r.pipeline.Confirm(), refusal)
}

func (r *reign) changeLease(call *api.Call, req wire.LeaseChange) (wire.StopCheck, error) {
	what := map[wire.LeaseAction]string{
		wire.BeginMaintenance: "start of maintenance", wire.EndMaintenance: "end of maintenance", wire.AbandonLease: "abandoning of the stop lease",
	}[req.Action]
	return decideOnStops(call.Context(), r, fmt.Sprintf("%s on node %d", what, req.Node),
		func(img *metadata.Image, f decide.Facts) decide.Decision[wire.StopCheck] {
			return decide.ChangeLease(img, f, req)
		})
}

func (r *reign) hearRunner() { r.runnerHeard.Store(new(time.Now())) }

func (r *reign) driveRoll(call *api.Call, order wire.RollOrder) (wire.RollReply, error) {
	if roll := r.machine.Image().Roll(); roll != nil && roll.Runner == order.Runner {
		r.hearRunner()
	}
	switch order.Action {
	case wire.KeepRoll:
		return wire.RollReply{}, nil
	case wire.PlanRoll:
		f := r.facts(call.Context())
		plan := decide.DriveRoll(r.machine.Image(), f, order, 0)
		return plan.Reply, cmp.Or(r.pipeline.Confirm(), plan.Err)
	default:
		return r.decideOnRoll(call.Context(), order)
	}
}

func (r *reign) decideOnRoll(ctx context.Context, order wire.RollOrder) (wire.RollReply, error) {
	what := map[wire.RollAction]string{
		wire.ClaimRoll: "start", wire.AdvanceRoll: "next step", wire.ReleaseRoll: "end or halt", wire.AbandonRoll: "abandoning",
	}[order.Action]
	return decideOnStops(ctx, r, what+" of a roll", func(img *metadata.Image, f decide.Facts) decide.Decision[wire.RollReply] {
		d := decide.DriveRoll(img, f, order, time.Since(*r.runnerHeard.Load()))
		if len(d.Records) > 0 {
			r.hearRunner()
		}
		return d
	})
}

// decideOnStops commits a decision on fresh facts. It lets the brokers learn of any
// leaders that moved, since the sender may stop a node as soon as it has the reply.
func decideOnStops[A any](
	ctx context.Context, r *reign, cause string, decision func(*metadata.Image, decide.Facts) decide.Decision[A],
) (A, error) {
	r.censusMu.Lock()
	f := r.facts(ctx)
	reply, outcome, err := answer(ctx, r, cause, func(img *metadata.Image) decide.Decision[A] {
		// A sender that has given up takes no lease.
		if ctx.Err() != nil {
			return decide.Decision[A]{Err: ctx.Err()}
		}
		return decision(img, f)
	})
	r.censusMu.Unlock()
	if outcome.Wrote {
		r.log.Info("recorded the " + cause)
		r.awaitPublished(outcome.Offset, handoverHold)
	}
	return reply, err
}
