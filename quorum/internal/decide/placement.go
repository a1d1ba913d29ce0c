package decide

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// placer assigns replicas to brokers for one request. A partition spans as many
// racks as it can, and within that prefers active brokers, then those with least
// of its topic, then those with least of everything. Counting what brokers hold,
// where Kafka starts at random, keeps many small topics even too.
type placer struct {
	img   *metadata.Image
	sites []*site // By ID, without the cordoned.
	byID  map[metadata.BrokerID]*site
	ring  []*site // Scratch space.

	anyCordoned bool
}

type site struct {
	id             metadata.BrokerID
	position       int
	active         bool
	taken          bool // By the partition in hand.
	rackUse        *int // Replicas of the partition in hand; shared by a rack's sites.
	topic, cluster metadata.Load
}

func newPlacer(img *metadata.Image) *placer {
	pl := &placer{img: img, byID: map[metadata.BrokerID]*site{}}
	racks := map[string]*int{}
	for b := range img.Brokers() {
		if img.Cordoned(b.ID) {
			pl.anyCordoned = true
			continue
		}
		if racks[b.Rack] == nil {
			racks[b.Rack] = new(int)
		}
		s := &site{id: b.ID, position: len(pl.sites), active: b.Active(), rackUse: racks[b.Rack], cluster: img.Load(b.ID)}
		pl.sites, pl.byID[b.ID] = append(pl.sites, s), s
	}
	return pl
}

func (s *site) add(preferred bool) {
	s.topic.Replicas++
	s.cluster.Replicas++
	if preferred {
		s.topic.Preferred++
		s.cluster.Preferred++
	}
}

// place assigns count more partitions of existing, which is nil for a new topic.
func (pl *placer) place(existing *metadata.Topic, count, factor int) ([][]metadata.BrokerID, error) {
	noneBecause, fewBecause := " or in controlled shutdown", ""
	if pl.anyCordoned {
		noneBecause, fewBecause = ", or have all their log directories cordoned", " or some brokers have all their log directories cordoned"
	}
	if !slices.ContainsFunc(pl.sites, func(s *site) bool { return s.active }) {
		return nil, wire.Errorf(kerr.InvalidReplicationFactor,
			"Unable to replicate the partition %d time(s): All brokers are currently fenced%s.", factor, noneBecause)
	}
	if factor > len(pl.sites) {
		return nil, wire.Errorf(kerr.InvalidReplicationFactor, "Unable to replicate the partition %d time(s): "+
			"The target replication factor of %[1]d cannot be reached because only %d broker(s) are registered%s.", factor, len(pl.sites), fewBecause)
	}
	pl.countTopic(existing)

	// All leaders come first, so that followers can even out what they leave uneven.
	leaders, turns := make([]*site, count), make([]int, count)
	for i := range leaders {
		for _, s := range pl.sites {
			if leaders[i] == nil || s.leadsBetterThan(leaders[i]) {
				leaders[i] = s
			}
		}
		turns[i] = leaders[i].cluster.Preferred
		leaders[i].add(true)
	}
	assignments := make([][]metadata.BrokerID, count)
	for i, leader := range leaders {
		assignments[i] = pl.withFollowers(leader, factor, turns[i])
	}
	return assignments, nil
}

func (pl *placer) countTopic(t *metadata.Topic) {
	for _, s := range pl.sites {
		s.topic = metadata.Load{}
	}
	if t == nil {
		return
	}
	for _, p := range t.Partitions() {
		for i, id := range p.Replicas {
			if s := pl.byID[id]; s != nil {
				s.topic.Replicas++
				if i == 0 {
					s.topic.Preferred++
				}
			}
		}
	}
}

// withFollowers completes the assignment of a leader's turn-th partition. Each turn
// settles ties from another place, so that a failed leader's load goes to many.
func (pl *placer) withFollowers(leader *site, factor, turn int) []metadata.BrokerID {
	for _, s := range pl.sites {
		*s.rackUse, s.taken = 0, false
	}
	*leader.rackUse++
	// The others, from the turn's place round to it again.
	pl.ring = append(append(pl.ring[:0], pl.sites[leader.position+1:]...), pl.sites[:leader.position]...)
	start := turn % max(len(pl.ring), 1)
	pl.ring = append(pl.ring, pl.ring[:start]...)
	others := pl.ring[start:]
	for range factor - 1 {
		var best *site
		for _, s := range others {
			if !s.taken && (best == nil || s.followsBetterThan(best)) {
				best = s
			}
		}
		best.add(false)
		best.taken = true
		*best.rackUse++
	}
	replicas := append(make([]metadata.BrokerID, 0, factor), leader.id)
	for _, s := range others {
		if s.taken {
			replicas = append(replicas, s.id)
		}
	}
	return replicas
}

func (s *site) leadsBetterThan(other *site) bool {
	switch {
	case s.active != other.active:
		return s.active
	case s.topic.Preferred != other.topic.Preferred:
		return s.topic.Preferred < other.topic.Preferred
	case s.cluster.Preferred != other.cluster.Preferred:
		return s.cluster.Preferred < other.cluster.Preferred
	}
	return s.cluster.Replicas < other.cluster.Replicas
}

func (s *site) followsBetterThan(other *site) bool {
	switch {
	case *s.rackUse != *other.rackUse:
		return *s.rackUse < *other.rackUse
	case s.active != other.active:
		return s.active
	case s.topic.Replicas != other.topic.Replicas:
		return s.topic.Replicas < other.topic.Replicas
	}
	return s.cluster.Replicas < other.cluster.Replicas
}

// accept checks a client's own assignments, of partitions from first on, and
// counts them. Each must have factor replicas.
func (pl *placer) accept(assignments [][]metadata.BrokerID, first int32, factor int) error {
	for i, replicas := range assignments {
		if err := pl.checkAssignment(replicas, first+int32(i), factor); err != nil {
			return err
		}
	}
	for _, replicas := range assignments {
		for i, id := range replicas {
			pl.byID[id].add(i == 0)
		}
	}
	return nil
}

func refuseAssignment(format string, args ...any) error {
	return wire.Errorf(kerr.InvalidReplicaAssignment, "The manual partition assignment includes "+format, args...)
}

func checkReplicas(img *metadata.Image, replicas []metadata.BrokerID) error {
	if len(replicas) == 0 {
		return refuseAssignment("an empty replica list.")
	}
	for i, id := range replicas {
		if img.Broker(id) == nil {
			return refuseAssignment("broker %d, but no such broker is registered.", id)
		}
		if slices.Contains(replicas[:i], id) {
			return refuseAssignment("the broker %d more than once.", id)
		}
	}
	return nil
}

func (pl *placer) checkAssignment(replicas []metadata.BrokerID, index int32, factor int) error {
	if err := cmp.Or(checkReplicas(pl.img, replicas), checkOpen(pl.img, replicas)); err != nil {
		return err
	}
	if len(replicas) != factor {
		return refuseAssignment("a partition with %d replica(s), but this is not consistent with previous partitions, which have %d replica(s).",
			len(replicas), factor)
	}
	if len(pl.active(replicas)) == 0 {
		return wire.Errorf(kerr.InvalidReplicaAssignment,
			"All brokers specified in the manual partition assignment for partition %d are fenced or in controlled shutdown.", index)
	}
	return nil
}

func (pl *placer) active(replicas []metadata.BrokerID) []metadata.BrokerID {
	return slices.DeleteFunc(slices.Clone(replicas), func(id metadata.BrokerID) bool { return !pl.byID[id].active })
}

// newPartitions returns the records of a topic's partitions from first on.
func (pl *placer) newPartitions(topic metadata.UUID, first int32, assignments [][]metadata.BrokerID) []metadata.Record {
	records := make([]metadata.Record, len(assignments))
	for i, replicas := range assignments {
		isr := pl.active(replicas)
		records[i] = metadata.SetPartition{Topic: topic, Index: first + int32(i), State: metadata.Partition{
			Replicas: replicas, ISR: isr, Leader: firstLeader(pl.img, isr),
			// A broker that missed a restore may hold an earlier partition of this number.
			LeaderEpoch: pl.img.Generation().FirstEpoch,
		}}
	}
	return records
}
