package metadata

import (
	"cmp"
	"iter"
	"slices"
	"strings"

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

// ClusterID names the cluster. It is empty until the first controller has set the cluster up.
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

// WasDeleted reports whether a topic is among the last 65,536 that were deleted.
// It searches them all, so it is not for hot paths.
func (img *Image) WasDeleted(topic UUID) bool { return slices.Contains(img.deleted, topic) }
