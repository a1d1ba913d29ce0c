package metadata

import (
	"iter"
	"slices"

	iradix "github.com/hashicorp/go-immutable-radix/v2"
)

// A mark is a condition for which the image can list partitions without visiting
// the rest. Chunks and topics count their marked partitions, so that marking a
// million of them at once takes no memory for each.
type mark int

const (
	leaderless mark = iota
	displaced       // Led by another replica, though the preferred one is in the ISR.
	moving
	markKinds
)

type markCounts [markKinds]int32

func (p *Partition) has(m mark) bool {
	switch m {
	case leaderless:
		return p.Leader == NoBroker
	case moving:
		return p.Moving()
	}
	return p.Leader != p.Replicas[0] && slices.Contains(p.ISR, p.Replicas[0])
}

// Leaderless yields the partitions that have no leader, without visiting the rest.
func (img *Image) Leaderless() iter.Seq[PartitionID] { return img.withMark(leaderless) }

// Displaced yields the partitions whose preferred replica is in the ISR but does
// not lead, without visiting the rest.
func (img *Image) Displaced() iter.Seq[PartitionID] { return img.withMark(displaced) }

// Reassigning yields the partitions that are being moved, without visiting the
// rest. Those of one topic are adjacent.
func (img *Image) Reassigning() iter.Seq[PartitionID] { return img.withMark(moving) }

func (img *Image) withMark(m mark) iter.Seq[PartitionID] {
	return func(yield func(PartitionID) bool) {
		it := img.marked[m].Root().Iterator()
		for {
			if id, _, ok := it.Next(); !ok || !img.TopicByID(UUID(id)).yieldMarked(m, yield) {
				return
			}
		}
	}
}

// yieldMarked reports false if yield asked to stop.
func (t *Topic) yieldMarked(m mark, yield func(PartitionID) bool) bool {
	for n, c := range t.chunks {
		if c.marked[m] == 0 {
			continue
		}
		for i, p := range c.partitions {
			if p.has(m) && !yield(PartitionID{t.ID, int32(n*chunkSize + i)}) {
				return false
			}
		}
	}
	return true
}

func (b *builder) markedTopics(m mark) *iradix.Tree[struct{}] {
	topics := b.marked[m].Txn()
	for _, d := range b.draftOrder {
		switch was, is := d.wasMarked[m] > 0, d.marked[m] > 0; {
		case is && !was:
			topics.Insert(slices.Clone(d.ID[:]), struct{}{})
		case was && !is:
			topics.Delete(d.ID[:])
		}
	}
	return topics.CommitOnly()
}
