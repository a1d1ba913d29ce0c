package decide

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// A mover starts and cancels the moves of one decision. Each call is judged on the
// image, so the last that succeeds for a partition is the one that counts.
type mover struct {
	img     *metadata.Image
	cfg     *config.Config
	changes map[metadata.PartitionID]*change
	order   []metadata.PartitionID
	damages Damages
	// throttle goes to each move that starts. At 0, one that is redirected keeps its own.
	throttle int64
}

func newMover(img *metadata.Image, cfg *config.Config, damages Damages) *mover {
	return &mover{img: img, cfg: inForce(img, cfg), changes: map[metadata.PartitionID]*change{}, damages: damages}
}

// start moves a partition to target, in place of any move that is under way.
func (m *mover) start(id metadata.PartitionID, target []metadata.BrokerID) error {
	if err := checkReplicas(m.img, target); err != nil {
		return err
	}
	c := changeByID(m.img, id)
	c.aimAt(target)
	if len(c.Adding) == 0 && len(c.Removing) > 0 {
		if err := m.damages.checkRemoval(m.img, id, target); err != nil {
			return err
		}
	}
	c.Throttle = cmp.Or(m.throttle, c.Throttle)
	m.keep(id, c)
	return nil
}

// cancel returns a partition to the replicas that it had before its move.
func (m *mover) cancel(id metadata.PartitionID) error {
	c := changeByID(m.img, id)
	if !c.Moving() {
		return kerr.NoReassignmentInProgress
	}
	if err := c.checkCancel(); err != nil && !m.cfg.Topic(c.topic.Config).UncleanLeaderElection {
		return err
	}
	if len(without(c.ISR, c.Adding...)) < len(c.ISR) {
		if err := m.damages.checkRemoval(m.img, id, without(c.Replicas, c.Adding...)); err != nil {
			return err
		}
	}
	c.endMove(c.Adding)
	c.elect(m.cfg)
	m.keep(id, c)
	return nil
}

func (m *mover) keep(id metadata.PartitionID, c *change) {
	if m.changes[id] == nil {
		m.order = append(m.order, id)
	}
	m.changes[id] = c
}

func (m *mover) records() (records []metadata.Record) {
	for _, id := range m.order {
		c := m.changes[id]
		if !slices.Equal(c.Replicas, c.old.Replicas) || !slices.Equal(c.Adding, c.old.Adding) || !slices.Equal(c.Removing, c.old.Removing) ||
			c.Moving() && c.Throttle != c.old.Throttle {
			records = append(records, c.record())
		}
	}
	return records
}

// aimAt measures target against the replicas from before any move, so that a
// cancellation returns to those however often the target has changed.
func (c *change) aimAt(target []metadata.BrokerID) {
	original, abandoned := without(c.Replicas, c.Adding...), without(c.Adding, target...)
	if len(c.ISR) >= c.img.MinISR(c.topic, c.old) {
		// Those still catching up hold nothing that is needed. The others stay to the end.
		abandoned = slices.DeleteFunc(abandoned, func(id metadata.BrokerID) bool { return !slices.Contains(c.ISR, id) })
	}
	c.Adding = slices.Concat(without(target, original...), abandoned)
	c.Removing = slices.Concat(without(original, target...), abandoned)
	slices.Sort(c.Adding)
	slices.Sort(c.Removing)
	c.Replicas = slices.Concat(target, c.Removing)
}

// moveIsDone reports whether the target can do without the replicas that leave.
// Kafka asks only for one in-sync replica. Asking for the minimum ISR means that the
// end of a move neither stops writes nor leaves a record with too few copies. A broker
// with a stop lease does not count: it was let go on the strength of the replicas that leave.
func (c *change) moveIsDone() bool {
	if !c.Moving() {
		return false
	}
	target := metadata.Partition{Replicas: without(c.Replicas, c.Removing...)}
	needed := without(c.Adding, c.Removing...)
	if len(target.Replicas) < c.ReplicationFactor() {
		needed = target.Replicas
	}
	return len(without(needed, c.ISR...)) == 0 && c.unleased(without(c.ISR, c.Removing...)) >= c.img.MinISR(c.topic, &target)
}

func (c *change) unleased(ids []metadata.BrokerID) (n int) {
	for _, id := range ids {
		if c.img.Lease(id) == nil {
			n++
		}
	}
	return n
}

// finishMove completes a move that is done.
func (c *change) finishMove() {
	if !c.moveIsDone() {
		return
	}
	c.endMove(c.Removing)
	c.ELR, c.LastKnownELR = nil, nil
	c.elect(nil) // With an ISR, no setting plays a part.
}

// checkCancel refuses to delete copies that committed records depend on.
func (c *change) checkCancel() error {
	left, least := len(without(slices.Concat(c.ISR, c.ELR), c.Adding...)), c.img.MinISR(c.topic, c.old)
	switch {
	case len(without(c.ISR, c.Adding...)) == 0:
		return wire.Errorf(kerr.InvalidReplicaAssignment,
			"Unable to cancel the move of %s-%d: none of its earlier replicas is in sync, so it would require an unclean leader election.",
			c.topic.Name, c.index)
	case len(c.Adding) > 0 && left < least:
		return wire.Errorf(kerr.InvalidReplicaAssignment,
			"Unable to cancel the move of %s-%d: only %d of its earlier replicas are sure to hold every record, and min.insync.replicas is %d.",
			c.topic.Name, c.index, left, least)
	case c.unleased(c.ISR) >= least && c.unleased(without(c.ISR, c.Adding...)) < least:
		return wire.Errorf(kerr.InvalidReplicaAssignment,
			"Unable to cancel the move of %s-%d: its new replicas make up min.insync.replicas while a broker has a stop lease.", c.topic.Name, c.index)
	}
	return nil
}

func (c *change) endMove(gone []metadata.BrokerID) {
	c.Replicas, c.ISR = without(c.Replicas, gone...), without(c.ISR, gone...)
	c.ELR, c.LastKnownELR = without(c.ELR, gone...), without(c.LastKnownELR, gone...)
	c.Adding, c.Removing = nil, nil
	if slices.Contains(gone, c.Leader) {
		c.Leader = metadata.NoBroker
	}
}

// losesReplica holds if a broker is to delete its log. It may be added again with
// nothing, so the leader must forget how far it had got, as a new epoch makes it.
func (c *change) losesReplica() bool {
	return slices.ContainsFunc(c.old.Replicas, func(id metadata.BrokerID) bool { return !slices.Contains(c.Replicas, id) })
}

// changesMinISR holds if a new replication factor moves the cap on the minimum ISR.
// The reply to AlterPartition cannot say so; a new epoch makes the leader wait for the image.
func (c *change) changesMinISR() bool {
	return c.ReplicationFactor() != c.old.ReplicationFactor() && c.img.MinISR(c.topic, &c.Partition) != c.img.MinISR(c.topic, c.old)
}
