package consumer

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/kontiki-log/kontiki/internal/coordinator"
)

// The types of record, as Kafka numbers them. docs/formats/consumer-groups.md has their layouts.
const (
	epochKey           int16 = 3
	oldTopicsKey       int16 = 4 // only Kafka before 4.1 wrote it
	profileKey         int16 = 5
	assignmentEpochKey int16 = 6
	targetKey          int16 = 7
	progressKey        int16 = 8
	patternKey         int16 = 16
)

const (
	valueVersion = 0
	noTags       = 0
)

func (g *Group) key(kind int16, name ...string) []byte {
	key := kbin.AppendString(kbin.AppendInt16(nil, kind), g.id)
	for _, text := range name {
		key = kbin.AppendString(key, text)
	}
	return key
}

func newValue() []byte { return kbin.AppendInt16(make([]byte, 0, 64), valueVersion) }

// appendTag ends a struct that has one tagged field, numbered 0, which is left out if it is nil.
func appendTag(dst, field []byte) []byte {
	if field == nil {
		return append(dst, noTags)
	}
	return append(kbin.AppendUvarint(append(dst, 1, 0), uint32(len(field))), field...)
}

func taggedInt64(n int64) []byte {
	if n == 0 {
		return nil
	}
	return kbin.AppendInt64(nil, n)
}

func appendList[T any](dst []byte, list []T, appendOne func([]byte, T) []byte) []byte {
	dst = kbin.AppendCompactArrayLen(dst, len(list))
	for _, one := range list {
		dst = appendOne(dst, one)
	}
	return dst
}

func appendStrings(dst []byte, list []string) []byte {
	return appendList(dst, list, kbin.AppendCompactString)
}

func appendTopic(dst []byte, t topicPartitions) []byte {
	return appendList(kbin.AppendUuid(dst, t.id), t.indexes, kbin.AppendInt32)
}

func appendHoldings(dst []byte, held holdings) []byte {
	return appendList(dst, byTopic(held.partitions()), func(dst []byte, t topicPartitions) []byte {
		epochs := appendList(nil, held[:len(t.indexes)], func(dst []byte, h holding) []byte { return kbin.AppendInt32(dst, h.since) })
		held = held[len(t.indexes):]
		return appendTag(appendTopic(dst, t), epochs)
	})
}

func (g *Group) writeEpoch(step *coordinator.Step) {
	step.Write(g.key(epochKey), appendTag(kbin.AppendInt32(newValue(), g.epoch), taggedInt64(g.epochHash)))
}

func (g *Group) writeAssignmentEpoch(step *coordinator.Step) {
	var at int64
	if !g.assignedAt.IsZero() {
		at = g.assignedAt.UnixMilli()
	}
	step.Write(g.key(assignmentEpochKey), appendTag(kbin.AppendInt32(newValue(), g.assignmentEpoch), taggedInt64(at)))
}

func (g *Group) writeProfile(step *coordinator.Step, m *participant) {
	v := kbin.AppendCompactNullableString(newValue(), m.instanceID())
	v = kbin.AppendCompactNullableString(v, nullIfEmpty(m.rack))
	v = kbin.AppendCompactString(v, m.client.ID)
	v = kbin.AppendCompactString(v, m.client.Host)
	v = appendStrings(v, m.subscription.names)
	v = kbin.AppendCompactString(v, m.subscription.regex)
	v = kbin.AppendInt32(v, m.rebalanceTimeoutMillis)
	v = kbin.AppendCompactNullableString(v, nullIfEmpty(m.assignor))
	step.Write(g.key(profileKey, m.id), appendTag(v, m.classic.encode()))
}

func (c *classicProfile) encode() []byte {
	if c == nil {
		return nil
	}
	const notNull = 1
	v := kbin.AppendCompactArrayLen(kbin.AppendInt32([]byte{notNull}, c.sessionTimeoutMillis), len(c.protocols))
	for _, p := range c.protocols {
		v = append(kbin.AppendCompactBytes(kbin.AppendCompactString(v, p.Name), p.Metadata), noTags)
	}
	return append(v, noTags)
}

func (g *Group) writeTarget(step *coordinator.Step, m *participant) {
	v := appendList(newValue(), byTopic(m.target), func(dst []byte, t topicPartitions) []byte { return append(appendTopic(dst, t), noTags) })
	step.Write(g.key(targetKey, m.id), append(v, noTags))
}

func (g *Group) writeProgress(step *coordinator.Step, m *participant) {
	v := kbin.AppendInt8(kbin.AppendInt32(kbin.AppendInt32(newValue(), m.epoch), m.previousEpoch), int8(m.state))
	step.Write(g.key(progressKey, m.id), append(appendHoldings(appendHoldings(v, m.assigned), m.revoking), noTags))
}

func (g *Group) writePattern(step *coordinator.Step, regex string) {
	p := g.patterns[regex]
	p.unwritten = false
	v := kbin.AppendInt64(appendStrings(newValue(), p.topics), step.Image.Offset())
	step.Write(g.key(patternKey, regex), append(kbin.AppendInt64(v, step.Now.UnixMilli()), noTags))
}

// Tombstones go in the order in which Kafka insists on reading them.
func (g *Group) deleteMemberRecords(step *coordinator.Step, m *participant) {
	for _, kind := range []int16{progressKey, targetKey, profileKey} {
		step.Write(g.key(kind, m.id), nil)
	}
}

// Store writes a group that has come from New or FromClassic.
func (g *Group) Store(step *coordinator.Step) {
	g.writeEpoch(step)
	for _, m := range g.sortedMembers() {
		g.writeProfile(step, m)
		g.writeTarget(step, m)
		g.writeProgress(step, m)
	}
	g.writeAssignmentEpoch(step)
}

// Delete writes a tombstone for each of the group's records. The group is of no further use.
func (g *Group) Delete(step *coordinator.Step) {
	for _, m := range g.sortedMembers() {
		g.deleteMemberRecords(step, m)
	}
	for _, regex := range slices.Sorted(maps.Keys(g.patterns)) {
		step.Write(g.key(patternKey, regex), nil)
	}
	if g.replayedKeys[oldTopicsKey] {
		step.Write(g.key(oldTopicsKey), nil)
	}
	step.Write(g.key(assignmentEpochKey), nil)
	step.Write(g.key(epochKey), nil)
}
