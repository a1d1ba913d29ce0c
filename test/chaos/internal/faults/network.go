package faults

import (
	"fmt"
	"time"

	"github.com/kontiki-log/kontiki/test/chaos/internal/cluster"
	"github.com/kontiki-log/kontiki/test/chaos/internal/relay"
)

func bothWays(a, b []int32, delay time.Duration) []*relay.Rule {
	return []*relay.Rule{{From: a, To: b, Delay: delay}, {From: b, To: a, Delay: delay}}
}

func (s *step) impose(rules []*relay.Rule, struck ...*cluster.Node) error {
	detail := fmt.Sprintf("from %v to %v", rules[0].From, rules[0].To)
	if len(rules) > 1 {
		detail += " and back"
	}
	if rules[0].Delay > 0 {
		detail += fmt.Sprintf(" by %v", rules[0].Delay.Round(time.Millisecond))
	}
	s.strike(detail, struck...)
	s.last(s.Cluster.Network.Impose(rules...))
	return nil
}

func (s *step) cut(n *cluster.Node, from []int32) error {
	return s.impose(bothWays(cluster.IDs(n), from, 0), n)
}

// rest gives the other nodes, and half of the time the clients: those that still reach a deposed leader try it hardest.
func (s *step) rest(n *cluster.Node) []int32 {
	ids := cluster.IDs(without(s.Cluster.Nodes(), n)...)
	if s.chance(50) {
		ids = append(ids, relay.Clients)
	}
	return ids
}

func (s *step) isolate() error {
	n := s.aim()
	return s.cut(n, s.rest(n))
}

// split leaves a leader, and perhaps a follower, with a controller that loses its majority.
func (s *step) split() error {
	side := nodes{s.aimAtController(s.Cluster.Controllers), s.aimAtBroker(s.Cluster.Brokers)}
	if s.chance(50) {
		side = append(side, pick(s, without(s.Cluster.Brokers, side...)))
	}
	return s.impose(bothWays(cluster.IDs(side...), cluster.IDs(without(s.Cluster.Nodes(), side...)...), 0), side...)
}

func (s *step) peers(n *cluster.Node) nodes {
	if n.IsBroker() {
		return without(s.Cluster.Brokers, n)
	}
	return without(s.Cluster.Controllers, n)
}

func (s *step) cutPair() error {
	n := s.aim()
	other := pick(s, s.peers(n))
	return s.impose(bothWays(cluster.IDs(n), cluster.IDs(other), 0), n, other)
}

func (s *step) oneWay() error {
	n := s.aim()
	others := pick(s, [][]int32{s.rest(n), cluster.IDs(s.peers(n)...), cluster.IDs(s.aim(n)), {relay.Clients}})
	return s.impose([]*relay.Rule{pick(s, bothWays(cluster.IDs(n), others, 0))}, n)
}

func (s *step) cutFollowers() error {
	n := s.aimAtBroker(s.Cluster.Brokers)
	return s.cut(n, cluster.IDs(s.peers(n)...))
}

func (s *step) cutControllers() error {
	return s.cut(s.aimAtBroker(s.Cluster.Brokers), cluster.IDs(s.Cluster.Controllers...))
}

func (s *step) cutClients() error {
	return s.cut(s.aimAtBroker(s.Cluster.Brokers), []int32{relay.Clients})
}

func (s *step) slow() error {
	n := s.aim()
	return s.impose(bothWays(cluster.IDs(n), s.rest(n), between(s.rng, 20*time.Millisecond, 800*time.Millisecond)), n)
}
