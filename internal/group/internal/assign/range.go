package assign

import (
	"cmp"
	"slices"

	"github.com/kontiki-log/kontiki/metadata"
)

// Range cuts each topic into consecutive runs, one for each subscriber. Topics with
// the same subscribers and as many partitions are cut alike, so they can be joined by key.
func Range(g Group) [][]metadata.PartitionID {
	sharing := make([]int32, len(g.Subscriptions))
	for _, m := range g.Members {
		sharing[m.Subscription]++
	}
	waiting := make([]int32, len(g.Topics))
	for s, topics := range g.Subscriptions {
		for _, t := range topics {
			waiting[t] += sharing[s]
		}
	}

	order := positions(len(g.Members))
	slices.SortFunc(order, func(a, b int) int { return compareForRange(&g.Members[a], &g.Members[b]) })
	result := make([][]metadata.PartitionID, len(g.Members))
	next := make([]int32, len(g.Topics))
	for _, m := range order {
		for _, t := range g.Subscriptions[g.Members[m].Subscription] {
			left := g.Topics[t].Partitions - next[t]
			if left == 0 {
				continue
			}
			for range (left-1)/waiting[t] + 1 {
				result[m] = append(result[m], metadata.PartitionID{Topic: g.Topics[t].ID, Index: next[t]})
				next[t]++
			}
			waiting[t]--
		}
	}
	return result
}

// compareForRange puts static members first, by a name that outlasts their
// restarts, so that they keep their runs.
func compareForRange(a, b *Member) int {
	switch {
	case a.Instance != "" && b.Instance == "":
		return -1
	case a.Instance == "" && b.Instance != "":
		return 1
	}
	return cmp.Or(cmp.Compare(a.Instance, b.Instance), cmp.Compare(a.ID, b.ID))
}
