package replica

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// TopicPartition names a partition as a request does: by Topic, or by TopicID if
// ByID is set.
type TopicPartition struct {
	Topic   string
	TopicID metadata.UUID
	ByID    bool
	Index   int32
}

// topicIn returns the topic in img, or nil.
func (tp TopicPartition) topicIn(img *metadata.Image) *metadata.Topic {
	if tp.ByID {
		return img.TopicByID(tp.TopicID)
	}
	return img.Topic(tp.Topic)
}

// find returns the local replica, or the refusal that Kafka gives without one.
func (m *Manager) find(tp TopicPartition) (*partition, error) {
	topic := tp.topicIn(m.image.Load())
	switch {
	case topic == nil && tp.ByID:
		return nil, kerr.UnknownTopicID
	case topic == nil || tp.Index < 0 || tp.Index >= topic.PartitionCount():
		return nil, kerr.UnknownTopicOrPartition
	}
	id := metadata.PartitionID{Topic: topic.ID, Index: tp.Index}
	if p := m.hostedAs(id); p != nil {
		return p, nil
	}
	if m.isOffline(id) {
		return nil, m.offlineError(topic.Name, tp.Index)
	}
	return nil, wire.Errorf(kerr.NotLeaderForPartition, "broker %d has no replica of %s-%d", m.self, topic.Name, tp.Index)
}

// Leader returns the partition's leader and epoch as far as this broker knows,
// for a refusal to point the client there (KIP-951).
func (m *Manager) Leader(tp TopicPartition) (metadata.BrokerID, metadata.LeaderEpoch) {
	if topic := tp.topicIn(m.image.Load()); topic != nil {
		if state := topic.Partition(tp.Index); state != nil {
			return state.Leader, state.LeaderEpoch
		}
	}
	return metadata.NoBroker, metadata.NoLeaderEpoch
}

// Hosts reports whether this broker has a replica of the partition.
func (m *Manager) Hosts(tp TopicPartition) bool {
	_, err := m.find(tp)
	return err == nil
}

func (m *Manager) hostedAs(id metadata.PartitionID) *partition {
	found, _ := m.partitions.Load(id)
	p, _ := found.(*partition)
	return p
}

// hosted iterates over the local replicas.
func (m *Manager) hosted(yield func(*partition) bool) {
	m.partitions.Range(func(_, p any) bool { return yield(p.(*partition)) })
}
