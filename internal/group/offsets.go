package group

import (
	"cmp"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/metadata"
)

const (
	legacyOffsetKeyType = 0
	offsetKeyType       = 1
	offsetValueVersion  = 4
	// Only this version of the value has room for a client's own time of expiry.
	expiringValueVersion = 1

	noOffset = -1
	noExpiry = -1
)

// offsets is a group's commits, by topic name and partition.
type offsets map[string]map[int32]committed

type topicPartition struct {
	topic     string
	partition int32
}

func (a topicPartition) compare(b topicPartition) int {
	return cmp.Or(cmp.Compare(a.topic, b.topic), cmp.Compare(a.partition, b.partition))
}

type committed struct {
	offset      int64
	leaderEpoch int32
	metadata    string
	topicID     metadata.UUID
	// In Unix milliseconds.
	at, expires int64
}

// isOf reports whether the offset was committed for this very topic, which may be nil.
func (c *committed) isOf(topic *metadata.Topic) bool { return topic != nil && c.topicID == topic.ID }

func (o *offsets) put(topic string, partition int32, c committed) {
	partitions := (*o)[topic]
	if partitions == nil {
		if *o == nil {
			*o = offsets{}
		}
		partitions = map[int32]committed{}
		(*o)[topic] = partitions
	}
	partitions[partition] = c
}

func (o offsets) forget(topic string, partition int32) {
	if delete(o[topic], partition); len(o[topic]) == 0 {
		delete(o, topic)
	}
}

// adoptTopicIDs takes offsets whose records have no topic ID to be of the present topic of that name.
func (o offsets) adoptTopicIDs(img *metadata.Image) {
	for name, partitions := range o {
		topic := img.Topic(name)
		for index, c := range partitions {
			if topic != nil && c.topicID == (metadata.UUID{}) {
				c.topicID = topic.ID
				partitions[index] = c
			}
		}
	}
}

func (o offsets) topics() []string { return slices.Sorted(maps.Keys(o)) }

func (g *group) hasOffsets() bool { return len(g.offsets) > 0 || len(g.pending) > 0 }

// partitions lists those with a committed offset and those with a pending one, in no order.
func (g *group) partitions() []topicPartition {
	keys := slices.Collect(maps.Keys(g.pending))
	for topic, partitions := range g.offsets {
		for partition := range partitions {
			keys = append(keys, topicPartition{topic, partition})
		}
	}
	return keys
}

// putOffset applies a plain commit, which is later than all that are pending.
func (g *group) putOffset(key topicPartition, c committed) {
	g.offsets.put(key.topic, key.partition, c)
	supersede(g.pending[key])
}

// forgetOffset applies a tombstone. It takes the pending offsets too, as compaction will.
func (g *group) forgetOffset(key topicPartition) {
	g.offsets.forget(key.topic, key.partition)
	delete(g.pending, key)
}

func (g *group) deleteOffset(step *coordinator.Step, key topicPartition) {
	g.forgetOffset(key)
	step.Write(appendOffsetKey(nil, g.id, key.topic, key.partition), nil)
}

func appendOffsetKey(dst []byte, group, topic string, partition int32) []byte {
	key := kmsg.OffsetCommitKey{Version: offsetKeyType, Group: group, Topic: topic, Partition: partition}
	return key.AppendTo(dst)
}

func (c *committed) appendValue(dst []byte) []byte {
	value := kmsg.OffsetCommitValue{
		Version: offsetValueVersion, Offset: c.offset, LeaderEpoch: c.leaderEpoch, Metadata: c.metadata,
		CommitTimestamp: c.at, ExpireTimestamp: c.expires, TopicID: c.topicID,
	}
	if c.expires != noExpiry {
		value.Version = expiringValueVersion
	}
	return value.AppendTo(dst)
}

func committedFrom(value *kmsg.OffsetCommitValue) committed {
	c := committed{
		offset: value.Offset, leaderEpoch: value.LeaderEpoch, metadata: value.Metadata,
		topicID: value.TopicID, at: value.CommitTimestamp, expires: noExpiry,
	}
	if value.Version < 3 {
		c.leaderEpoch = int32(metadata.NoLeaderEpoch)
	}
	if value.Version == expiringValueVersion {
		c.expires = value.ExpireTimestamp
	}
	return c
}
