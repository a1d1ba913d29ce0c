package decide

import (
	"fmt"
	"slices"
	"testing"

	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

func TestR45LeaderThatIsCutOffIsReplaced(t *testing.T) { runScript(t, "cut_off") }

// doLinks has a broker report as it would if it could reach all but those listed.
func (s *script) doLinks() {
	report := s.linkReport(s.broker(0), func(id metadata.BrokerID) bool {
		return len(s.args) > 1 && slices.Contains(s.list(s.args[1]), int32(id))
	})
	override(s, "epoch", &report.From.Epoch)
	for i := range report.Unreachable {
		override(s, "their-epoch", &report.Unreachable[i].Epoch)
	}
	s.links[s.broker(0)] = report
	for _, leader := range report.Unreachable {
		s.commit(Depose(s.img, s.links, metadata.BrokerID(leader.ID)))
	}
}

func (c *cluster) linkReport(from metadata.BrokerID, cut func(metadata.BrokerID) bool) wire.LinkReport {
	report := wire.LinkReport{From: processOf(c.img.Broker(from))}
	for b := range c.img.Brokers() {
		if cut(b.ID) {
			report.Unreachable = append(report.Unreachable, processOf(b))
		} else {
			report.Reached = append(report.Reached, processOf(b))
		}
	}
	return report
}

func TestR8R45FalseReportsOfLinksLoseNothing(t *testing.T) {
	deposed := 0
	for seed := range uint64(30) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			s := newSimulation(t, seed, 3)
			for range 300 {
				if s.step(); s.rng.IntN(10) == 0 {
					isolated, links := metadata.BrokerID(1+s.rng.IntN(3)), Links{}
					for b := range s.img.Brokers() {
						links[b.ID] = s.linkReport(b.ID, func(id metadata.BrokerID) bool { return (id == isolated) != (b.ID == isolated) })
					}
					records := Depose(s.img, links, isolated)
					deposed += len(records)
					s.commit(records)
				}
				s.checkLeader()
			}
		})
	}
	if deposed == 0 {
		t.Error("no leader was deposed: the runs prove nothing")
	}
}

// Whichever links are down, leadership comes to rest although the rebalance runs and replicas rejoin.
func TestLeadershipSettlesUnderEveryFaultOfTheLinks(t *testing.T) {
	for _, minISR := range []string{"1", "2"} {
		for faults := range 1 << 9 {
			down := func(from, to metadata.BrokerID) bool { return from != to && faults>>(3*(from-1)+to-1)&1 == 1 }
			if faults&0b100010001 != 0 {
				continue // No broker has a link to itself.
			}
			c := newCluster(t, map[string]string{"min.insync.replicas": minISR}).start("", "", "")
			c.create(assigned("t", []int32{1, 2, 3}))
			id, links := metadata.PartitionID{Topic: c.img.Topic("t").ID}, Links{}
			for b := range c.img.Brokers() {
				links[b.ID] = c.linkReport(b.ID, func(to metadata.BrokerID) bool { return down(b.ID, to) })
			}
			for range 5 {
				c.commit(Depose(c.img, links, c.img.Partition(id).Leader))
				p := c.img.Partition(id)
				for _, follower := range without(p.Replicas, p.ISR...) {
					if !down(follower, p.Leader) {
						c.alter(c.proposal(id, append(slices.Clone(c.img.Partition(id).ISR), follower)))
					}
				}
				c.commit(Rebalance(c.img, links.Unreachable(c.img)))
			}
			p := c.img.Partition(id)
			want := metadata.LeaderEpoch(0)
			if down(2, 1) && down(3, 1) && (!down(2, 3) || !down(3, 2)) {
				want = 1
			}
			if p.LeaderEpoch != want {
				t.Errorf("minimum ISR %s, faults %09b: the leader changed %d times, want %d", minISR, faults, p.LeaderEpoch, want)
			}
		}
	}
}
