package balance

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
)

// Standing is the part that a broker takes in a plan.
type Standing int

const (
	// Open brokers give and take replicas.
	Open Standing = iota
	// Closed brokers keep what they have: they are down or cordoned.
	Closed
	// Draining brokers give up every replica.
	Draining
)

// Broker is one of the cluster's. Those without a rack share one.
type Broker struct {
	ID       int32
	Rack     string
	Standing Standing
}

// Partition is where a partition is, and how large one replica of it.
type Partition struct {
	// Replicas starts with the preferred leader.
	Replicas []int32
	Bytes    int64
	// Pinned partitions count towards their brokers' loads, and never move.
	Pinned bool
}

// Move gives the partition at an index of the input other replicas, or another order of them.
type Move struct {
	Partition int
	To        []int32
}

// Fault refuses a whole plan on account of the partition at an index of the input.
type Fault struct {
	Partition int
	Reason    string
}

func (f *Fault) Error() string { return f.Reason }

// Plan evens out the open brokers. If any broker is draining, it instead moves that one's
// replicas and no others, to where they leave the open brokers most even.
// Neighbouring moves tend to involve different brokers and topics. An error is a *Fault.
func Plan(brokers []Broker, partitions []Partition) ([]Move, error) {
	s, err := newSearch(brokers, partitions)
	if err == nil && s.draining {
		err = s.evacuate()
	}
	if err != nil {
		return nil, err
	}
	for changed := true; changed; {
		changed = s.spreadOverRacks()
		changed = s.evenReplicas() || changed
		changed = s.evenBytes() || changed
	}
	for _, p := range s.parts {
		p.keepOrder()
	}
	s.evenLeaders()
	return s.moves(), nil
}

type search struct {
	open     []*node // By ID.
	parts    []*part // Shuffled, so that whatever is taken from a broker is a fair sample of its topics.
	draining bool
}

type node struct {
	Broker
	rack              int
	position          int // In search.open.
	replicas, leaders int
	bytes             int64
	// movable holds the replicas that the plan may take from it: those that it had, and those that the plan gave it.
	movable [2]shelf
}

type part struct {
	index    int
	bytes    int64
	pinned   bool
	was, now []*node
	shelved  []int // Where each of now is on its shelf.
}

// A shelf is a set of replicas that is searched round and round.
type shelf struct {
	parts  []*part
	cursor int
}

func newSearch(brokers []Broker, partitions []Partition) (*search, error) {
	s, nodes, racks := &search{}, map[int32]*node{}, map[string]int{}
	for _, b := range slices.SortedFunc(slices.Values(brokers), func(a, b Broker) int { return cmp.Compare(a.ID, b.ID) }) {
		racks[b.Rack] = cmp.Or(racks[b.Rack], len(racks)+1)
		n := &node{Broker: b, rack: racks[b.Rack], position: len(s.open)}
		nodes[b.ID], s.draining = n, s.draining || b.Standing == Draining
		if b.Standing == Open {
			s.open = append(s.open, n)
		}
	}
	for i, given := range partitions {
		p := &part{index: i, bytes: given.Bytes, pinned: given.Pinned, shelved: make([]int, len(given.Replicas))}
		for _, id := range given.Replicas {
			switch n := nodes[id]; {
			case n == nil:
				return nil, &Fault{i, fmt.Sprintf("it names broker %d, which is not registered", id)}
			case slices.Contains(p.was, n):
				return nil, &Fault{i, fmt.Sprintf("it names broker %d twice", id)}
			default:
				p.was = append(p.was, n)
			}
		}
		if p.now = slices.Clone(p.was); len(p.was) == 0 {
			return nil, &Fault{i, "it has no replicas"}
		}
		s.parts = append(s.parts, p)
	}
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(s.parts), func(i, j int) { s.parts[i], s.parts[j] = s.parts[j], s.parts[i] })
	for _, p := range s.parts {
		for slot := range p.now {
			s.put(p, slot)
		}
	}
	return s, nil
}

// shelfOf is nil for a replica that the search may not move.
func (s *search) shelfOf(p *part, n *node) *shelf {
	switch {
	case p.pinned || n.Standing != Open:
		return nil
	case !slices.Contains(p.was, n):
		return &n.movable[1]
	case s.draining:
		return nil
	}
	return &n.movable[0]
}

func (s *search) put(p *part, slot int) {
	n := p.now[slot]
	n.replicas, n.bytes = n.replicas+1, n.bytes+p.bytes
	if sh := s.shelfOf(p, n); sh != nil {
		p.shelved[slot], sh.parts = len(sh.parts), append(sh.parts, p)
	}
}

func (s *search) shift(p *part, from, to *node) {
	slot := slices.Index(p.now, from)
	from.replicas, from.bytes = from.replicas-1, from.bytes-p.bytes
	if sh := s.shelfOf(p, from); sh != nil {
		at, last := p.shelved[slot], sh.parts[len(sh.parts)-1]
		sh.parts[at], last.shelved[slices.Index(last.now, from)] = last, at
		sh.parts = sh.parts[:len(sh.parts)-1]
	}
	p.now[slot] = to
	s.put(p, slot)
}

// crowding counts p's replicas in a rack, but for the one on except.
func (p *part) crowding(rack int, except *node) (n int) {
	for _, other := range p.now {
		if other != except && other.rack == rack {
			n++
		}
	}
	return n
}

// mayShift holds if to lacks p, and p's spread over racks would be no worse.
func (p *part) mayShift(from, to *node) bool {
	return !slices.Contains(p.now, to) && p.crowding(to.rack, from) <= p.crowding(from.rack, from)
}

// keepOrder returns the replicas that stay to the places that they had.
func (p *part) keepOrder() {
	for slot, n := range p.was {
		if at := slices.Index(p.now, n); at >= 0 {
			p.now[slot], p.now[at] = p.now[at], p.now[slot]
		}
	}
}

func (p *part) isMoved() bool { return !slices.Equal(p.was, p.now) }

func (s *search) moves() (moves []Move) {
	for _, p := range s.parts {
		if p.isMoved() {
			to := make([]int32, len(p.now))
			for i, n := range p.now {
				to[i] = n.ID
			}
			moves = append(moves, Move{p.index, to})
		}
	}
	return moves
}
