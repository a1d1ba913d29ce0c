package segment

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"github.com/kontiki-log/kontiki/internal/batch"
)

// bufferedEntries is how many offset entries gather before they are worth a write.
const bufferedEntries = 256

// Index is both indexes of a segment, and what is known of its batches.
type Index struct {
	// Next is the offset after the last batch, or the base of an empty segment.
	Next int64
	// FirstTimestamp is the largest in the first batch; MaxTimestamp, in any that
	// has records. A batch that compaction has emptied still states a time.
	FirstTimestamp, MaxTimestamp int64

	hasRecords       bool
	offsets, times   table
	indexedTimestamp int64 // Of the last time entry.
	indexedPosition  int32 // Of the last offset entry.
	peakOffset       int32 // The relative last offset of the first batch with MaxTimestamp.
}

// NewIndex returns the index of an empty segment.
func NewIndex(base int64) *Index {
	return &Index{Next: base, FirstTimestamp: NoTimestamp, MaxTimestamp: NoTimestamp, indexedTimestamp: NoTimestamp}
}

// Clone returns a copy that later changes do not disturb.
func (x *Index) Clone() *Index {
	c := *x
	c.offsets.pending, c.times.pending = slices.Clone(x.offsets.pending), slices.Clone(x.times.pending)
	return &c
}

// Add notes the batch at a position, and indexes it if the last entry is more
// than interval bytes back.
func (x *Index) Add(base int64, b batch.Batch, position int64, interval int) {
	relative := int32(b.LastOffset() - base)
	x.Next = b.NextOffset()
	if position == 0 {
		x.FirstTimestamp = b.MaxTimestamp()
	}
	x.hasRecords = x.hasRecords || b.RecordCount() > 0
	if b.MaxTimestamp() > x.MaxTimestamp && b.RecordCount() > 0 {
		x.MaxTimestamp, x.peakOffset = b.MaxTimestamp(), relative
	}
	if position-int64(x.indexedPosition) > int64(interval) {
		x.indexedPosition = int32(position)
		x.offsets.pending = binary.BigEndian.AppendUint32(x.offsets.pending, uint32(relative))
		x.offsets.pending = binary.BigEndian.AppendUint32(x.offsets.pending, uint32(position))
		x.IndexPeak()
	}
}

// IndexPeak gives the largest timestamp a time entry if it has none. The time
// index of a closed segment ends with one.
func (x *Index) IndexPeak() {
	if x.MaxTimestamp > x.indexedTimestamp {
		x.indexedTimestamp = x.MaxTimestamp
		x.times.pending = binary.BigEndian.AppendUint64(x.times.pending, uint64(x.MaxTimestamp))
		x.times.pending = binary.BigEndian.AppendUint32(x.times.pending, uint32(x.peakOffset))
	}
}

// Room is how many more entries fit in files of at most maxBytes, keeping one for IndexPeak.
func (x *Index) Room(maxBytes int) int {
	return min(maxBytes/offsetLayout.width-x.offsets.len(offsetLayout), maxBytes/timeLayout.width-1-x.times.len(timeLayout))
}

// Summary is what an Index knows of its segment as a whole.
type Summary struct {
	Next, FirstTimestamp, MaxTimestamp int64
	HasRecords                         bool
	IndexBytes                         int64 // Of the larger index.
}

// Summary describes the segment.
func (x *Index) Summary() Summary {
	indexBytes := max(x.offsets.len(offsetLayout)*offsetLayout.width, x.times.len(timeLayout)*timeLayout.width)
	return Summary{x.Next, x.FirstTimestamp, x.MaxTimestamp, x.hasRecords, int64(indexBytes)}
}

// WriteDue reports whether enough entries have gathered, or the first, which
// brings the files into being.
func (x *Index) WriteDue() bool {
	pending := len(x.offsets.pending) / offsetLayout.width
	return pending >= bufferedEntries || pending > 0 && !x.offsets.inStep
}

// Written reports whether the files hold exactly the index.
func (x *Index) Written() bool { return x.offsets.written() && x.times.written() }

// DropBuffers frees the memory kept for new entries.
func (x *Index) DropBuffers() {
	if x.Written() {
		x.offsets.pending, x.times.pending = nil, nil
	}
}

// WriteIndex brings the index files up to date, and syncs nothing.
func (v *View) WriteIndex() error {
	if err := v.Index.offsets.write(v, offsetLayout); err != nil {
		return err
	}
	return v.Index.times.write(v, timeLayout)
}

// AdoptIndex sets Index to the entries in the files, unchecked. Only Resume may follow.
func (v *View) AdoptIndex() error {
	v.Index = NewIndex(v.Base)
	return errors.Join(v.Index.offsets.measure(v, offsetLayout), v.Index.times.measure(v, timeLayout))
}

// Resume makes Index describe the first Size bytes, which hold the offsets
// before upTo. It keeps the entries that it can and scans the batches after
// them, checking the CRCs from the last offset entry on. rebuilt says that the
// entries were no good. After a CorruptionError, Index covers what came before.
func (v *View) Resume(upTo int64, interval int) (rebuilt bool, err error) {
	defer func(past int64) { v.Past = past }(v.Past)
	v.Past = math.MaxInt64
	position, err := v.rewind(upTo)
	if rebuilt = errors.Is(err, ErrBadIndex) || IsCorruption(err); rebuilt {
		v.Index, position = NewIndex(v.Base), 0
	} else if err != nil {
		return false, err
	}
	checkFrom := int64(v.Index.indexedPosition)
	s := v.Scan(position)
	defer s.Close()
	for s.CheckCRC = position >= checkFrom; s.Next(); s.CheckCRC = s.following >= checkFrom {
		v.Index.Add(v.Base, s.Header, s.position, interval)
	}
	v.Index.Next = max(v.Index.Next, s.nextOffset) // It may end with a hole.
	return rebuilt, s.Err()
}

// rewind drops the entries from upTo on, and returns the position from which
// batches must be added again.
func (v *View) rewind(upTo int64) (int64, error) {
	x := v.Index
	below := func(e entry) bool { return v.Base+e.offset < upTo }
	lastOffset, offsets, err := x.offsets.last(v, offsetLayout, below)
	if err != nil {
		return 0, err
	}
	peak, times, err := x.times.last(v, timeLayout, below)
	if err != nil {
		return 0, err
	}
	x.offsets.keep(offsetLayout, offsets)
	x.times.keep(timeLayout, times)
	if lastOffset != noOffsetEntry {
		if position, _, err := v.Locate(v.Base + lastOffset.offset); err != nil {
			return 0, err
		} else if position != lastOffset.value {
			return 0, ErrBadIndex
		}
	}
	// The time index may have lost its end, so only a scan from its last entry
	// proves the largest timestamp.
	peakPosition, err := v.checkTimeEntry(peak)
	if err != nil {
		return 0, err
	}
	x.Next, x.FirstTimestamp, x.hasRecords = v.Base, NoTimestamp, peak != noTimeEntry
	x.indexedPosition, x.peakOffset = int32(lastOffset.value), int32(peak.offset)
	x.indexedTimestamp, x.MaxTimestamp = peak.value, peak.value
	position := min(lastOffset.value, peakPosition)
	if position == 0 {
		return 0, nil
	}
	first := v.Scan(0)
	defer first.Close()
	if first.Next() && first.position == 0 {
		x.FirstTimestamp = first.Header.MaxTimestamp()
	}
	return position, first.Err()
}

// Extend adds to Index the batches from a position on.
func (v *View) Extend(position int64, interval int) error {
	s := v.Scan(position)
	defer s.Close()
	for s.Next() {
		v.Index.Add(v.Base, s.Header, s.position, interval)
	}
	return s.Err()
}
