package group

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/internal/group/internal/classic"
	"github.com/kontiki-log/kontiki/internal/wire"
)

// Delete serves DeleteGroups, which must name no group twice.
func (s *Service) Delete(c Caller, req *kmsg.DeleteGroupsRequest) {
	resp := &kmsg.DeleteGroupsResponse{Groups: make([]kmsg.DeleteGroupsResponseGroup, len(req.Groups))}
	parts := gather(func() { c.Reply(resp) })
	for i, id := range req.Groups {
		parts.expect()
		s.deleteGroup(id, func(err error) {
			resp.Groups[i] = kmsg.DeleteGroupsResponseGroup{Group: id, ErrorCode: wire.Code(err), ErrorMessage: wire.Message(err)}
			parts.done()
		})
	}
	parts.done()
}

// deleteGroup takes several steps if the group has very many offsets.
func (s *Service) deleteGroup(id string, finish func(error)) {
	for more := true; more; {
		more = false
		err := s.do(id, func(m *machine, step *coordinator.Step, g *group) {
			if refusal := m.checkDelete(step, g); refusal != nil {
				step.ReplyAfter(g.membersEnd, func(lost error) { finish(cmp.Or(lost, refusal)) })
				return
			}
			if more = !m.deleteOffsets(&budget{step: step}, g, g.partitions()); more {
				return
			}
			m.remove(step, g)
			step.Reply(finish)
		})
		if err != nil {
			finish(err)
		}
	}
}

func (m *machine) checkDelete(step *coordinator.Step, g *group) error {
	switch {
	case !m.holds(g):
		return notFound(g.id)
	case !g.members.IsEmpty():
		return wire.Errorf(kerr.NonEmptyGroup, "The group is not empty: its state is %s. Stop its members first.", g.members.State())
	}
	return step.Stalled
}

// DeleteOffsets serves OffsetDelete.
func (s *Service) DeleteOffsets(c Caller, req *kmsg.OffsetDeleteRequest) {
	resp := &kmsg.OffsetDeleteResponse{}
	answer := func(err error) {
		if err != nil {
			resp = &kmsg.OffsetDeleteResponse{ErrorCode: wire.Code(err)}
		}
		c.Reply(resp)
	}
	var refusal error
	err := s.doNamed(req.Group, func(m *machine, step *coordinator.Step, g *group) {
		if refusal = m.checkDeleteOffsets(step, g, req); refusal == nil {
			m.changeOffsets(step, g, func() {
				for _, asked := range req.Topics {
					resp.Topics = append(resp.Topics, g.deleteAsked(step, asked))
				}
			})
		}
		step.ReplyAfter(max(g.membersEnd, g.offsetsEnd, g.pendingEnd), func(lost error) { answer(cmp.Or(lost, refusal)) })
	})
	if err != nil {
		answer(err)
	}
	s.explain(kmsg.OffsetDelete, req.Group, refusal)
}

func (m *machine) checkDeleteOffsets(step *coordinator.Step, g *group, req *kmsg.OffsetDeleteRequest) error {
	size := 0
	for _, asked := range req.Topics {
		size += min(len(asked.Partitions), len(g.offsets[asked.Topic])+len(g.pending)) * (offsetRecordBytes + len(g.id) + len(asked.Topic))
	}
	switch {
	case !m.holds(g):
		return kerr.GroupIDNotFound
	case !g.members.IsEmpty() && g.members.ProtocolType() != classic.ConsumerType:
		return kerr.NonEmptyGroup // There is no telling what its members read.
	}
	return cmp.Or(checkRecordBytes(step, size, kerr.MessageTooLarge), step.Stalled)
}

func (g *group) deleteAsked(step *coordinator.Step, asked kmsg.OffsetDeleteRequestTopic) kmsg.OffsetDeleteResponseTopic {
	topic := step.Image.Topic(asked.Topic)
	subscribed := topic != nil && g.members.Subscribes(asked.Topic)
	results := make([]kmsg.OffsetDeleteResponseTopicPartition, len(asked.Partitions))
	for i, partition := range asked.Partitions {
		results[i].Partition = partition.Partition
		key := topicPartition{asked.Topic, partition.Partition}
		switch _, exists := g.offsets[asked.Topic][partition.Partition]; {
		case topic == nil || topic.Partition(partition.Partition) == nil:
			results[i].ErrorCode = kerr.UnknownTopicOrPartition.Code
		case subscribed:
			results[i].ErrorCode = kerr.GroupSubscribedToTopic.Code
		case exists || g.pending[key] != nil:
			g.deleteOffset(step, key)
		}
	}
	return kmsg.OffsetDeleteResponseTopic{Topic: asked.Topic, Partitions: results}
}
