package metadata

import "iter"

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
