package decide

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/moveapi"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

const maxOperatorBytes = 1024

// LoadPlan queues one part of a plan, and starts the plan with its last. A fault in any
// part discards them all. A plan that is still loading gives way to the next: its sender may be gone.
func LoadPlan(img *metadata.Image, part moveapi.Part, now time.Time) (d Order) {
	plan := img.Plan()
	isNew := plan == nil || plan.ID != part.Plan.ID
	var queued []metadata.PlannedMove
	switch {
	case isNew && plan.IsRunning():
		d.Err = wire.Errorf(kerr.ReassignmentInProgress, "a plan by %s is running; see `kctl cluster plan describe`", plan.Operator)
		return d
	case isNew:
		given := part.Plan
		plan = &metadata.Plan{
			ID: given.ID, Drains: given.Drains, Operator: given.Operator, SinceMillis: now.UnixMilli(),
			Throttle: given.Throttle, Concurrency: given.Concurrency, Total: given.Total,
		}
		d.Records = append(d.Records, metadata.SetPlan{Plan: plan})
	case plan.Stage != metadata.PlanLoading:
		return d
	default:
		for _, m := range img.QueuedMoves() {
			queued = append(queued, m)
		}
	}
	if part.First < len(queued) {
		return d
	}
	if err := checkPart(img, plan, queued, part); err != nil {
		if d = refuse[struct{}](err); !isNew {
			d.Records = append(d.Records, metadata.SetPlan{})
		}
		return d
	}
	d.Records = append(d.Records, metadata.QueueMoves{Moves: part.Moves})
	if len(queued)+len(part.Moves) == plan.Total.Moves {
		started := *plan
		started.Stage = metadata.PlanRunning
		d.Records = append(d.Records, metadata.SetPlan{Plan: &started})
	}
	return d
}

func checkPart(img *metadata.Image, plan *metadata.Plan, queued []metadata.PlannedMove, part moveapi.Part) error {
	invalid := func(format string, args ...any) error { return wire.Errorf(kerr.InvalidRequest, format, args...) }
	end := part.First + len(part.Moves)
	switch {
	case part.First > len(queued):
		return invalid("another plan has taken this one's place; see `kctl cluster plan describe`")
	case plan.Total.Moves > moveapi.MaxPlanMoves:
		return invalid("the plan has %d moves, and the limit is %d", plan.Total.Moves, moveapi.MaxPlanMoves)
	case len(part.Moves) == 0 || len(part.Moves) > moveapi.MaxPartMoves || end > plan.Total.Moves:
		return invalid("a part needs 1 to %d of the plan's %d moves, and this has those from %d to %d", moveapi.MaxPartMoves, plan.Total.Moves, part.First, end)
	case plan.Concurrency < 1 || plan.Concurrency > moveapi.MaxConcurrency:
		return invalid("the plan asks for %d moves at a time: want 1 to %d", plan.Concurrency, moveapi.MaxConcurrency)
	case len(plan.Operator) > maxOperatorBytes:
		return invalid("the operator's name has %d bytes, and the limit is %d", len(plan.Operator), maxOperatorBytes)
	}
	err := checkThrottle(plan.Throttle)
	if len(plan.Drains) > 0 {
		err = cmp.Or(err, checkReplicas(img, plan.Drains))
	}
	for _, m := range part.Moves {
		if fault := checkPlanned(img, plan, m); fault != nil && err == nil {
			err = blame(partitionName(img, m.Partition()), fault)
		}
	}
	if err != nil || end < plan.Total.Moves {
		return err
	}
	seen := map[metadata.PartitionID]bool{}
	for _, m := range slices.Concat(queued, part.Moves) {
		if seen[m.Partition()] {
			return invalid("%s is in the plan twice", partitionName(img, m.Partition()))
		}
		seen[m.Partition()] = true
	}
	return nil
}

// checkPlanned lets a partition keep a replica on a cordoned broker, since a drain of another must.
func checkPlanned(img *metadata.Image, plan *metadata.Plan, m metadata.PlannedMove) error {
	if err := cmp.Or(checkReplicas(img, m.To), checkOpen(img, without(m.To, m.From...))); err != nil {
		return err
	}
	if len(m.To) != len(m.From) {
		return wire.Errorf(kerr.InvalidReplicationFactor, "The replication factor is changed from %d to %d", len(m.From), len(m.To))
	}
	if countAmong(m.To, plan.Drains) > 0 {
		return refuseAssignment("a broker that is being drained.")
	}
	return nil
}

func checkThrottle(bytesPerSecond int64) error {
	if bytesPerSecond < 0 {
		return wire.Errorf(kerr.InvalidRequest, "the throttle is %d: want bytes a second, or 0 for none", bytesPerSecond)
	}
	return nil
}

// blame names the partition for whose sake a whole request is refused.
func blame(partition string, fault error) error {
	return wire.Errorf(kerr.TypedErrorForCode(wire.Code(fault)), "%s: %s", partition, *wire.Message(fault))
}

func partitionName(img *metadata.Image, id metadata.PartitionID) string {
	name := id.Topic.String()
	if t := img.TopicByID(id.Topic); t != nil {
		name = t.Name
	}
	return fmt.Sprintf("%s-%d", name, id.Index)
}
