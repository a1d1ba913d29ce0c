package metadata

import (
	"bytes"
	"cmp"
	"slices"
)

// Delta says what differs between an image and a later one. Its lists have no
// repeats, and only Brokers and DeletedTopics name anything that the later image lacks.
type Delta struct {
	// Reset says to treat everything as changed; the other fields are then empty.
	// It is set for the first image and after a snapshot.
	Reset bool
	// Brokers registered, changed state or were unregistered.
	Brokers []BrokerID
	// Partitions were created or changed, or got another Remote. Those of one topic are adjacent.
	Partitions []PartitionID
	// DeletedTopics are as they were when deleted.
	DeletedTopics []*Topic
	// TopicConfigs lists the topics whose settings changed after their creation.
	TopicConfigs []UUID
	// NodeConfigs says that a cluster default or a broker's setting changed.
	NodeConfigs bool
	// Features says that a feature's level changed.
	Features bool
}

// Merge returns the one delta that spans d and those that follow it.
func (d Delta) Merge(later ...Delta) Delta {
	if len(later) == 0 {
		return d
	}
	var all Delta
	for _, next := range append([]Delta{d}, later...) {
		if next.Reset {
			return Delta{Reset: true}
		}
		all.Brokers = append(all.Brokers, next.Brokers...)
		all.Partitions = append(all.Partitions, next.Partitions...)
		all.DeletedTopics = append(all.DeletedTopics, next.DeletedTopics...)
		all.TopicConfigs = append(all.TopicConfigs, next.TopicConfigs...)
		all.NodeConfigs = all.NodeConfigs || next.NodeConfigs
		all.Features = all.Features || next.Features
	}
	all.tidy()
	return all
}

// tidy removes repeats, and changes to topics that were then deleted.
func (d *Delta) tidy() {
	deleted := make(map[UUID]bool, len(d.DeletedTopics))
	for _, t := range d.DeletedTopics {
		deleted[t.ID] = true
	}
	slices.Sort(d.Brokers)
	d.Brokers = slices.Compact(d.Brokers)

	slices.SortFunc(d.TopicConfigs, compareUUIDs)
	d.TopicConfigs = slices.DeleteFunc(slices.Compact(d.TopicConfigs), func(id UUID) bool { return deleted[id] })

	slices.SortFunc(d.Partitions, func(a, b PartitionID) int {
		return cmp.Or(compareUUIDs(a.Topic, b.Topic), cmp.Compare(a.Index, b.Index))
	})
	d.Partitions = slices.DeleteFunc(slices.Compact(d.Partitions), func(id PartitionID) bool { return deleted[id.Topic] })
}

func compareUUIDs(a, b UUID) int { return bytes.Compare(a[:], b[:]) }

// Publisher is a part of a broker that acts on metadata.
type Publisher interface {
	// Publish gives the newest image, and what changed since the last call.
	Publish(img *Image, d Delta)
}
