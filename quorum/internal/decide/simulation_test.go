package decide

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

var simulations = flag.Uint64("simulations", 60, "how many seeds to simulate failures with")

// simulation is some model brokers with one partition, which starts on three and whose minimum ISR is 2.
// A log is the leader epoch of each of its records.
type simulation struct {
	*cluster
	rng   *rand.Rand
	id    metadata.PartitionID
	nodes map[metadata.BrokerID]*node
	acked []int32
	// lossy has lost data and is not yet back in sync. Two copies survive one such.
	lossy      metadata.BrokerID
	recoveries int
}

type node struct {
	log         []int32
	down, clean bool
}

func TestR8R9R10AcknowledgedRecordsSurviveRandomFailures(t *testing.T) {
	var acked, recoveries int
	for seed := range *simulations {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			s := newSimulation(t, seed, 3)
			for range 400 {
				s.step()
				s.checkLeader()
			}
			s.heal()
			if s.leader() == nil {
				t.Fatalf("no leader with every broker up: %+v", *s.img.Partition(s.id))
			}
			s.checkLeader()
			acked, recoveries = acked+len(s.acked), recoveries+s.recoveries
		})
	}
	if acked == 0 || recoveries == 0 {
		t.Errorf("%d records were acknowledged and %d leaders elected from reports: the runs prove nothing", acked, recoveries)
	}
}

func newSimulation(t *testing.T, seed uint64, brokers int) *simulation {
	c := newCluster(t, map[string]string{"min.insync.replicas": "2"}).start(make([]string, brokers)...)
	c.create(assigned("t", []int32{1, 2, 3}))
	nodes := map[metadata.BrokerID]*node{}
	for b := range c.img.Brokers() {
		nodes[b.ID] = &node{}
	}
	return &simulation{
		cluster: c, rng: rand.New(rand.NewPCG(seed, 0)), id: metadata.PartitionID{Topic: c.img.Topic("t").ID},
		nodes: nodes, lossy: metadata.NoBroker,
	}
}

func (s *simulation) step() {
	id := metadata.BrokerID(1 + s.rng.IntN(len(s.nodes)))
	switch n, roll := s.nodes[id], s.rng.IntN(20); {
	case roll < 1:
		s.fence(id)
	case roll < 2:
		s.shrink(id)
	case roll < 3:
		s.commit(Rebalance(s.img, nil))
	case n.down:
		if roll < 8 {
			s.restart(id)
		}
	case roll < 5:
		s.stop(id)
	case roll < 9:
		s.write()
	case roll < 16:
		s.fetch(id)
	default:
		s.checkIn(id)
	}
}

func (s *simulation) leader() *node {
	if n := s.nodes[s.img.Partition(s.id).Leader]; n != nil && !n.down {
		return n
	}
	return nil
}

func (s *simulation) checkLeader() {
	if n := s.leader(); n != nil && commonPrefix(n.log, s.acked) < len(s.acked) {
		s.t.Fatalf("the leader has %v, but %v was acknowledged: %+v", n.log, s.acked, *s.img.Partition(s.id))
	}
}

func commonPrefix(a, b []int32) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

func (s *simulation) write() {
	if n := s.leader(); n != nil {
		n.log = append(n.log, int32(s.img.Partition(s.id).LeaderEpoch))
	}
}

// fetch copies some of the leader's log, and lets the leader act on that.
func (s *simulation) fetch(id metadata.BrokerID) {
	leader, n, p := s.leader(), s.nodes[id], s.img.Partition(s.id)
	if leader == nil || leader == n || !slices.Contains(p.Replicas, id) {
		return
	}
	n.log = slices.Clone(leader.log[:min(len(leader.log), commonPrefix(n.log, leader.log)+s.rng.IntN(8))])
	if len(n.log) == len(leader.log) && !slices.Contains(p.ISR, id) {
		s.alter(s.proposal(s.id, append(p.ISR, id)))
	}
	if p = s.img.Partition(s.id); len(p.ISR) < 2 || s.leader() != leader {
		return
	}
	watermark := len(leader.log)
	for _, member := range p.ISR {
		if s.nodes[member].down {
			return
		}
		watermark = min(watermark, commonPrefix(s.nodes[member].log, leader.log))
	}
	if watermark > len(s.acked) {
		s.acked = slices.Clone(leader.log[:watermark])
	}
	if slices.Contains(p.ISR, s.lossy) {
		s.lossy = metadata.NoBroker
	}
}

func (s *simulation) shrink(id metadata.BrokerID) {
	if s.leader() != nil {
		s.alter(s.proposal(s.id, without(s.img.Partition(s.id).ISR, id)))
	}
}

func (s *simulation) stop(id metadata.BrokerID) {
	n := s.nodes[id]
	n.down, n.clean = true, s.rng.IntN(3) == 0
	if n.clean {
		req := s.beat(id)
		req.WantShutdown = true
		s.heartbeat(req, false)
	} else if s.lossy == metadata.NoBroker || s.lossy == id {
		s.lossy, n.log = id, n.log[:s.rng.IntN(len(n.log)+1)]
	}
}

func (s *simulation) restart(id metadata.BrokerID) {
	req := s.registration(id)
	if s.nodes[id].clean {
		req.PreviousBrokerEpoch = s.epoch(id)
	}
	s.register(req, true)
	s.nodes[id].down = false
}

// checkIn sends a heartbeat and a report. The bounded wait never ends, since to
// end it is to accept the risk of loss.
func (s *simulation) checkIn(id metadata.BrokerID) {
	s.heartbeat(s.beat(id), false)
	log := s.nodes[id].log
	report := wire.LogReport{TopicID: s.id.Topic, LeaderEpoch: int32(s.img.Partition(s.id).LeaderEpoch), EndOffset: int64(len(log))}
	for offset, epoch := range log {
		if offset == 0 || epoch != log[offset-1] {
			report.Epochs = append(report.Epochs, wire.EpochStart{Epoch: epoch, Offset: int64(offset)})
		}
	}
	if err := s.reports.Add(s.img, wire.LogReports{BrokerID: int32(id), BrokerEpoch: s.epoch(id), Logs: []wire.LogReport{report}}); err != nil {
		s.t.Fatalf("%v", err)
	}
	elections := ElectMostComplete(s.img, s.reports, func(metadata.PartitionID) bool { return false })
	s.recoveries += len(elections)
	s.commit(elections)
}

func (s *simulation) heal() {
	for id := metadata.BrokerID(1); int(id) <= len(s.nodes); id++ {
		if s.nodes[id].down {
			s.restart(id)
		}
	}
	for id := metadata.BrokerID(1); int(id) <= len(s.nodes); id++ {
		s.checkIn(id)
	}
}
