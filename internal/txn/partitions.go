package txn

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/metadata"
)

// A partition goes by its topic's name, as it does in Kafka's records and requests.
type partition struct {
	topic string
	index int32
}

func comparePartitions(a, b partition) int {
	return cmp.Or(cmp.Compare(a.topic, b.topic), cmp.Compare(a.index, b.index))
}

// in returns the partition's state, or nil if the image has no such partition.
func (p partition) in(img *metadata.Image) *metadata.Partition {
	if topic := img.Topic(p.topic); topic != nil {
		return topic.Partition(p.index)
	}
	return nil
}

// A partitionSet is sorted, has no repeats, and is never changed.
type partitionSet []partition

// setOf takes over the slice.
func setOf(partitions []partition) partitionSet {
	slices.SortFunc(partitions, comparePartitions)
	return slices.Compact(partitions)
}

func (s partitionSet) has(p partition) bool {
	_, found := slices.BinarySearchFunc(s, p, comparePartitions)
	return found
}

func (s partitionSet) with(more []partition) partitionSet { return setOf(slices.Concat(s, more)) }

func (s partitionSet) without(gone partitionSet) partitionSet {
	return slices.DeleteFunc(slices.Clone(s), gone.has)
}

// topicList is the shape in which kmsg's types list a topic's partitions.
type topicList = struct {
	Topic       string
	Partitions  []int32
	UnknownTags kmsg.Tags
}

func byTopic[T ~topicList](s partitionSet) (topics []T) {
	indexes, from := make([]int32, len(s)), 0
	for i, p := range s {
		indexes[i] = p.index
		if next := i + 1; next == len(s) || s[next].topic != p.topic {
			topics = append(topics, T(topicList{Topic: p.topic, Partitions: indexes[from:next:next]}))
			from = next
		}
	}
	return topics
}

func flatten[T ~topicList](topics []T) partitionSet {
	var partitions []partition
	for _, topic := range topics {
		for _, index := range topicList(topic).Partitions {
			partitions = append(partitions, partition{topicList(topic).Topic, index})
		}
	}
	return setOf(partitions)
}
