package replica

import (
	"context"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/pause"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/replica/internal/isr"
)

const (
	// partitionsPerRequest keeps requests to the controller within its frame limit.
	partitionsPerRequest = 5000
	controllerTimeout    = 5 * time.Second
	proposalRetryPause   = 50 * time.Millisecond
)

// proposer queues the ISR changes of all partitions, so that they share requests.
type proposer struct {
	queued pause.Signal

	mu    sync.Mutex
	queue map[metadata.PartitionID]proposed // a replica's proposal displaces that of one it has replaced
}

func (q *proposer) enqueue(p *partition, proposal *isr.Proposal) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.queue == nil {
		q.queue = map[metadata.PartitionID]proposed{}
	}
	q.queue[p.log.ID().Partition] = proposed{p, proposal}
	q.queued.Raise()
}

type proposed struct {
	partition *partition
	proposal  *isr.Proposal
}

func (q *proposer) take() map[metadata.PartitionID]proposed {
	q.mu.Lock()
	defer q.mu.Unlock()
	taken := map[metadata.PartitionID]proposed{}
	for id, next := range q.queue {
		if len(taken) == partitionsPerRequest {
			q.queued.Raise()
			return taken
		}
		taken[id] = next
		delete(q.queue, id)
	}
	q.queue = nil
	return taken
}

func (m *Manager) proposeChanges() {
	for m.await(m.proposer.queued) {
		sent := m.proposer.take()
		if len(sent) == 0 {
			continue
		}
		resp, err := m.alterPartitions(sent)
		if err != nil {
			m.log.Debug("cannot change ISRs; will try again", "partitions", len(sent), "error", err)
			resp = kmsg.NewPtrAlterPartitionResponse()
		}
		answers := map[metadata.PartitionID]*kmsg.AlterPartitionResponseTopicPartition{}
		for _, topic := range resp.Topics {
			for i := range topic.Partitions {
				answers[metadata.PartitionID{Topic: topic.TopidID, Index: topic.Partitions[i].Partition}] = &topic.Partitions[i]
			}
		}
		allAccepted := true
		for id, s := range sent {
			answer := answers[id]
			allAccepted = allAccepted && answer != nil && answer.ErrorCode == 0
			s.partition.locked(func(w *wakeups) { s.partition.answered(w, s.proposal, answer) })
		}
		if !allAccepted {
			m.pause(proposalRetryPause, nil)
		}
	}
}

func (m *Manager) alterPartitions(sent map[metadata.PartitionID]proposed) (*kmsg.AlterPartitionResponse, error) {
	req := kmsg.NewPtrAlterPartitionRequest()
	req.BrokerID, req.BrokerEpoch = int32(m.self), int64(m.brokerEpoch())
	byTopic := map[metadata.UUID][]kmsg.AlterPartitionRequestTopicPartition{}
	for id, s := range sent {
		change := kmsg.NewAlterPartitionRequestTopicPartition()
		change.Partition = id.Index
		change.LeaderEpoch, change.PartitionEpoch = int32(s.proposal.LeaderEpoch), s.proposal.PartitionEpoch
		change.NewEpochISR = []kmsg.AlterPartitionRequestTopicPartitionNewEpochISR{{BrokerID: req.BrokerID, BrokerEpoch: req.BrokerEpoch}}
		for _, member := range s.proposal.Followers {
			change.NewEpochISR = append(change.NewEpochISR,
				kmsg.AlterPartitionRequestTopicPartitionNewEpochISR{BrokerID: int32(member.ID), BrokerEpoch: int64(member.Epoch)})
		}
		byTopic[id.Topic] = append(byTopic[id.Topic], change)
	}
	for id, changes := range byTopic {
		req.Topics = append(req.Topics, kmsg.AlterPartitionRequestTopic{TopicID: id, Partitions: changes})
	}

	ctx, cancel := context.WithTimeout(m.ctx, controllerTimeout)
	defer cancel()
	answer, err := m.controller.Do(ctx, req)
	if err != nil {
		return nil, err
	}
	resp := answer.(*kmsg.AlterPartitionResponse)
	return resp, wire.ErrorFor(resp.ErrorCode, nil)
}

// answered takes the controller's answer, or nil if there was none. Without a clear
// one the proposal may have been committed, so it stays in flight until a repeat is
// answered or the metadata shows a later partition epoch.
func (p *partition) answered(w *wakeups, proposal *isr.Proposal, answer *kmsg.AlterPartitionResponseTopicPartition) {
	if p.leader == nil || !p.leader.Awaits(proposal) {
		return
	}
	switch {
	case answer != nil && (answer.ErrorCode == kerr.NewLeaderElected.Code || answer.ErrorCode == 0 && answer.LeaderEpoch > int32(proposal.LeaderEpoch)):
		// It has finished a move, and this epoch with it. Until the image says what follows,
		// it stays in flight: the high watermark waits for its members, and nothing more is proposed.
	case answer != nil && answer.ErrorCode == 0:
		members := make([]metadata.BrokerID, len(answer.ISR))
		for i, id := range answer.ISR {
			members[i] = metadata.BrokerID(id)
		}
		if before, _ := p.leader.InSync(); len(members) < before {
			p.m.log.Warn("dropped a lagging follower from the ISR", "partition", p, "isr", members)
		}
		p.carryOut(w, p.leader.Accepted(time.Now(), proposal, members, answer.PartitionEpoch))
	case answer != nil && answer.ErrorCode == kerr.IneligibleReplica.Code:
		p.carryOut(w, p.leader.Ineligible(proposal))
	default:
		p.m.proposer.enqueue(p, proposal)
	}
}
