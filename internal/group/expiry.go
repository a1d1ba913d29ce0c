package group

import (
	"slices"
	"time"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/internal/group/internal/classic"
	"github.com/kontiki-log/kontiki/metadata"
)

// planCleaning makes sure of a cleaning within the interval, if there is anything to clean.
func (m *machine) planCleaning(step *coordinator.Step) {
	next := step.Now.Add(config.OffsetsRetentionCheckInterval.Get(step.Config))
	if len(m.groups) > 0 && (m.cleanAt.IsZero() || next.Before(m.cleanAt)) {
		m.cleanAt = next
	}
}

// clean deletes the offsets that have expired or lost their topic, and the groups left with nothing.
func (m *machine) clean(room *budget) {
	step := room.step
	// Records that cannot commit would only keep their groups from being read.
	if step.Stalled == nil {
		for _, g := range m.inOrder(everyGroup) {
			if !m.expire(room, g) {
				return
			}
			if !g.hasOffsets() && g.members.IsEmpty() && g.members.Deadline().IsZero() {
				m.remove(step, g)
			}
		}
	}
	m.cleanAt = time.Time{}
	m.planCleaning(step)
}

// expire reports false if it ran out of room.
func (m *machine) expire(room *budget, g *group) bool {
	from, expires := time.Time{}, true
	if members, ok := g.members.(*classic.Group); ok {
		from, expires = members.Retention()
	}
	now, retention := room.step.Now.UnixMilli(), config.OffsetsRetention.Get(room.step.Config).Milliseconds()
	for _, name := range g.offsets.topics() {
		topic, idle := room.step.Image.Topic(name), expires && !g.members.Subscribes(name)
		done := m.expireOffsets(room, g, name, func(c committed) bool {
			if c.expires != noExpiry {
				return !c.isOf(topic) || idle && now >= c.expires
			}
			return !c.isOf(topic) || idle && now-max(c.at, from.UnixMilli()) >= retention
		})
		if !done {
			return false
		}
	}
	return !room.spent()
}

// expireOffsets deletes those of a topic that match, and reports false if it ran out of room.
// It spares a partition with an offset pending for the present topic, which a tombstone would take too.
func (m *machine) expireOffsets(room *budget, g *group, topic string, match func(committed) bool) bool {
	var doomed []topicPartition
	for partition, c := range g.offsets[topic] {
		if match(c) && !g.pending.has(room.step.Image.Topic(topic), partition) {
			doomed = append(doomed, topicPartition{topic, partition})
		}
	}
	return m.deleteOffsets(room, g, doomed)
}

// deleteOffsets reports false if it ran out of room.
func (m *machine) deleteOffsets(room *budget, g *group, doomed []topicPartition) (done bool) {
	slices.SortFunc(doomed, topicPartition.compare)
	m.changeOffsets(room.step, g, func() {
		for _, key := range slices.Compact(doomed) {
			if room.spent() {
				return
			}
			g.deleteOffset(room.step, key)
		}
		done = true
	})
	return done
}

// dropDeletedTopics may trust the image: whoever committed an offset saw its topic
// before this broker was made the leader.
func (m *machine) dropDeletedTopics(step *coordinator.Step, d metadata.Delta) {
	if !d.Reset && len(d.DeletedTopics) == 0 || step.Stalled != nil {
		return
	}
	deleted := map[string]bool{}
	for _, topic := range d.DeletedTopics {
		deleted[topic.Name] = true
	}
	room := budget{step: step}
	affected := func(g *group) bool {
		for name := range g.offsets {
			if d.Reset || deleted[name] {
				return true
			}
		}
		return false
	}
	for _, g := range m.inOrder(affected) {
		for _, name := range g.offsets.topics() {
			if !d.Reset && !deleted[name] {
				continue
			}
			topic := step.Image.Topic(name)
			if !m.expireOffsets(&room, g, name, func(c committed) bool { return !c.isOf(topic) }) {
				m.cleanAt = step.Now
				return
			}
		}
	}
}
