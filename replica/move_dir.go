package replica

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
)

// MoveToDir begins to move a replica to another of the broker's log directories (KIP-113).
// For a replica that is not here it answers REPLICA_NOT_AVAILABLE, and remembers
// the directory for when a reassignment brings it.
func (m *Manager) MoveToDir(tp TopicPartition, dir string) error {
	if err := m.store.CheckDir(dir); err != nil {
		return translate(err)
	}
	if _, err := m.find(tp); err != nil && !errors.Is(err, kerr.NotLeaderForPartition) {
		return err
	}
	topic := tp.topicIn(m.image.Load())
	if topic == nil {
		return kerr.UnknownTopicOrPartition
	}
	err := m.store.Move(metadata.PartitionID{Topic: topic.ID, Index: tp.Index}, dir)
	if errors.Is(err, logstore.ErrNoLog) {
		return kerr.ReplicaNotAvailable
	}
	return translate(err)
}
