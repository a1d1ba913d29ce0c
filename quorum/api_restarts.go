package quorum

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/quorum/internal/decide"
)

const (
	// leasePause spaces the looks at leased nodes, each of which visits every partition.
	leasePause = 50 * time.Millisecond
	// leasePoll is how often leased nodes are looked at while the image stands still,
	// as it does when a controller restarts.
	leasePoll = 100 * time.Millisecond
	// maxStopRequestBytes bounds the operator's name, which goes into the metadata.
	maxStopRequestBytes = 4 << 10
)

// restarts is what a reign holds for stop leases and the roll.
type restarts struct {
	// mu is held from a census to the commit of the decision on it. Otherwise a lease
	// could be granted or ended on the word of an incarnation that an earlier one replaced.
	mu sync.Mutex
	// runnerHeard is when the roll's runner last spoke, or else when the reign began.
	runnerHeard atomic.Pointer[time.Time]
}

func (s *restarts) hearRunner() { s.runnerHeard.Store(new(time.Now())) }

// facts asks the other voters, and so takes a second if one is silent.
func (r *reign) facts(ctx context.Context) decide.Facts {
	f := r.localFacts()
	for id, p := range r.node.Census(ctx) {
		voter, votes := f.Voters[metadata.BrokerID(id)]
		if !votes { // It was added meanwhile.
			continue
		}
		voter.Incarnation, voter.CaughtUp, voter.Leaving = p.Incarnation, p.CaughtUp, p.Leaving
		f.Voters[metadata.BrokerID(id)] = voter
	}
	return f
}

// localFacts takes every voter to be down.
func (r *reign) localFacts() decide.Facts {
	f := decide.Facts{
		Voters: map[metadata.BrokerID]decide.Voter{}, Active: metadata.BrokerID(r.cfg.NodeID), InSession: r.sessions.Live, Now: time.Now(),
	}
	for _, voter := range r.node.VotingMembers() {
		host, _ := hostAndPort(voter)
		f.Voters[metadata.BrokerID(voter.ID())] = decide.Voter{Host: host}
	}
	return f
}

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

func (r *reign) driveRoll(call *api.Call, order wire.RollOrder) (wire.RollReply, error) {
	if roll := r.machine.Image().Roll(); roll != nil && roll.Runner == order.Runner {
		r.restarts.hearRunner()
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
		d := decide.DriveRoll(img, f, order, time.Since(*r.restarts.runnerHeard.Load()))
		if len(d.Records) > 0 {
			r.restarts.hearRunner()
		}
		return d
	})
}

// decideOnStops commits a decision on fresh facts. It lets the brokers learn of any
// leaders that moved, since the sender may stop a node as soon as it has the reply.
func decideOnStops[A any](
	ctx context.Context, r *reign, cause string, decision func(*metadata.Image, decide.Facts) decide.Decision[A],
) (A, error) {
	r.restarts.mu.Lock()
	f := r.facts(ctx)
	reply, outcome, err := answer(ctx, r, cause, func(img *metadata.Image) decide.Decision[A] {
		// A sender that has given up takes no lease.
		if ctx.Err() != nil {
			return decide.Decision[A]{Err: ctx.Err()}
		}
		return decision(img, f)
	})
	r.restarts.mu.Unlock()
	if outcome.Wrote {
		r.log.Info("recorded the " + cause)
		r.awaitPublished(outcome.Offset, handoverHold)
	}
	return reply, err
}

// tendLeases acts on the leases as nodes come back. It is idle while there are none.
func (r *reign) tendLeases() {
	ctx := r.pipeline.Context()
	for ctx.Err() == nil {
		changed := r.machine.Changed.Next()
		var poll <-chan time.Time
		if leased, controller := r.leasedNodes(); leased {
			r.tendLeasesOnce(ctx, controller)
			if controller {
				poll = time.After(leasePoll)
			}
			select {
			case <-time.After(leasePause):
			case <-ctx.Done():
			}
		}
		select {
		case <-changed:
		case <-poll:
		case <-ctx.Done():
		}
	}
}

// leasedNodes reports whether there is any lease, and any that waits for a controller.
func (r *reign) leasedNodes() (leased, controller bool) {
	for lease := range r.machine.Image().Leases() {
		_, votes := r.localFacts().Voters[lease.Node]
		leased, controller = true, controller || votes && !lease.Maintenance
	}
	return leased, controller
}

func (r *reign) tendLeasesOnce(ctx context.Context, census bool) {
	facts := r.localFacts
	if census {
		facts = func() decide.Facts { return r.facts(ctx) }
	}
	// Most looks find nothing to do, so they take no lock.
	if f := facts(); len(decide.TendLeases(r.machine.Image(), f)) == 0 {
		return
	}
	r.restarts.mu.Lock()
	defer r.restarts.mu.Unlock()
	f := facts()
	_, err := r.pipeline.Propose(ctx, "upkeep of stop leases", func(img *metadata.Image) []metadata.Record { return decide.TendLeases(img, f) })
	if err != nil {
		r.logFailure("cannot act on a stop lease", err)
	}
}
