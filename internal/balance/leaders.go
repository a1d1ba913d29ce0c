package balance

import "slices"

// handovers holds, for two open brokers, the partitions that the first could hand to the second
// by a change of order. Entries go stale as leaders change, and are dropped when they are met.
type handovers struct {
	open   []*node
	stacks [][]*part
}

// evenLeaders copies nothing. It passes leadership along chains of brokers where no two share a
// suitable partition, and so reaches the most even numbers that the replicas allow.
func (s *search) evenLeaders() {
	h := handovers{s.open, make([][]*part, len(s.open)*len(s.open))}
	for _, p := range s.parts {
		p.now[0].leaders++
		if !p.isMoved() && !p.pinned && !s.draining {
			h.offer(p)
		}
	}
	// These go on top, since changing a move adds none.
	for _, p := range s.parts {
		if p.isMoved() {
			h.offer(p)
		}
	}
	// What a broker cannot reach now, no handover between others brings within its reach.
	for givers := slices.Clone(s.open); len(givers) > 0; {
		from := slices.MaxFunc(givers, func(a, b *node) int { return a.leaders - b.leaders })
		if !h.relieve(from) {
			givers = slices.DeleteFunc(givers, func(n *node) bool { return n == from })
		}
	}
}

func (h handovers) stack(from, to *node) *[]*part {
	return &h.stacks[from.position*len(h.open)+to.position]
}

func (h handovers) offer(p *part) {
	for _, to := range p.now[1:] {
		if from := p.now[0]; from.Standing == Open && to.Standing == Open {
			*h.stack(from, to) = append(*h.stack(from, to), p)
		}
	}
}

// next is nil if from leads nothing that to holds.
func (h handovers) next(from, to *node) *part {
	for stack := h.stack(from, to); len(*stack) > 0; *stack = (*stack)[:len(*stack)-1] {
		if p := (*stack)[len(*stack)-1]; p.now[0] == from {
			return p
		}
	}
	return nil
}

// relieve passes one leadership down the shortest chain to a broker that has at least two fewer.
func (h handovers) relieve(start *node) bool {
	via := make([]*node, len(h.open))
	via[start.position] = start
	for level := []*node{start}; len(level) > 0; {
		var reached []*node
		for _, from := range level {
			for _, to := range h.open {
				if via[to.position] == nil && h.next(from, to) != nil {
					via[to.position], reached = from, append(reached, to)
				}
			}
		}
		if level = reached; len(level) == 0 {
			break
		}
		if end := slices.MinFunc(level, func(a, b *node) int { return a.leaders - b.leaders }); start.leaders-end.leaders >= 2 {
			for to := end; to != start; to = via[to.position] {
				h.hand(via[to.position], to)
			}
			return true
		}
	}
	return false
}

func (h handovers) hand(from, to *node) {
	p := h.next(from, to)
	p.keepOrder()
	at := slices.Index(p.now, to)
	p.now[0], p.now[at] = to, p.now[0]
	from.leaders--
	to.leaders++
	h.offer(p)
}
