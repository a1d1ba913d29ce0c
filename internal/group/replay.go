package group

import (
	"encoding/binary"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/internal/group/internal/classic"
	"github.com/kontiki-log/kontiki/internal/group/internal/consumer"
)

// newestValueVersion is the last that Kafka has defined for offsets and classic groups alike.
const newestValueVersion = 4

// Replay skips records of types that it does not know, which a later release may have written.
func (m *machine) Replay(record coordinator.Record) error {
	if len(record.Key) < 2 {
		return fmt.Errorf("a key of %d bytes is too short to name its type", len(record.Key))
	}
	switch binary.BigEndian.Uint16(record.Key) {
	case legacyOffsetKeyType, offsetKeyType:
		return m.replayOffset(record)
	case classic.KeyType:
		return m.replayClassic(record)
	}
	if id, ok := consumer.GroupOf(record.Key); ok {
		return m.replayConsumer(id, record)
	}
	return nil
}

func (m *machine) replayOffset(record coordinator.Record) error {
	var key kmsg.OffsetCommitKey
	var value kmsg.OffsetCommitValue
	if err := decode(record, &key, &value); err != nil {
		return fmt.Errorf("an offset's record: %w", err)
	}
	g := m.open(key.Group)
	if record.Value == nil {
		g.forgetOffset(topicPartition{key.Topic, key.Partition})
	} else {
		g.putOffset(topicPartition{key.Topic, key.Partition}, committedFrom(&value))
	}
	m.replayed(g)
	return nil
}

// ReplayPending skips all but offsets, as this release writes nothing else in a transaction.
func (m *machine) ReplayPending(producerID int64, record coordinator.Record) error {
	if len(record.Key) < 2 || binary.BigEndian.Uint16(record.Key) > offsetKeyType || record.Value == nil {
		return nil
	}
	var key kmsg.OffsetCommitKey
	var value kmsg.OffsetCommitValue
	if err := decode(record, &key, &value); err != nil {
		return fmt.Errorf("a transaction's offset record: %w", err)
	}
	g := m.open(key.Group)
	m.putPending(producerID, g, topicPartition{key.Topic, key.Partition}, committedFrom(&value))
	m.replayed(g)
	return nil
}

func (m *machine) ReplayMarker(marker batch.Marker) { m.endTransaction(marker, m.replayed) }

func (m *machine) replayClassic(record coordinator.Record) error {
	var key kmsg.GroupMetadataKey
	var value kmsg.GroupMetadataValue
	if err := decode(record, &key, &value); err != nil {
		return fmt.Errorf("a classic group's record: %w", err)
	}
	g := m.open(key.Group)
	if record.Value != nil {
		g.members = classic.Restore(g.id, &value)
	} else if _, ok := g.members.(*classic.Group); ok {
		g.members = classic.New(g.id)
	}
	m.replayed(g)
	return nil
}

// replayConsumer relies on a group's records of one protocol being deleted before it has any of the other.
func (m *machine) replayConsumer(id string, record coordinator.Record) error {
	g := m.open(id)
	members, ok := g.members.(*consumer.Group)
	if !ok {
		if record.Value == nil {
			return nil
		}
		members = consumer.New(id)
	}
	if err := members.Replay(record.Key, record.Value); err != nil {
		return err
	}
	if g.members = members; !members.IsStored() {
		g.members = classic.New(id)
	}
	m.replayed(g)
	return nil
}

// replayed holds g for as long as any record of it is live.
func (m *machine) replayed(g *group) {
	if members, ok := g.members.(*classic.Group); ok && !members.IsStored() && !g.hasOffsets() {
		delete(m.groups, g.id)
	} else {
		m.groups[g.id] = g
	}
}

func decode(record coordinator.Record, key, value interface{ ReadFrom([]byte) error }) error {
	if err := key.ReadFrom(record.Key); err != nil || record.Value == nil {
		return err
	}
	if len(record.Value) >= 2 {
		if version := binary.BigEndian.Uint16(record.Value); version > newestValueVersion {
			return fmt.Errorf("its value has version %d, and this release reads up to %d", version, newestValueVersion)
		}
	}
	return value.ReadFrom(record.Value)
}
