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
	for _, b.kept = range []keptRule{leaveKept, moveKept} {
		b.survey()
		b.fill(order, func(m int) int { return b.quota[m] })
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
	for round := 1; len(playing) > 0; round++ {
		for rest := playing; len(rest) > 0; {
			equals := 1
			for equals < len(rest) && held[rest[equals]] == held[rest[0]] {
				equals++
			}
			b.fill(rest[:equals], func(int) int { return round })
			rest = rest[equals:]
		}
		playing = slices.DeleteFunc(playing, func(m int) bool { return b.load[m] < round })
	}
	return b.load
}
