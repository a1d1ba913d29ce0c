package group

import (
	"slices"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/metadata"
)

// pending is a group's offsets in open transactions. A partition has at most one for
// each producer, in the order of their records, and its list is never empty.
type pending map[topicPartition][]pendingOffset

type pendingOffset struct {
	committed
	producerID int64
	// superseded says that a later record has taken effect, so this one never will.
	superseded bool
}

// A pendingPlace is where a transaction has written. The offset may have been deleted since.
type pendingPlace struct {
	group *group
	key   topicPartition
}

func supersede(earlier []pendingOffset) {
	for i := range earlier {
		earlier[i].superseded = true
	}
}

// has reports whether an offset is pending for this very topic, which may be nil.
func (p pending) has(topic *metadata.Topic, partition int32) bool {
	return topic != nil && slices.ContainsFunc(p[topicPartition{topic.Name, partition}], func(o pendingOffset) bool { return o.isOf(topic) })
}

// take removes a producer's offset, and returns it with those that were written before it.
func (p pending) take(producerID int64, key topicPartition) (taken pendingOffset, earlier []pendingOffset, found bool) {
	list := p[key]
	i := slices.IndexFunc(list, func(o pendingOffset) bool { return o.producerID == producerID })
	if i < 0 {
		return taken, nil, false
	}
	taken = list[i]
	if p[key] = slices.Delete(list, i, i+1); len(list) == 1 {
		delete(p, key)
	}
	return taken, list[:i], true
}

func (m *machine) putPending(producerID int64, g *group, key topicPartition, c committed) {
	if _, _, again := g.pending.take(producerID, key); !again {
		m.transactions[producerID] = append(m.transactions[producerID], pendingPlace{g, key})
	}
	if g.pending == nil {
		g.pending = pending{}
	}
	g.pending[key] = append(g.pending[key], pendingOffset{committed: c, producerID: producerID})
}

// endTransaction applies a marker, and calls changed after each offset that it settles.
func (m *machine) endTransaction(marker batch.Marker, changed func(*group)) {
	for _, place := range m.transactions[marker.ProducerID] {
		g := place.group
		offset, earlier, found := g.pending.take(marker.ProducerID, place.key)
		if !found {
			continue
		}
		if marker.Commit && !offset.superseded {
			g.offsets.put(place.key.topic, place.key.partition, offset.committed)
			supersede(earlier)
		}
		changed(g)
	}
	delete(m.transactions, marker.ProducerID)
}
