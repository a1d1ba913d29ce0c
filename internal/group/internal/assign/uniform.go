package assign

import (
	"cmp"
	"slices"

	"github.com/kontiki-log/kontiki/metadata"
)

// Uniform makes the members' numbers of partitions as even as their subscriptions
// allow, and moves few. If all subscribe alike it moves the fewest possible, and an
// assignment that is already even is never changed.
func Uniform(g Group) [][]metadata.PartitionID {
	b := newBoard(g)
	b.keepCurrent()
	b.quota = evenQuotas(g, b.load)

	// Those with the least choice go first, so that others need not make way for them.
	order := positions(len(g.Members))
	slices.SortStableFunc(order, func(x, y int) int { return cmp.Compare(len(b.topicsOf(x)), len(b.topicsOf(y))) })
	for _, kept := range []keptRule{leaveKept, moveKept} {
		b.forgetDeadEnds()
		for _, m := range order {
			for b.load[m] < b.quota[m] {
				if !b.gain(m, kept) {
					break
				}
			}
		}
	}
	return b.result()
}

// evenQuotas deals an empty board a round at a time, until nobody can gain. That gives
// the most even numbers there are. Those who hold most come first in each round, so an
// odd partition stays where it is.
func evenQuotas(g Group, held []int) []int {
	b := newBoard(g)
	playing := positions(len(g.Members))
	slices.SortStableFunc(playing, func(x, y int) int { return cmp.Compare(held[y], held[x]) })
	for len(playing) > 0 {
		gained := playing[:0]
		for _, m := range playing {
			if b.gain(m, moveKept) {
				gained = append(gained, m)
			}
		}
		playing = gained
	}
	return b.load
}
