package assign

import (
	"cmp"
	"slices"

	"github.com/kontiki-log/kontiki/metadata"
)

const nobody = -1

// A board is an assignment being made. Partitions are numbered through all the topics.
// One is spare if it has no owner, or an owner over its quota. No partition ever
// becomes spare, which is why no search needs to look twice in the same place.
type board struct {
	Group
	owner, previous []int32 // by partition
	load, quota     []int   // by member; without quotas nobody is over
	topics          []topicState
	subscriptions   []subscriptionState
	kept            keptRule
}

type topicState struct {
	first, count int
	readers      []int // subscriptions
	// cursor passes over the partitions twice: for those without an owner, then for other spare ones.
	cursor int
	route
}

type subscriptionState struct {
	// open has its topics that may still have a spare partition, with those that fewest read last.
	open []int
	// The last tier of them have equally few readers, and are taken in turn.
	tier, turn int
	route
}

func newBoard(g Group) *board {
	b := &board{
		Group: g, kept: moveKept, load: make([]int, len(g.Members)),
		topics: make([]topicState, len(g.Topics)), subscriptions: make([]subscriptionState, len(g.Subscriptions)),
	}
	total := 0
	for t, topic := range g.Topics {
		b.topics[t] = topicState{first: total, count: int(topic.Partitions)}
		total += int(topic.Partitions)
	}
	for s, topics := range g.Subscriptions {
		for _, t := range topics {
			b.topics[t].readers = append(b.topics[t].readers, s)
		}
	}
	// Taking first what few others could saves most chains.
	byDemand := positions(len(g.Topics))
	slices.SortFunc(byDemand, func(x, y int) int {
		return cmp.Or(cmp.Compare(len(b.topics[y].readers), len(b.topics[x].readers)), cmp.Compare(x, y))
	})
	for _, t := range byDemand {
		for _, s := range b.topics[t].readers {
			b.subscriptions[s].open = append(b.subscriptions[s].open, t)
		}
	}
	b.owner = slices.Repeat([]int32{nobody}, total)
	return b
}

func (b *board) topicsOf(member int) []int { return b.Subscriptions[b.Members[member].Subscription] }

func (b *board) keepCurrent() {
	index := make(map[metadata.UUID]int, len(b.Topics))
	for t, topic := range b.Topics {
		index[topic.ID] = t
	}
	for m, member := range b.Members {
		for _, id := range member.Current {
			t, exists := index[id.Topic]
			if _, subscribed := slices.BinarySearch(b.topicsOf(m), t); !exists || !subscribed {
				continue
			}
			if p := b.topics[t].first + int(id.Index); id.Index >= 0 && id.Index < b.Topics[t].Partitions && b.owner[p] == nobody {
				b.give(p, m)
			}
		}
	}
	b.previous = slices.Clone(b.owner)
}

func (b *board) give(partition, member int) {
	if old := b.owner[partition]; old != nobody {
		b.load[old]--
	}
	b.owner[partition] = int32(member)
	b.load[member]++
}

// spareFor takes like topics in turn, so that a member gets a share of each.
func (b *board) spareFor(subscription int) (partition int, ok bool) {
	s := &b.subscriptions[subscription]
	for len(s.open) > 0 {
		last := len(s.open) - 1
		if s.tier == 0 {
			for fewest := len(b.topics[s.open[last]].readers); s.tier <= last && len(b.topics[s.open[last-s.tier]].readers) == fewest; {
				s.tier++
			}
		}
		s.turn %= s.tier
		i := len(s.open) - s.tier + s.turn
		if partition, ok = b.spareIn(&b.topics[s.open[i]]); ok {
			s.turn++
			return partition, true
		}
		s.open[i], s.open = s.open[last], s.open[:last]
		s.tier--
	}
	return 0, false
}

func (b *board) spareIn(t *topicState) (partition int, ok bool) {
	for ; t.cursor < t.count; t.cursor++ {
		if p := t.first + t.cursor; b.owner[p] == nobody {
			return p, true
		}
	}
	for ; b.quota != nil && t.cursor < 2*t.count; t.cursor++ {
		if p := t.first + t.cursor - t.count; b.load[b.owner[p]] > b.quota[b.owner[p]] {
			return p, true
		}
	}
	return 0, false
}

func (b *board) result() [][]metadata.PartitionID {
	result := make([][]metadata.PartitionID, len(b.Members))
	for m, load := range b.load {
		result[m] = slices.Grow(result[m], load)
	}
	for t, topic := range b.Topics {
		for index := range topic.Partitions {
			if m := b.owner[b.topics[t].first+int(index)]; m != nobody {
				result[m] = append(result[m], metadata.PartitionID{Topic: topic.ID, Index: index})
			}
		}
	}
	return result
}
