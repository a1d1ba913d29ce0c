package balance

import (
	"cmp"
	"slices"
)

// Sizes change by the second, so bytes count as even while two brokers differ by
// no more than a tenth of the mean, or than leastGap.
const (
	toleranceDivisor = 10
	leastGap         = 64 << 20
	// mostCopiedPerGain refuses to trade two large partitions for the sake of a small difference.
	mostCopiedPerGain = 8
)

// evenBytes trades large replicas for small ones, which leaves the counts as even as they are.
func (s *search) evenBytes() (changed bool) {
	if len(s.open) < 2 {
		return false
	}
	var mean int64
	for _, n := range s.open {
		mean += n.bytes
	}
	mean /= int64(len(s.open))
	tolerance := max(mean/toleranceDivisor, leastGap)
	order := slices.SortedStableFunc(slices.Values(s.open), func(a, b *node) int { return cmp.Compare(a.bytes, b.bytes) })
	for _, heavy := range slices.Backward(slices.Clone(order)) {
		slices.SortStableFunc(order, func(a, b *node) int { return cmp.Compare(a.bytes, b.bytes) })
		for _, light := range order {
			if heavy.bytes-light.bytes > tolerance {
				changed = s.trade(heavy, light, mean, tolerance) || changed
			}
		}
	}
	return changed
}

// trade stops when one of the two reaches the mean, so that nothing has to be passed on to a third.
func (s *search) trade(heavy, light *node, mean, tolerance int64) (changed bool) {
	gives := offers(heavy, light)
	if len(gives) == 0 {
		return false
	}
	takes := offers(light, heavy)
	for heavy.bytes-light.bytes > tolerance {
		gap := heavy.bytes - light.bytes
		want := min(heavy.bytes-mean, mean-light.bytes)
		if want < tolerance/2 {
			if changed {
				break
			}
			want = gap / 2
		}
		give, take := bestTrade(gives, takes, want, gap, heavy.replicas > light.replicas)
		if give < 0 {
			break
		}
		s.shift(gives[give], heavy, light)
		gives, changed = slices.Delete(gives, give, give+1), true
		if take >= 0 {
			s.shift(takes[take], light, heavy)
			takes = slices.Delete(takes, take, take+1)
		}
	}
	return changed
}

// offers lists the replicas that may go from one broker to another, the smallest first.
func offers(from, to *node) (parts []*part) {
	for _, sh := range from.movable {
		for _, p := range sh.parts {
			if p.mayShift(from, to) {
				parts = append(parts, p)
			}
		}
	}
	slices.SortFunc(parts, func(a, b *part) int { return cmp.Or(cmp.Compare(a.bytes, b.bytes), a.index-b.index) })
	return parts
}

// bestTrade finds a replica to give, and one to take unless oneWay allows none, that differ by
// about want. An index is -1 for none.
func bestTrade(gives, takes []*part, want, gap int64, oneWay bool) (give, take int) {
	worthwhile := func(given, taken int64) bool {
		gain := min(given-taken, gap-(given-taken))
		return gain > 0 && gain >= (given+taken)/mostCopiedPerGain
	}
	if i := nearest(gives, want); oneWay && i >= 0 && worthwhile(gives[i].bytes, 0) {
		return i, -1
	}
	if len(takes) == 0 || len(gives) == 0 {
		return -1, -1
	}
	// Outwards from the one that suits the smallest in return, since that pair copies least.
	start := nearest(gives, want+takes[0].bytes)
	for step := range max(start+1, len(gives)-start) {
		for _, i := range [...]int{start + step, start - step} {
			if i < 0 || i >= len(gives) {
				continue
			}
			if j := nearest(takes, gives[i].bytes-want); worthwhile(gives[i].bytes, takes[j].bytes) {
				return i, j
			}
		}
	}
	return -1, -1
}

// nearest is -1 if sorted is empty.
func nearest(sorted []*part, bytes int64) int {
	i, _ := slices.BinarySearchFunc(sorted, bytes, func(p *part, bytes int64) int { return cmp.Compare(p.bytes, bytes) })
	if i == len(sorted) || i > 0 && bytes-sorted[i-1].bytes <= sorted[i].bytes-bytes {
		return i - 1
	}
	return i
}
