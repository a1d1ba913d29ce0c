package assign

import "math"

// A member that has no spare partition within reach can take one from a member that
// has, and so on. Such chains are found as in Dinic's maximum flow: one survey of the
// distances serves many chains, each as short as it can be.

const unreachable = math.MaxInt

// A route leads from a topic or a subscription towards a spare partition.
type route struct {
	distance int // in hand-overs, at the last survey
	tried    int // how many of its partitions or topics have led nowhere since
}

// keptRule says whether a member may be made to swap a partition that it had before.
type keptRule bool

const (
	leaveKept keptRule = false
	moveKept  keptRule = true
)

func (b *board) mayMove(partition int) bool {
	return b.kept == moveKept || b.owner[partition] != b.previous[partition]
}

func (b *board) subscriptionOf(member int) *subscriptionState {
	return &b.subscriptions[b.Members[member].Subscription]
}

// fill brings each of the members up to its goal, or as near as it can get.
func (b *board) fill(members []int, goal func(member int) int) {
	for {
		var short []int
		for _, m := range members {
			for b.load[m] < goal(m) && b.subscriptionOf(m).distance != unreachable {
				if !b.gain(m) {
					short = append(short, m)
					break
				}
			}
		}
		if members = short; len(short) == 0 {
			return
		}
		b.survey()
	}
}

// gain gets a member one more partition, unless the last survey knows of no way that is still open.
func (b *board) gain(member int) bool {
	if spare, ok := b.spareFor(b.Members[member].Subscription); ok {
		b.give(spare, member)
		return true
	}
	s, topics := b.subscriptionOf(member), b.topicsOf(member)
	for ; s.distance > 0 && s.tried < len(topics); s.tried++ {
		t := &b.topics[topics[s.tried]]
		for ; t.distance == s.distance && t.tried < t.count; t.tried++ {
			p := t.first + t.tried
			if owner := int(b.owner[p]); b.mayMove(p) && b.subscriptionOf(owner).distance == s.distance-1 && b.gain(owner) {
				b.give(p, member)
				return true
			}
		}
	}
	return false
}

// survey measures the distances, breadth first from the topics that have a spare partition.
func (b *board) survey() {
	var queue []int
	offered := make([][]int, len(b.subscriptions)) // the topics of which its members could hand a partition over
	for i := range b.topics {
		t := &b.topics[i]
		if _, spare := b.spareIn(t); spare {
			t.route, queue = route{}, append(queue, i)
			continue
		}
		t.route = route{distance: unreachable}
		for p := t.first; p < t.first+t.count; p++ {
			s := b.Members[b.owner[p]].Subscription
			if n := len(offered[s]); b.mayMove(p) && (n == 0 || offered[s][n-1] != i) {
				offered[s] = append(offered[s], i)
			}
		}
	}
	for s := range b.subscriptions {
		b.subscriptions[s].route = route{distance: unreachable}
	}
	for next := 0; next < len(queue); next++ {
		from := &b.topics[queue[next]]
		for _, s := range from.readers {
			if b.subscriptions[s].distance != unreachable {
				continue
			}
			b.subscriptions[s].distance = from.distance
			for _, t := range offered[s] {
				if b.topics[t].distance == unreachable {
					b.topics[t].distance, queue = from.distance+1, append(queue, t)
				}
			}
		}
	}
}
