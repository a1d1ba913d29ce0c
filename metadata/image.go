package metadata

import (
	"cmp"
	"iter"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	iradix "github.com/hashicorp/go-immutable-radix/v2"
)

// maxDeletionsRemembered bounds the memory behind WasDeleted, at 1 MiB.
const maxDeletionsRemembered = 1 << 16

// Image is the whole of a cluster's metadata at one offset.
type Image struct {
	offset    int64
	lastEntry UUID

	clusterID       string
	generation      Generation
	features        map[string]int16
	featuresEpoch   int64
	voters          []Voter   // By ID.
	brokers         []*Broker // By ID.
	lastBrokerEpoch BrokerEpoch
	nextProducerID  int64
	nodeConfigs     map[BrokerID]map[string]string // NoBroker has the cluster defaults.
	groupConfigs    *iradix.Tree[map[string]string]
	topics          topicTable
	deleted         []UUID // Oldest first.
	leases          map[BrokerID]*Lease
	roll            *Roll
	plan            *Plan
	queue           moveQueue
	acls            ACLs
	credentials     Credentials
	quotas          ClientQuotas
	remotes         *iradix.Tree[*Remote]

	// Indexes, derived from topics.
	dotted     *iradix.Tree[string] // Names that hold a '.', by collisionKey.
	marked     [markKinds]*iradix.Tree[struct{}]
	loads      map[BrokerID]Load
	partitions int
}

// Empty is the image before the first entry.
func Empty() *Image {
	img := &Image{
		groupConfigs: iradix.New[map[string]string](),
		topics:       topicTable{byID: iradix.New[int32](), byName: iradix.New[int32]()},
		dotted:       iradix.New[string](),
		acls:         ACLs{rules: iradix.New[[]ACLRule](), patterns: iradix.New[int]()},
		credentials:  Credentials{iradix.New[*ScramCredential]()},
		quotas:       ClientQuotas{iradix.New[ClientQuota]()},
		remotes:      iradix.New[*Remote](),
	}
	for m := range markKinds {
		img.marked[m] = iradix.New[struct{}]()
	}
	return img
}

// Offset is the next metadata offset: everything before it is in the image.
func (img *Image) Offset() int64 { return img.offset }

// LastEntry is the ID of the last entry that took effect, and so the parent of the next.
func (img *Image) LastEntry() UUID { return img.lastEntry }

// ClusterID is empty until the first controller has set the cluster up.
func (img *Image) ClusterID() string { return img.clusterID }

// Features holds the level of each feature that is on.
func (img *Image) Features() map[string]int16 { return img.features }

// FeaturesEpoch grows whenever a feature's level changes.
func (img *Image) FeaturesEpoch() int64 { return img.featuresEpoch }

// Broker returns a broker's registration, or nil if there is none.
func (img *Image) Broker(id BrokerID) *Broker {
	if i, ok := img.findBroker(id); ok {
		return img.brokers[i]
	}
	return nil
}

func (img *Image) findBroker(id BrokerID) (int, bool) {
	return slices.BinarySearchFunc(img.brokers, id, func(b *Broker, id BrokerID) int { return cmp.Compare(b.ID, id) })
}

// Brokers yields every registered broker, fenced or not, by ID.
func (img *Image) Brokers() iter.Seq[*Broker] { return slices.Values(img.brokers) }

// NextBrokerEpoch is higher than any epoch that a broker has had.
func (img *Image) NextBrokerEpoch() BrokerEpoch { return img.lastBrokerEpoch + 1 }

// NextProducerID is the first producer ID that no broker has been given.
func (img *Image) NextProducerID() int64 { return img.nextProducerID }

// PartitionCount is the number of partitions in all topics.
func (img *Image) PartitionCount() int { return img.partitions }

// Load counts the replicas assigned to a broker.
func (img *Image) Load(id BrokerID) Load { return img.loads[id] }

// ClusterConfig holds the settings that are the default for every broker.
func (img *Image) ClusterConfig() map[string]string { return img.nodeConfigs[NoBroker] }

// BrokerConfig holds the settings made for one broker.
func (img *Image) BrokerConfig(id BrokerID) map[string]string { return img.nodeConfigs[id] }

// GroupConfig holds the settings made for one group. It does not allocate.
func (img *Image) GroupConfig(id string) map[string]string {
	settings, _ := img.groupConfigs.Get(lookupKey(id))
	return settings
}

// ConfiguredGroups yields the IDs of the groups that have settings of their own, in order.
func (img *Image) ConfiguredGroups() iter.Seq[string] {
	return func(yield func(string) bool) {
		img.groupConfigs.Root().Walk(func(id []byte, _ map[string]string) bool { return !yield(string(id)) })
	}
}

// lookupKey is for a tree's Get, which only reads its key. A conversion would copy a long name to the heap.
func lookupKey(name string) []byte { return unsafe.Slice(unsafe.StringData(name), len(name)) }

// Topic returns the topic of that name, or nil. It does not allocate.
func (img *Image) Topic(name string) *Topic {
	return img.topics.at(img.topics.byName.Get(lookupKey(name)))
}

// TopicByID returns the topic with that ID, or nil. It does not allocate.
func (img *Image) TopicByID(id UUID) *Topic {
	return img.topics.at(img.topics.byID.Get(id[:]))
}

// CollidingTopic returns the topic whose name equals name once every '.' is
// read as '_', as it is in the names of Kafka's metrics; or nil.
func (img *Image) CollidingTopic(name string) *Topic {
	key := collisionKey(name)
	if dotted, ok := img.dotted.Get([]byte(key)); ok {
		return img.Topic(dotted)
	}
	return img.Topic(key)
}

func collisionKey(name string) string { return strings.ReplaceAll(name, ".", "_") }

// Topics yields every topic, by name.
func (img *Image) Topics() iter.Seq[*Topic] { return img.TopicsFrom("") }

// TopicsFrom yields the topics whose names do not sort before name, in order.
func (img *Image) TopicsFrom(name string) iter.Seq[*Topic] {
	return func(yield func(*Topic) bool) {
		it := img.topics.byName.Root().Iterator()
		it.SeekLowerBound([]byte(name))
		for {
			if _, slot, ok := it.Next(); !ok || !yield(img.topics.at(slot, ok)) {
				return
			}
		}
	}
}

// Partition returns a partition's state, or nil if there is no such partition.
func (img *Image) Partition(id PartitionID) *Partition {
	if t := img.TopicByID(id.Topic); t != nil {
		return t.Partition(id.Index)
	}
	return nil
}

// Leaderless yields the partitions that have no leader, without visiting the rest.
func (img *Image) Leaderless() iter.Seq[PartitionID] { return img.withMark(leaderless) }

// Displaced yields the partitions whose preferred replica is in the ISR but does
// not lead, without visiting the rest.
func (img *Image) Displaced() iter.Seq[PartitionID] { return img.withMark(displaced) }

// Reassigning yields the partitions that are being moved, without visiting the
// rest. Those of one topic are adjacent.
func (img *Image) Reassigning() iter.Seq[PartitionID] { return img.withMark(moving) }

func (img *Image) withMark(m mark) iter.Seq[PartitionID] {
	return func(yield func(PartitionID) bool) {
		it := img.marked[m].Root().Iterator()
		for {
			if id, _, ok := it.Next(); !ok || !img.TopicByID(UUID(id)).yieldMarked(m, yield) {
				return
			}
		}
	}
}

// WasDeleted reports whether a topic is among the last 65,536 that were deleted.
// It searches them all, so it is not for hot paths.
func (img *Image) WasDeleted(topic UUID) bool { return slices.Contains(img.deleted, topic) }

// MinISR is the min.insync.replicas in force for p: the topic's, else the
// cluster default, else 1, and never more than p's replication factor. A node's own file
// plays no part, since the ELR is safe only if leader and controller agree.
func (img *Image) MinISR(t *Topic, p *Partition) int {
	const name = "min.insync.replicas"
	text, ok := t.Config[name]
	if !ok {
		text, ok = img.ClusterConfig()[name]
	}
	if !ok {
		return 1
	}
	n, _ := strconv.Atoi(text) // Settings are validated before they are recorded.
	return max(1, min(n, p.ReplicationFactor()))
}
