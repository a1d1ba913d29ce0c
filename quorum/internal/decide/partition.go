package decide

import (
	"slices"

	"github.com/kontiki-log/kontiki/metadata"
)

// change is the next state of one partition, in the making. It replaces the
// state's lists and never writes into them, since they belong to the image.
type change struct {
	metadata.Partition
	img   *metadata.Image
	topic *metadata.Topic
	index int32
	old   *metadata.Partition
}

func changeOf(img *metadata.Image, t *metadata.Topic, index int32) *change {
	old := t.Partition(index)
	return &change{Partition: *old, img: img, topic: t, index: index, old: old}
}

func changeByID(img *metadata.Image, id metadata.PartitionID) *change {
	return changeOf(img, img.TopicByID(id.Topic), id.Index)
}

// setISR replaces the ISR. Below the minimum size the high watermark stands
// still, so those who leave then keep every committed record, and stay eligible
// to lead until it can move again (KIP-966).
func (c *change) setISR(isr []metadata.BrokerID) {
	if len(isr) >= c.img.MinISR(c.topic, c.old) {
		c.ELR, c.LastKnownELR = nil, nil
	} else {
		c.ELR = without(slices.Concat(c.ELR, c.ISR), isr...)
		c.LastKnownELR = without(c.LastKnownELR, isr...)
	}
	c.ISR = isr
	if !slices.Contains(isr, c.Leader) {
		c.Leader = metadata.NoBroker
	}
}

// distrust ends the eligibility of a replica that may have lost the end of its log.
// One that has lost all of it is not even worth waiting for.
func (c *change) distrust(id metadata.BrokerID, logs logCondition) {
	switch {
	case logs == logsGone:
		c.ELR, c.LastKnownELR = without(c.ELR, id), without(c.LastKnownELR, id)
	case logs == logsMayBeShort && slices.Contains(c.ELR, id):
		c.ELR, c.LastKnownELR = without(c.ELR, id), append(slices.Clip(c.LastKnownELR), id)
	}
}

// restartFrom makes one replica's log the truth. What the others hold may
// differ from it, so none of them stays eligible.
func (c *change) restartFrom(leader metadata.BrokerID) {
	c.Leader, c.ISR, c.ELR, c.LastKnownELR = leader, []metadata.BrokerID{leader}, nil, nil
	c.LeastStart = 0 // That log may end below it, and its next records must stay.
}

// serves reports whether a replica can lead or be in sync.
func (c *change) serves(id metadata.BrokerID) bool {
	return c.img.Broker(id).Active() && !c.IsOffline(id)
}

// firstActive returns the most preferred of some replicas that is active, or NoBroker.
// One in maintenance is the last resort.
func (c *change) firstActive(some []metadata.BrokerID) metadata.BrokerID {
	lastResort := metadata.NoBroker
	for _, id := range c.Replicas {
		switch {
		case !slices.Contains(some, id) || !c.serves(id):
		case !inMaintenance(c.img, id):
			return id
		default:
			lastResort = id
		}
	}
	return lastResort
}

// record gives the new state its epochs. Whatever change lets a move finish, finishes it.
func (c *change) record() metadata.SetPartition {
	c.finishMove()
	state := c.Partition
	if !state.Moving() {
		state.Throttle = 0
	}
	state.Epoch++
	state.Offline = without(state.Offline, without(state.Offline, state.Replicas...)...)
	if state.Leader != c.old.Leader || c.losesReplica() || c.changesMinISR() {
		state.LeaderEpoch++
	}
	if c.losesReplica() {
		state.RemovalEpoch = state.LeaderEpoch
	}
	return metadata.SetPartition{Topic: c.topic.ID, Index: c.index, State: state}
}
