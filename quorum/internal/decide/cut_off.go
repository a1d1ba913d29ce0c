package decide

import (
	"slices"

	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// Links is what brokers have lately said of who answers them, by sender.
type Links map[metadata.BrokerID]wire.LinkReport

func processOf(b *metadata.Broker) wire.Registration {
	return wire.Registration{ID: int32(b.ID), Epoch: int64(b.Epoch)}
}

// CutFrom lists, in order, the active brokers that cannot reach a broker. What was said
// by an earlier process, or of one, does not count.
func (l Links) CutFrom(img *metadata.Image, id metadata.BrokerID) []metadata.BrokerID {
	var cut []metadata.BrokerID
	target := img.Broker(id)
	for from, report := range l {
		if b := img.Broker(from); from != id && target != nil && b.Active() && report.From == processOf(b) &&
			slices.Contains(report.Unreachable, processOf(target)) {
			cut = append(cut, from)
		}
	}
	slices.Sort(cut)
	return cut
}

// Depose takes from a broker the partitions whose followers cannot reach it, where they
// would do better without it. It also leaves the ISRs in which it would hold up writes
// until replica.lag.time.max.ms. The reports decide only whether that is worth doing:
// the successor holds every committed record, as after a fencing, whatever they say.
func Depose(img *metadata.Image, links Links, leader metadata.BrokerID) []metadata.Record {
	// One broker's word does not tell which end of the link is at fault.
	cut := links.CutFrom(img, leader)
	if len(cut) < 2 {
		return nil
	}
	backers := map[metadata.BrokerID][]metadata.BrokerID{}
	for _, id := range cut {
		for _, other := range cut {
			if other != id && slices.Contains(links[other].Reached, processOf(img.Broker(id))) {
				backers[id] = append(backers[id], other)
			}
		}
	}
	if len(backers) == 0 {
		return nil
	}
	unfollowable := slices.DeleteFunc(slices.Clone(cut), func(id metadata.BrokerID) bool {
		return len(backers[id]) == 0 || !slices.Contains(links.CutFrom(img, id), leader)
	})
	var records []metadata.Record
	for t := range img.Topics() {
		for i, p := range t.Partitions() {
			switch {
			case p.Leader == leader:
				c := changeOf(img, t, i)
				if successor := c.successor(cut, backers); successor != metadata.NoBroker {
					c.handOver(successor)
					records = append(records, c.record())
				}
			case slices.Contains(unfollowable, p.Leader) && slices.Contains(p.ISR, leader) && len(p.ISR) > img.MinISR(t, p):
				c := changeOf(img, t, i)
				c.setISR(without(p.ISR, leader))
				records = append(records, c.record())
			}
		}
	}
	return records
}

// successor is NoBroker unless the leader is left with too few replicas, and another would have
// enough. backers gives, for each broker that is cut from the leader, those like it that reach it.
func (c *change) successor(cut []metadata.BrokerID, backers map[metadata.BrokerID][]metadata.BrokerID) metadata.BrokerID {
	minISR := c.img.MinISR(c.topic, c.old)
	if c.countServing(without(c.Replicas, cut...)) >= max(minISR, 2) {
		return metadata.NoBroker
	}
	for _, electable := range [][]metadata.BrokerID{c.ISR, c.ELR} {
		backed := slices.DeleteFunc(slices.Clone(electable), func(id metadata.BrokerID) bool {
			return len(backers[id]) == 0 || 1+c.countServing(backers[id]) < minISR
		})
		if id := c.firstActive(backed); id != metadata.NoBroker {
			return id
		}
	}
	return metadata.NoBroker
}

func (c *change) countServing(some []metadata.BrokerID) (n int) {
	for _, id := range some {
		if slices.Contains(c.Replicas, id) && c.serves(id) {
			n++
		}
	}
	return n
}

// handOver gives the lead to a member of the ISR or the ELR. The leader leaves the ISR, or writes would wait for it.
func (c *change) handOver(successor metadata.BrokerID) {
	if slices.Contains(c.ISR, successor) {
		c.setISR(without(c.ISR, c.Leader))
	} else {
		c.setISR([]metadata.BrokerID{successor})
	}
	c.Leader = successor
}

// Unwanted reports whether a partition should stay away from its preferred replica for now.
type Unwanted func(*metadata.Partition) bool

// Unreachable holds where a follower that is in sync cannot reach the preferred replica.
// That one may well be in sync itself, if the fault is one-way.
func (l Links) Unreachable(img *metadata.Image) Unwanted {
	cut := map[metadata.BrokerID][]metadata.BrokerID{}
	for b := range img.Brokers() {
		cut[b.ID] = l.CutFrom(img, b.ID)
	}
	return func(p *metadata.Partition) bool {
		return slices.ContainsFunc(cut[p.Replicas[0]], func(id metadata.BrokerID) bool { return slices.Contains(p.ISR, id) })
	}
}
