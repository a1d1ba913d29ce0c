package assign

import (
	"math"
	"slices"

	"github.com/kontiki-log/kontiki/metadata"
)

const (
	nobody = -1
	// deadEnd is the mark of a topic or subscription from which no spare partition can be reached.
	deadEnd = math.MaxInt
)

// keptRule says whether a member may be made to swap a partition that it had before.
type keptRule bool

const (
	leaveKept keptRule = false
	moveKept  keptRule = true
)

// A board is an assignment being made. Partitions are numbered through all the topics.
// One is spare if it has no owner, or an owner over its quota. No partition ever
// becomes spare, which is why no search needs to look twice in the same place.
type board struct {
	Group
	owner, previous []int32 // by partition
	load, quota     []int   // by member; without quotas nobody is over
	topics          []topicState
	subscriptions   []subscriptionState
	search          int // counts searches, to mark what each has seen
	queue           []int
}

type topicState struct {
	first, count int
	// cursor passes over the partitions twice: for those without an owner, then for other spare ones.
	cursor int
	seen   int
	resume int // the partition at which a search last succeeded
}

type subscriptionState struct {
	open   []int // its topics that may still have a spare partition
	turn   int
	seen   int
	resume int // the topic at which a search last succeeded
	link   link
}

// A link is a step of a chain: member hands a partition to the member of the link before.
type link struct{ member, partition, before int }

func newBoard(g Group) *board {
	b := &board{
		Group: g, load: make([]int, len(g.Members)),
		topics: make([]topicState, len(g.Topics)), subscriptions: make([]subscriptionState, len(g.Subscriptions)),
	}
	total := 0
	for t, topic := range g.Topics {
		b.topics[t] = topicState{first: total, count: int(topic.Partitions)}
		total += int(topic.Partitions)
	}
	for s, topics := range g.Subscriptions {
		b.subscriptions[s].open = slices.Clone(topics)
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

// spareFor takes a subscription's topics in turn, so that a member gets a share of each.
func (b *board) spareFor(subscription int) (partition int, ok bool) {
	s := &b.subscriptions[subscription]
	for len(s.open) > 0 {
		s.turn %= len(s.open)
		if partition, ok = b.spareIn(&b.topics[s.open[s.turn]]); ok {
			s.turn++
			return partition, true
		}
		last := len(s.open) - 1
		s.open[s.turn], s.open = s.open[last], s.open[:last]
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

// gain gets a member one more partition: a spare one, or else one from a member that can
// make up for it, by the shortest such chain. It reports false if there is none.
func (b *board) gain(member int, kept keptRule) bool {
	start := b.Members[member].Subscription
	if b.subscriptions[start].seen == deadEnd {
		return false
	}
	b.search++
	b.queue = b.queue[:0]
	if b.reach(start, link{member: member, before: nobody}) {
		return true
	}
	for i := 0; i < len(b.queue); i++ {
		from := b.queue[i]
		s, topics := &b.subscriptions[from], b.Subscriptions[from]
		for range topics {
			if b.reachOwners(&b.topics[topics[s.resume]], from, kept) {
				return true
			}
			s.resume = (s.resume + 1) % len(topics)
		}
	}
	for _, s := range b.queue {
		b.subscriptions[s].seen = deadEnd
		for _, t := range b.Subscriptions[s] {
			b.topics[t].seen = deadEnd
		}
	}
	return false
}

// reachOwners extends the search to the owners of a topic that has nothing spare.
func (b *board) reachOwners(t *topicState, from int, kept keptRule) (done bool) {
	if t.seen >= b.search {
		return false
	}
	t.seen = b.search
	for range t.count {
		p := t.first + t.resume
		if t.resume++; t.resume == t.count {
			t.resume = 0
		}
		owner := b.owner[p]
		s := b.Members[owner].Subscription
		if b.subscriptions[s].seen >= b.search || kept == leaveKept && b.previous[p] == owner {
			continue
		}
		if b.reach(s, link{member: int(owner), partition: p, before: from}) {
			return true
		}
	}
	return false
}

// reach carries out the chain that ends with l if its member can take a spare
// partition. Otherwise the search will go on from that member's topics.
func (b *board) reach(subscription int, l link) (done bool) {
	spare, ok := b.spareFor(subscription)
	if !ok {
		b.subscriptions[subscription].seen, b.subscriptions[subscription].link = b.search, l
		b.queue = append(b.queue, subscription)
		return false
	}
	b.give(spare, l.member)
	for l.before != nobody {
		handed := l.partition
		l = b.subscriptions[l.before].link
		b.give(handed, l.member)
	}
	return true
}

func (b *board) forgetDeadEnds() {
	for t := range b.topics {
		b.topics[t].seen = 0
	}
	for s := range b.subscriptions {
		b.subscriptions[s].seen = 0
	}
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
