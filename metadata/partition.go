package metadata

import (
	"errors"
	"fmt"
	"slices"
)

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
