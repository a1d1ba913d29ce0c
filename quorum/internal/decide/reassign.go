package decide

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// maxMovesPerRequest is Kafka's limit on the records of one request.
const maxMovesPerRequest = 10_000

// Reassign starts, redirects and cancels moves (KIP-455). Each partition is accepted or refused alone.
func Reassign(
	img *metadata.Image, cfg *config.Config, req *kmsg.AlterPartitionAssignmentsRequest, damages Damages,
) (d Decision[*kmsg.AlterPartitionAssignmentsResponse]) {
	d.Reply = req.ResponseKind().(*kmsg.AlterPartitionAssignmentsResponse)
	d.Reply.AllowReplicationFactorChange = req.Version == 0 || req.AllowReplicationFactorChange
	total := 0
	for _, topic := range req.Topics {
		total += len(topic.Partitions)
	}
	if total > maxMovesPerRequest {
		err := wire.Errorf(kerr.PolicyViolation, "The request names %d partitions, and the limit is %d.", total, maxMovesPerRequest)
		d.Reply.ErrorCode, d.Reply.ErrorMessage = wire.Code(err), wire.Message(err)
		return d
	}
	m := newMover(img, cfg, damages)
	for _, topic := range req.Topics {
		results := kmsg.AlterPartitionAssignmentsResponseTopic{Topic: topic.Topic}
		for _, asked := range topic.Partitions {
			err := reassign(m, topic.Topic, asked, d.Reply.AllowReplicationFactorChange)
			results.Partitions = append(results.Partitions, kmsg.AlterPartitionAssignmentsResponseTopicPartition{
				Partition: asked.Partition, ErrorCode: wire.Code(err), ErrorMessage: wire.Message(err),
			})
		}
		d.Reply.Topics = append(d.Reply.Topics, results)
	}
	d.Records = m.records()
	return d
}

func reassign(m *mover, topic string, asked kmsg.AlterPartitionAssignmentsRequestTopicPartition, mayChangeFactor bool) error {
	t := m.img.Topic(topic)
	if t == nil {
		return wire.Errorf(kerr.UnknownTopicOrPartition, "Unable to find a topic named %.300s.", topic)
	}
	id, p := metadata.PartitionID{Topic: t.ID, Index: asked.Partition}, t.Partition(asked.Partition)
	if p == nil {
		return wire.Errorf(kerr.UnknownTopicOrPartition, "Unable to find partition %s:%d.", topic, asked.Partition)
	}
	if asked.Replicas == nil {
		return m.cancel(id)
	}
	target := convertIDs[metadata.BrokerID](asked.Replicas)
	if err := cmp.Or(checkReplicas(m.img, target), checkOpen(m.img, target)); err != nil {
		return err
	}
	if factor := len(p.Replicas) - len(p.Removing); !mayChangeFactor && len(target) != factor {
		return wire.Errorf(kerr.InvalidReplicationFactor, "The replication factor is changed from %d to %d", factor, len(target))
	}
	return m.start(id, target)
}

// ListReassignments lists the moves under way, of the partitions that req names or else of all.
func ListReassignments(img *metadata.Image, req *kmsg.ListPartitionReassignmentsRequest) (d Decision[*kmsg.ListPartitionReassignmentsResponse]) {
	d.Reply = req.ResponseKind().(*kmsg.ListPartitionReassignmentsResponse)
	listed := map[metadata.PartitionID]bool{}
	list := func(t *metadata.Topic, index int32) {
		id, p := metadata.PartitionID{Topic: t.ID, Index: index}, t.Partition(index)
		if p == nil || !p.Moving() || listed[id] {
			return
		}
		listed[id] = true
		if n := len(d.Reply.Topics); n == 0 || d.Reply.Topics[n-1].Topic != t.Name {
			d.Reply.Topics = append(d.Reply.Topics, kmsg.ListPartitionReassignmentsResponseTopic{Topic: t.Name})
		}
		last := &d.Reply.Topics[len(d.Reply.Topics)-1]
		last.Partitions = append(last.Partitions, kmsg.ListPartitionReassignmentsResponseTopicPartition{
			Partition: index, Replicas: convertIDs[int32](p.Replicas),
			AddingReplicas: convertIDs[int32](p.Adding), RemovingReplicas: convertIDs[int32](p.Removing),
		})
	}
	if req.Topics == nil {
		for id := range img.Reassigning() {
			list(img.TopicByID(id.Topic), id.Index)
		}
	}
	for _, asked := range req.Topics {
		if t := img.Topic(asked.Topic); t != nil {
			for _, index := range asked.Partitions {
				list(t, index)
			}
		}
	}
	return d
}
