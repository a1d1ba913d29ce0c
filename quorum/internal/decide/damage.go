package decide

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// Damages is which replicas await repair, by each broker's latest word.
// It is not replicated: brokers tell a new controller again.
type Damages map[metadata.BrokerID]brokerDamage

type brokerDamage struct {
	epoch      metadata.BrokerEpoch
	partitions map[metadata.PartitionID]bool
}

// Set replaces what a broker has said before.
func (d Damages) Set(img *metadata.Image, report wire.DamageReport) error {
	broker, epoch := metadata.BrokerID(report.BrokerID), metadata.BrokerEpoch(report.BrokerEpoch)
	if err := CheckBroker(img, broker, epoch); err != nil {
		return err
	}
	d[broker] = brokerDamage{epoch, map[metadata.PartitionID]bool{}}
	for _, p := range report.Partitions {
		if id := (metadata.PartitionID{Topic: p.TopicID, Index: p.Partition}); img.Partition(id) != nil {
			d[broker].partitions[id] = true
		}
	}
	return nil
}

func (d Damages) has(img *metadata.Image, broker metadata.BrokerID, id metadata.PartitionID) bool {
	b := img.Broker(broker)
	return b != nil && b.Epoch == d[broker].epoch && d[broker].partitions[id]
}

// Unblock replaces the leaders that alone hold a damaged batch. Any in-sync replica has all that
// is committed, and as its follower the old leader cuts the batch off.
func (d Damages) Unblock(img *metadata.Image, report wire.DamageReport) (records []metadata.Record) {
	leader, seen := metadata.BrokerID(report.BrokerID), map[metadata.PartitionID]bool{}
	for _, damaged := range report.Partitions {
		id := metadata.PartitionID{Topic: damaged.TopicID, Index: damaged.Partition}
		p := img.Partition(id)
		if !damaged.Blocked || seen[id] || p == nil || p.Leader != leader || p.LeaderEpoch != metadata.LeaderEpoch(damaged.LeaderEpoch) {
			continue
		}
		seen[id] = true
		c, others := changeByID(img, id), without(p.ISR, leader)
		whole := slices.DeleteFunc(slices.Clone(others), func(broker metadata.BrokerID) bool { return d.has(img, broker, id) })
		if c.Leader = c.firstActive(whole); c.Leader == metadata.NoBroker {
			c.Leader = c.firstActive(others)
		}
		if c.Leader != metadata.NoBroker {
			records = append(records, c.record())
		}
	}
	return records
}

// checkRemoval refuses to delete replicas while one that stays may need them. A move that adds
// a replica needs no such check: that one joins the ISR only with a good copy of everything.
func (d Damages) checkRemoval(img *metadata.Image, id metadata.PartitionID, staying []metadata.BrokerID) error {
	at := slices.IndexFunc(staying, func(broker metadata.BrokerID) bool { return d.has(img, broker, id) })
	if at < 0 {
		return nil
	}
	return wire.Errorf(kerr.InvalidReplicaAssignment,
		"The replica on broker %d is damaged, and one that would be removed may hold the only good copy. See `kctl cluster health`.", staying[at])
}
