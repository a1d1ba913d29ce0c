package decide

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// AlterPartition changes ISRs as their leader proposes, at version 2 or 3.
//
// Epochs are checked before members, so that INELIGIBLE_REPLICA also tells the
// leader that no earlier try of the proposal has taken effect. An accepted
// proposal raises the partition epoch even if it changes nothing else, which
// lets a leader rule out any of its requests that are still under way.
func AlterPartition(img *metadata.Image, req *kmsg.AlterPartitionRequest) (d Decision[*kmsg.AlterPartitionResponse]) {
	d.Reply = req.ResponseKind().(*kmsg.AlterPartitionResponse)
	sender := metadata.BrokerID(req.BrokerID)
	if d.Reason = CheckBroker(img, sender, metadata.BrokerEpoch(req.BrokerEpoch)); d.Reason != nil {
		d.Reply.ErrorCode = wire.Code(d.Reason)
		return d
	}
	altered := map[metadata.PartitionID]bool{}
	for _, topic := range req.Topics {
		results := kmsg.AlterPartitionResponseTopic{TopidID: topic.TopicID}
		for _, proposal := range topic.Partitions {
			id := metadata.PartitionID{Topic: topic.TopicID, Index: proposal.Partition}
			record, err := alterISR(img, sender, id, &proposal)
			if altered[id] {
				err = kerr.InvalidUpdateVersion
			}
			result := kmsg.AlterPartitionResponseTopicPartition{Partition: id.Index, ErrorCode: wire.Code(err)}
			if err == nil {
				altered[id] = true
				d.Records = append(d.Records, record)
				if record.State.Leader != sender {
					// The proposal has finished a move that removes its sender.
					result.ErrorCode = kerr.NewLeaderElected.Code
				}
			}
			if result.ErrorCode == 0 {
				result.LeaderID, result.LeaderEpoch = int32(record.State.Leader), int32(record.State.LeaderEpoch)
				result.ISR, result.PartitionEpoch = convertIDs[int32](record.State.ISR), record.State.Epoch
			}
			results.Partitions = append(results.Partitions, result)
		}
		d.Reply.Topics = append(d.Reply.Topics, results)
	}
	return d
}

func alterISR(
	img *metadata.Image, sender metadata.BrokerID, id metadata.PartitionID, proposal *kmsg.AlterPartitionRequestTopicPartition,
) (none metadata.SetPartition, err error) {
	t := img.TopicByID(id.Topic)
	if t == nil {
		return none, kerr.UnknownTopicID
	}
	p := t.Partition(id.Index)
	if p == nil {
		return none, kerr.UnknownTopicOrPartition
	}
	if err := checkProposer(p, sender, proposal); err != nil {
		return none, err
	}
	isr := convertIDs[metadata.BrokerID](proposal.NewISR)
	for _, member := range proposal.NewEpochISR {
		isr = append(isr, metadata.BrokerID(member.BrokerID))
	}
	if err := checkMembers(img, p, isr, proposal); err != nil {
		return none, err
	}
	c := changeOf(img, t, id.Index)
	c.setISR(isr)
	return c.record(), nil
}

func checkProposer(p *metadata.Partition, sender metadata.BrokerID, proposal *kmsg.AlterPartitionRequestTopicPartition) error {
	switch epoch := metadata.LeaderEpoch(proposal.LeaderEpoch); {
	case epoch > p.LeaderEpoch || proposal.PartitionEpoch > p.Epoch:
		return kerr.NotController // The sender has heard from a newer controller.
	case epoch < p.LeaderEpoch:
		return kerr.FencedLeaderEpoch
	case sender != p.Leader:
		return kerr.InvalidRequest
	case proposal.PartitionEpoch < p.Epoch:
		return kerr.InvalidUpdateVersion
	}
	return nil
}

func checkMembers(img *metadata.Image, p *metadata.Partition, isr []metadata.BrokerID, proposal *kmsg.AlterPartitionRequestTopicPartition) error {
	// No leader is ever "recovering" (KIP-704): each serves its log as it is.
	if !slices.Contains(isr, p.Leader) || proposal.LeaderRecoveryState != 0 {
		return kerr.InvalidRequest
	}
	for i, id := range isr {
		if !slices.Contains(p.Replicas, id) || slices.Contains(isr[:i], id) {
			return kerr.InvalidRequest
		}
	}
	if slices.ContainsFunc(isr, func(id metadata.BrokerID) bool { return !img.Broker(id).Active() || p.IsOffline(id) }) {
		return kerr.IneligibleReplica
	}
	// What an earlier incarnation fetched may be gone (KIP-903). A new leader need not
	// know the epoch of one who is a member already: a restart would have removed it.
	for _, member := range proposal.NewEpochISR {
		id, epoch := metadata.BrokerID(member.BrokerID), metadata.BrokerEpoch(member.BrokerEpoch)
		if epoch != img.Broker(id).Epoch && (epoch != metadata.NoBrokerEpoch || !slices.Contains(p.ISR, id)) {
			return kerr.IneligibleReplica
		}
	}
	return nil
}
