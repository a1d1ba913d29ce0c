package decide

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/moveapi"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// StartMoves is Reassign for all of its partitions or none, with a throttle that ends with each move.
func StartMoves(img *metadata.Image, cfg *config.Config, req moveapi.Moves, damages Damages) (d Order) {
	if d.Err = checkThrottle(req.Throttle); len(req.Targets) > moveapi.MaxMoves {
		d.Err = wire.Errorf(kerr.PolicyViolation, "The request names %d partitions, and the limit is %d.", len(req.Targets), moveapi.MaxMoves)
	}
	if d.Err != nil {
		return d
	}
	m := newMover(img, cfg, damages)
	m.throttle = req.Throttle
	for _, t := range req.Targets {
		// Nil replicas would cancel.
		asked := kmsg.AlterPartitionAssignmentsRequestTopicPartition{Partition: t.Index, Replicas: append([]int32{}, t.Replicas...)}
		if err := reassign(m, t.Topic, asked, true); err != nil {
			d.Err = blame(fmt.Sprintf("%.300s-%d", t.Topic, t.Index), err)
			return d
		}
	}
	if !req.ValidateOnly {
		d.Records = m.records()
	}
	return d
}

// ThrottleMoves gives the plan and the moves under way a throttle, or none for 0.
// It changes a bounded number, so the caller repeats it until it has no records.
func ThrottleMoves(img *metadata.Image, bytesPerSecond int64) (d Order) {
	if d.Err = checkThrottle(bytesPerSecond); d.Err != nil {
		return d
	}
	if plan := img.Plan(); plan.IsRunning() && plan.Throttle != bytesPerSecond {
		next := *plan
		next.Throttle = bytesPerSecond
		d.Records = append(d.Records, metadata.SetPlan{Plan: &next})
	}
	for id := range img.Reassigning() {
		if c := changeByID(img, id); c.Throttle != bytesPerSecond {
			c.Throttle = bytesPerSecond
			if d.Records = append(d.Records, c.record()); len(d.Records) >= maxMovesPerStep {
				break
			}
		}
	}
	return d
}
