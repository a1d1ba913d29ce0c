package balance

import (
	"cmp"
	"fmt"
	"slices"
)

// sampleSize is how many replicas are compared to choose the one that moves.
const sampleSize = 32

func byLoad(a, b *node) int {
	return cmp.Or(a.replicas-b.replicas, cmp.Compare(a.bytes, b.bytes), a.position-b.position)
}

// evacuate empties the draining brokers, the largest partitions first.
func (s *search) evacuate() error {
	for _, p := range slices.SortedStableFunc(slices.Values(s.parts), func(a, b *part) int { return cmp.Compare(b.bytes, a.bytes) }) {
		for _, from := range p.was {
			if from.Standing != Draining {
				continue
			}
			to := s.bestHome(p, from)
			switch {
			case p.pinned:
				return &Fault{p.index, fmt.Sprintf("a move that is under way leaves it on broker %d; wait for that move, or cancel it", from.ID)}
			case to == nil:
				return &Fault{p.index, fmt.Sprintf("its replication factor of %d cannot be kept, since no other broker that is up and not cordoned "+
					"can take the replica of broker %d; add a broker, or lower the factor", len(p.was), from.ID)}
			}
			s.shift(p, from, to)
		}
	}
	return nil
}

// bestHome is the least loaded broker in the racks that have least of p, or nil if every open broker has p.
func (s *search) bestHome(p *part, from *node) (best *node) {
	least := 0
	for _, n := range s.open {
		if slices.Contains(p.now, n) {
			continue
		}
		if crowd := p.crowding(n.rack, from); best == nil || cmp.Or(crowd-least, byLoad(n, best)) < 0 {
			best, least = n, crowd
		}
	}
	return best
}

// spreadOverRacks moves replicas that share a rack to one that has fewer of their partition.
func (s *search) spreadOverRacks() (changed bool) {
	if !slices.ContainsFunc(s.open, func(n *node) bool { return n.rack != s.open[0].rack }) {
		return false
	}
	for _, p := range s.parts {
		for s.spread(p) {
			changed = true
		}
	}
	return changed
}

func (s *search) spread(p *part) bool {
	var from, to *node
	most := 0
	for _, n := range p.now {
		crowd := p.crowding(n.rack, n)
		if crowd == 0 || s.shelfOf(p, n) == nil || from != nil && cmp.Or(crowd-most, byLoad(n, from)) < 0 {
			continue
		}
		if home := s.bestHome(p, n); home != nil && p.crowding(home.rack, n) < crowd {
			from, to, most = n, home, crowd
		}
	}
	if from != nil {
		s.shift(p, from, to)
	}
	return from != nil
}

// evenReplicas always goes from the fullest broker to the emptiest. Where racks
// do not stand in the way, no broker both gives and takes, so no plan copies fewer replicas.
func (s *search) evenReplicas() (changed bool) {
	order, spent, blocked := slices.Clone(s.open), make([]bool, len(s.open)), make([]bool, len(s.open)*len(s.open))
	give := func(from *node) bool {
		for _, to := range order {
			if from.replicas-to.replicas < 2 {
				break
			}
			if pair := &blocked[from.position*len(order)+to.position]; !*pair {
				if p := pick(from, to); p != nil {
					s.shift(p, from, to)
					return true
				}
				*pair = true
			}
		}
		return false
	}
	for gave := true; gave; changed = changed || gave {
		slices.SortFunc(order, byLoad)
		gave = false
		for i := len(order) - 1; i > 0 && !gave; i-- {
			if from := order[i]; !spent[from.position] {
				gave = give(from)
				spent[from.position] = !gave
			}
		}
	}
	return changed
}

// pick chooses a replica of the size that would even out the two brokers' bytes along with
// their counts. One that the plan is moving anyway costs nothing, so those come first.
func pick(from, to *node) (best *part) {
	ideal := (from.bytes - to.bytes) / int64(from.replicas-to.replicas)
	for i := 1; i >= 0 && best == nil; i-- {
		sh := &from.movable[i]
		for left, found := len(sh.parts), 0; left > 0 && found < sampleSize; left-- {
			sh.cursor = (sh.cursor + 1) % len(sh.parts)
			if p := sh.parts[sh.cursor]; p.mayShift(from, to) {
				if found++; best == nil || distance(p.bytes, ideal) < distance(best.bytes, ideal) {
					best = p
				}
			}
		}
	}
	return best
}

func distance(a, b int64) int64 { return max(a-b, b-a) }
