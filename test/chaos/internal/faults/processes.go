package faults

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/kontiki-log/kontiki/test/chaos/internal/cluster"
	"github.com/kontiki-log/kontiki/test/chaos/internal/relay"
	"github.com/kontiki-log/kontiki/test/chaos/internal/wait"
)

func (s *step) kill() error {
	if n := s.aim(s.Spared...); n.Running() {
		s.strike("", n)
		s.last(cluster.Kill(n))
	}
	return nil
}

func (s *step) pause() error {
	n := s.aim()
	if thaw := n.Freeze(); thaw != nil {
		s.strike("", n)
		s.last(thaw)
	}
	return nil
}

func (s *step) restart() error {
	n := s.aim(s.Spared...)
	if !n.Running() {
		return nil
	}
	s.strike("", n)
	return s.bounce(n, s.length/2)
}

func (s *step) bounce(n *cluster.Node, down time.Duration) error {
	ctx, cancel := context.WithTimeout(s.ctx, wait.Patience)
	defer cancel()
	restart, err := n.Stop(ctx)
	wait.Sleep(ctx, down)
	restart()
	return err
}

func (s *step) killAll() error {
	all := s.mortal(s.Cluster.Nodes())
	s.strike("", all...)
	restart := cluster.Kill(all...)
	s.straggle(all, func(n *cluster.Node) func() { return cluster.Kill(n) }, restart)
	return nil
}

// straggle hands the nodes over from one hold to a hold each, and ends those at different times.
// The first node back may then be the one with the least data.
func (s *step) straggle(all nodes, hold func(*cluster.Node) (release func()), release func()) {
	var returns sync.WaitGroup
	for _, n := range all {
		release, after := hold(n), between(s.rng, 0, s.length+1)
		returns.Go(func() {
			wait.Sleep(s.ctx, after)
			release()
		})
	}
	release()
	returns.Wait()
}

func (s *step) powerLoss() error {
	struck := nodes{s.victimNode}
	if s.plan.flushed {
		struck = nodes{s.aim(s.Spared...)}
		if other := pick(s, s.mortal(s.Cluster.Brokers)); other != struck[0] {
			struck = append(struck, other)
		}
	}
	return s.cutPower(struck)
}

func (s *step) blackout() error { return s.cutPower(s.mortal(s.Cluster.Nodes())) }

// cutPower also silences the machines: nothing closes their connections, and their ports do not refuse.
func (s *step) cutPower(struck nodes) error {
	darken := func(struck ...*cluster.Node) func() {
		light := s.Cluster.Network.Impose(bothWays(cluster.IDs(struck...), append(cluster.IDs(s.Cluster.Nodes()...), relay.Clients), 0)...)
		restart := cluster.Kill(struck...)
		return func() { light(); restart() }
	}
	restore := darken(struck...)
	s.strike("", struck...)
	var errs []error
	for _, n := range struck {
		lost, err := n.LosePower(s.rng)
		if errs = append(errs, err); lost != 0 {
			s.Logf("%v lost %d bytes", n, lost)
		}
	}
	s.straggle(struck, func(n *cluster.Node) func() { return darken(n) }, restore)
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("discarding what was not synced: %w", err)
	}
	return nil
}
