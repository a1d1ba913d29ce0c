package logstore

import "sort"

// tailBatches bounds the memory that a busy log spends on its tail.
const tailBatches = 2048

// tail is where the latest batches of the active segment lie, so that readers
// who keep up need no system call to find them. An idle log has none.
type tail struct {
	from    int64 // The end of the log before the first of the batches.
	batches []tailBatch
	// writtenBack is the position up to which write-back has been asked for.
	writtenBack int64
}

type tailBatch struct{ lastOffset, position int32 } // The offset is relative to the segment.

func (t *tail) add(base, lastOffset, position int64) {
	if len(t.batches) == tailBatches {
		const dropped = tailBatches / 2
		t.from = base + int64(t.batches[dropped-1].lastOffset) + 1
		t.batches = t.batches[:copy(t.batches, t.batches[dropped:])]
	}
	t.batches = append(t.batches, tailBatch{int32(lastOffset - base), int32(position)})
}

func (t *tail) covers(offset int64) bool { return t != nil && offset >= t.from }

// locate is segment.View.Locate for an offset that the tail covers.
func (t *tail) locate(s *logSegment, offset int64) (position, size int64) {
	i := sort.Search(len(t.batches), func(i int) bool { return s.base+int64(t.batches[i].lastOffset) >= offset })
	if i == len(t.batches) {
		return s.size, 0
	}
	position, end := int64(t.batches[i].position), s.size
	if i+1 < len(t.batches) {
		end = int64(t.batches[i+1].position)
	}
	return position, end - position
}
