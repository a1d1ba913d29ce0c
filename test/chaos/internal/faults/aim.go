package faults

import (
	"slices"

	"github.com/kontiki-log/kontiki/test/chaos/internal/cluster"
)

type nodes = []*cluster.Node

func without(all nodes, some ...*cluster.Node) nodes {
	return slices.DeleteFunc(slices.Clone(all), func(n *cluster.Node) bool { return slices.Contains(some, n) })
}

func (n *Nemesis) mortal(all nodes) nodes { return without(all, n.Spared...) }

func (s *step) chance(percent int) bool { return s.rng.IntN(100) < percent }

func pick[T any](s *step, from []T) T { return from[s.rng.IntN(len(from))] }

func (s *step) shuffled(all nodes) nodes {
	all = slices.Clone(all)
	s.rng.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	return all
}

// focused returns the round's partition. Faults that follow it strike one leader after another.
func (s *step) focused() (p cluster.Partition, ok bool) {
	partitions := s.Cluster.Partitions(s.ctx)
	if len(partitions) == 0 {
		return p, false
	}
	return partitions[s.focus%len(partitions)], true
}

// aimAtBroker mostly gives the leader of the round's partition, or else one of its followers.
func (s *step) aimAtBroker(among nodes) *cluster.Node {
	target, aim, follower := pick(s, among), s.rng.IntN(100), s.rng.IntN(cluster.Replicas)
	p, ok := s.focused()
	switch {
	case !ok:
	case aim < 60:
		return s.prefer(p.Leader, among, target)
	case aim < 80 && len(p.ISR) > 0:
		return s.prefer(p.ISR[follower%len(p.ISR)], among, target)
	}
	return target
}

// aimAtController mostly gives the active one.
func (s *step) aimAtController(among nodes) *cluster.Node {
	target := pick(s, among)
	if s.chance(70) {
		if active, ok := s.Cluster.Active(s.ctx); ok {
			return s.prefer(active.NodeID, among, target)
		}
	}
	return target
}

func (s *step) prefer(id int32, among nodes, otherwise *cluster.Node) *cluster.Node {
	if n := s.Cluster.Node(id); slices.Contains(among, n) {
		return n
	}
	return otherwise
}

// aim gives any node but the exempt.
func (s *step) aim(exempt ...*cluster.Node) *cluster.Node {
	if s.chance(30) {
		return s.aimAtController(without(s.Cluster.Controllers, exempt...))
	}
	return s.aimAtBroker(without(s.Cluster.Brokers, exempt...))
}
