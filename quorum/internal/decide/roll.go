package decide

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// runnerSilenceLimit is how long a roll's runner may be silent before another may
// take its place. The leases stay either way.
const runnerSilenceLimit = 5 * time.Second

type rollDecision = Decision[wire.RollReply]

// DriveRoll carries out an order about the roll. A cluster has one roll at most,
// and only its runner is granted leases. silence is how long ago that one was heard.
func DriveRoll(img *metadata.Image, f Facts, order wire.RollOrder, silence time.Duration) (d Decision[wire.RollReply]) {
	roll := img.Roll()
	runs := roll != nil && roll.Runner == order.Runner
	switch {
	case order.Runner == [16]byte{}:
		d.Err = wire.Errorf(kerr.InvalidRequest, "an order about the roll must name its sender")
	case order.Action == wire.PlanRoll:
		d.Reply.Steps, d.Err = planRoll(img, f, order.ByRack)
	case order.Action == wire.ClaimRoll:
		if !runs {
			return claimRoll(img, f, order, silence)
		}
	case order.Action == wire.AdvanceRoll && runs:
		return advanceRoll(img, f, order)
	case order.Action == wire.AdvanceRoll:
		d.Err = wire.Errorf(kerr.InvalidRequest, "the roll has been abandoned, or taken over by another kctl")
	case order.Action == wire.ReleaseRoll:
		if runs {
			d.Records = releaseRoll(img, f)
		}
	case order.Action == wire.AbandonRoll:
		d.Records = abandonRoll(img)
	default:
		d.Err = wire.Errorf(kerr.InvalidRequest, "unknown roll action %d", order.Action)
	}
	return d
}

func claimRoll(img *metadata.Image, f Facts, order wire.RollOrder, silence time.Duration) (d rollDecision) {
	roll := metadata.Roll{SinceMillis: f.Now.UnixMilli()}
	if img.Roll() != nil {
		roll = *img.Roll()
	}
	if roll.Runner != (metadata.UUID{}) && silence < runnerSilenceLimit {
		d.Reply = wire.RollReply{Rival: &roll.Operator, RivalSilenceMillis: silence.Milliseconds()}
		return d
	}
	if obstacles := rollObstacles(img, f); len(obstacles) > 0 {
		return refuse[wire.RollReply](cannotRoll(obstacles))
	}
	roll.Runner, roll.Operator = order.Runner, order.Operator
	d.Records = []metadata.Record{metadata.SetRoll{Roll: &roll}}
	return d
}

// rollObstacles names the nodes that are down or leased, apart from those that the roll itself has stopped.
func rollObstacles(img *metadata.Image, f Facts) (obstacles []string) {
	for _, id := range nodeIDs(img, f) {
		switch lease, state := img.Lease(id), processState(img, f, id); {
		case lease != nil && lease.ForRoll:
		case lease != nil:
			obstacles = append(obstacles, describeLease(lease))
		case !isRunning(state):
			obstacles = append(obstacles, fmt.Sprintf("node %d is %s", id, state))
		}
	}
	return obstacles
}

func cannotRoll(obstacles []string) error {
	return wire.Errorf(kerr.PolicyViolation, "refusing to roll while %s", strings.Join(obstacles, ", and "))
}

func rollLeases(img *metadata.Image) (ids []metadata.BrokerID) {
	for lease := range img.Leases() {
		if lease.ForRoll {
			ids = append(ids, lease.Node)
		}
	}
	return ids
}

// pendingNodes lists those that the roll has yet to finish, in the order of their
// turns: controllers, with the active one last so that leadership moves once, then brokers.
func pendingNodes(img *metadata.Image, f Facts) []metadata.BrokerID {
	ids := nodeIDs(img, f)
	if roll := img.Roll(); roll != nil {
		ids = without(ids, roll.Done...)
	}
	slices.SortStableFunc(ids, func(a, b metadata.BrokerID) int {
		return cmp.Or(compareBools(f.isVoter(b), f.isVoter(a)), compareBools(a == f.Active, b == f.Active))
	})
	return ids
}

// nextStep is the first pending node and, by rack, as many brokers of its rack as can stop with it.
func nextStep(img *metadata.Image, f Facts, pending []metadata.BrokerID, byRack bool) []metadata.BrokerID {
	step := []metadata.BrokerID{pending[0]}
	if !byRack || f.isVoter(pending[0]) || img.Broker(pending[0]).Rack == "" {
		return step
	}
	for _, id := range pending[1:] {
		if img.Broker(id).Rack != img.Broker(pending[0]).Rack {
			continue
		}
		if wider := append(slices.Clip(step), id); len(checkStop(img, f, wider...).Risks) == 0 {
			step = wider
		}
	}
	return step
}

func planRoll(img *metadata.Image, f Facts, byRack bool) (steps []wire.RollStep, err error) {
	if obstacles := rollObstacles(img, f); len(obstacles) > 0 {
		return nil, cannotRoll(obstacles)
	}
	held := rollLeases(img)
	if len(held) > 0 {
		steps = append(steps, wire.RollStep{Nodes: convertIDs[int32](held), Check: checkStop(img, f, held...)})
	}
	for pending := without(pendingNodes(img, f), held...); len(pending) > 0; {
		ids := nextStep(img, f, pending, byRack)
		step := wire.RollStep{Nodes: convertIDs[int32](ids), Check: checkStop(img, f, ids...)}
		if len(held) > 0 {
			step.Check.Risks = nil // They would count as down the nodes that are back by this step's turn.
		}
		steps, pending = append(steps, step), without(pending, ids...)
	}
	return steps, nil
}

func advanceRoll(img *metadata.Image, f Facts, order wire.RollOrder) (d rollDecision) {
	pending, held := pendingNodes(img, f), rollLeases(img)
	if len(pending) == 0 {
		return d
	}
	ids := held
	if len(held) == 0 {
		ids = nextStep(img, f, pending, order.ByRack)
	}
	check := checkStop(img, f, ids...)
	check.Risks = append(rollObstacles(img, f), check.Risks...)
	d.Reply.Steps = []wire.RollStep{{Nodes: convertIDs[int32](ids), Check: check}}
	if len(held) > 0 || len(check.Risks) > 0 {
		return d
	}
	for _, id := range ids {
		grant := newLease(img, f, id, order.Operator)
		grant.Lease.ForRoll = true
		d.Records = append(d.Records, grant)
	}
	return d
}

// releaseRoll keeps the roll only if there is something to resume.
func releaseRoll(img *metadata.Image, f Facts) []metadata.Record {
	roll := *img.Roll()
	if len(rollLeases(img)) == 0 && (len(roll.Done) == 0 || len(pendingNodes(img, f)) == 0) {
		return []metadata.Record{metadata.SetRoll{}}
	}
	roll.Runner = metadata.UUID{}
	return []metadata.Record{metadata.SetRoll{Roll: &roll}}
}

func abandonRoll(img *metadata.Image) (records []metadata.Record) {
	if img.Roll() == nil {
		return nil
	}
	for _, id := range rollLeases(img) {
		records = append(records, metadata.EndLease{Node: id})
	}
	return append(records, metadata.SetRoll{})
}
