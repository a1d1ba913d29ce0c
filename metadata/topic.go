package metadata

import (
	"errors"
	"fmt"
	"iter"
	"slices"
)

// Topic is a topic with its partitions.
type Topic struct {
	ID   UUID
	Name string
	// Config holds the settings that the topic overrides.
	Config map[string]string
	// Unconfirmed says that a restore may have got its settings wrong. Until an operator
	// has checked them, retention, compaction and unclean elections leave it alone.
	Unconfirmed bool

	chunks []*chunk // All but the last are full.
	count  int32
	marked markCounts
}

// chunkSize is how many partitions' pointers are copied to change one of them.
const chunkSize = 256

type chunk struct {
	partitions []*Partition
	marked     markCounts
}

// PartitionCount is the number of partitions.
func (t *Topic) PartitionCount() int32 { return t.count }

// Partition returns partition i, or nil if there is none.
func (t *Topic) Partition(i int32) *Partition {
	if i < 0 || i >= t.count {
		return nil
	}
	return t.chunks[i/chunkSize].partitions[i%chunkSize]
}

// Partitions yields every partition with its index, in order.
func (t *Topic) Partitions() iter.Seq2[int32, *Partition] {
	return func(yield func(int32, *Partition) bool) {
		for i := range t.count {
			if !yield(i, t.Partition(i)) {
				return
			}
		}
	}
}

// Partition is the state of one partition. Images share one pointer for as long
// as it is unchanged.
type Partition struct {
	// Replicas starts with the preferred leader.
	Replicas []BrokerID
	ISR      []BrokerID
	// ELR lists the eligible leader replicas (KIP-966): out of the ISR, yet sure
	// to hold every committed record.
	ELR []BrokerID
	// LastKnownELR lists those that would be in the ELR had they not crashed.
	LastKnownELR []BrokerID
	Leader       BrokerID
	LeaderEpoch  LeaderEpoch
	// Epoch is the partition epoch, which every change raises.
	Epoch int32
	// RemovalEpoch is the leader epoch that began when a move last removed a replica, or 0.
	// A broker that slept through the move learns from it that its log is no longer needed.
	RemovalEpoch LeaderEpoch
	// During a move (KIP-455), Adding lists the replicas that were not there before it, and
	// Removing those that will not be there after it. A change of target can put one in both.
	Adding   []BrokerID
	Removing []BrokerID
	// Throttle limits, in bytes a second, the brokers that copy to Adding. It is 0 for no limit, and once the move has ended.
	Throttle int64
	// Offline lists the replicas whose log directory has failed. Each stays here,
	// and out of the ISR and the ELR, until its broker registers again.
	Offline []BrokerID
	// LeastStart is an offset below which records were deleted, perhaps while the log that was
	// later elected as the most complete was away. Every leader moves its start up to it.
	LeastStart int64
}

// IsOffline reports whether a broker's replica is in a log directory that has failed.
func (p *Partition) IsOffline(id BrokerID) bool { return slices.Contains(p.Offline, id) }

// Moving reports whether a reassignment is under way.
func (p *Partition) Moving() bool { return len(p.Adding)+len(p.Removing) > 0 }

// ReplicationFactor leaves out the replicas that a move is adding.
func (p *Partition) ReplicationFactor() int { return len(p.Replicas) - len(p.Adding) }

// checkFollows reports why p cannot replace old, which is nil for a new partition.
func (p *Partition) checkFollows(old *Partition) error {
	if len(p.Replicas) == 0 {
		return errors.New("it has no replicas")
	}
	if !distinctSubset(p.Replicas, p.Replicas) {
		return fmt.Errorf("replicas %v name a broker twice", p.Replicas)
	}
	var buffer [8]BrokerID
	members := append(append(append(buffer[:0], p.ISR...), p.ELR...), p.LastKnownELR...)
	if !distinctSubset(members, p.Replicas) {
		return fmt.Errorf("ISR %v, ELR %v and last known ELR %v are not disjoint subsets of replicas %v",
			p.ISR, p.ELR, p.LastKnownELR, p.Replicas)
	}
	if !distinctSubset(p.Adding, p.Replicas) || !distinctSubset(p.Removing, p.Replicas) ||
		max(len(p.Adding), len(p.Removing)) == len(p.Replicas) {
		return fmt.Errorf("adding %v and removing %v are not proper subsets of replicas %v", p.Adding, p.Removing, p.Replicas)
	}
	if !distinctSubset(p.Offline, p.Replicas) || slices.ContainsFunc(members[:len(p.ISR)+len(p.ELR)], p.IsOffline) {
		return fmt.Errorf("offline %v are not among replicas %v, or are in ISR %v or ELR %v", p.Offline, p.Replicas, p.ISR, p.ELR)
	}
	if p.Leader != NoBroker && !slices.Contains(p.ISR, p.Leader) {
		return fmt.Errorf("leader %d is not in ISR %v", p.Leader, p.ISR)
	}
	if old != nil && (p.Epoch < old.Epoch || p.LeaderEpoch < old.LeaderEpoch) {
		return fmt.Errorf("leader epoch %d and partition epoch %d go back from %d and %d",
			p.LeaderEpoch, p.Epoch, old.LeaderEpoch, old.Epoch)
	}
	return nil
}

func distinctSubset(some, all []BrokerID) bool {
	for i, id := range some {
		if !slices.Contains(all, id) || slices.Contains(some[:i], id) {
			return false
		}
	}
	return true
}

// A mark is a condition for which the image can list partitions without visiting
// the rest. Chunks and topics count their marked partitions, so that marking a
// million of them at once takes no memory for each.
type mark int

const (
	leaderless mark = iota
	displaced       // Led by another replica, though the preferred one is in the ISR.
	moving
	markKinds
)

type markCounts [markKinds]int32

func (p *Partition) has(m mark) bool {
	switch m {
	case leaderless:
		return p.Leader == NoBroker
	case moving:
		return p.Moving()
	}
	return p.Leader != p.Replicas[0] && slices.Contains(p.ISR, p.Replicas[0])
}

// yieldMarked reports false if yield asked to stop.
func (t *Topic) yieldMarked(m mark, yield func(PartitionID) bool) bool {
	for n, c := range t.chunks {
		if c.marked[m] == 0 {
			continue
		}
		for i, p := range c.partitions {
			if p.has(m) && !yield(PartitionID{t.ID, int32(n*chunkSize + i)}) {
				return false
			}
		}
	}
	return true
}
