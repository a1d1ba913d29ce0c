package segment

import (
	"errors"
	"math"
)

// ScanAt returns a scanner whose current batch is the first that ends after
// offset. If there is none, found is false and the scanner is at the segment's end.
// Unless there is an error, the caller must Close the scanner.
func (v *View) ScanAt(offset int64) (s *Scanner, found bool, err error) {
	entry, _, err := v.Index.offsets.last(v, offsetLayout, func(e entry) bool { return v.Base+e.offset <= offset })
	if err != nil {
		return nil, false, err
	}
	s = v.Scan(entry.value)
	s.past = max(s.past, offset)
	found = s.Next()
	if entry != noOffsetEntry && (!found || s.position != entry.value || s.Header.LastOffset() != v.Base+entry.offset) {
		if err = s.Err(); err == nil || IsCorruption(err) {
			err = ErrBadIndex
		}
		s.Close()
		return nil, false, err
	}
	passed := int64(-1)
	for found && s.Header.LastOffset() < offset {
		passed = s.position
		found = s.Next()
	}
	err = s.Err()
	// A gap is believed only if the batch before it is sound, or a bad length would hide records.
	if err == nil && passed >= 0 && offset < v.End && (!found || s.Header.BaseOffset() > offset) {
		err = v.verifyAt(passed)
	}
	// A last offset that has grown would have this batch taken for a later one.
	if err == nil && found && s.Header.BaseOffset() < offset && v.End > 0 && s.overlaps() {
		err = s.Verify()
	}
	if err != nil {
		s.Close()
		return nil, false, err
	}
	return s, found, nil
}

func (v *View) verifyAt(position int64) error {
	s := v.Scan(position)
	defer s.Close()
	if !s.Next() {
		return s.Err()
	}
	return s.Verify()
}

// Locate returns the position and size of the first batch that ends after
// offset. If there is none they are the segment's size and 0.
func (v *View) Locate(offset int64) (position, size int64, err error) {
	s, found, err := v.ScanAt(offset)
	if err != nil {
		return 0, 0, err
	}
	defer s.Close()
	if !found {
		return v.Size, 0, nil
	}
	return s.position, int64(s.Header.Size()), nil
}

// OffsetAfter returns an offset that is past every batch that starts before a position.
func (v *View) OffsetAfter(position int64) (int64, error) {
	near, _, err := v.Index.offsets.last(v, offsetLayout, func(e entry) bool { return e.value < position })
	if err != nil {
		return math.MaxInt64, err
	}
	s, found, err := v.ScanAt(v.Base + near.offset)
	if err != nil {
		return math.MaxInt64, err
	}
	defer s.Close()
	for ; found; found = s.Next() {
		if s.following >= position {
			return s.Header.NextOffset(), nil
		}
	}
	return math.MaxInt64, s.Err()
}

// checkTimeEntry returns the position of the batch that an entry describes.
func (v *View) checkTimeEntry(e entry) (int64, error) {
	if e == noTimeEntry {
		return 0, nil
	}
	s, found, err := v.ScanAt(v.Base + e.offset)
	if bad, ok := errors.AsType[*CorruptionError](err); ok && bad.Known {
		return 0, ErrBadIndex
	} else if err != nil {
		return 0, err
	}
	defer s.Close()
	if !found || s.Header.LastOffset() != v.Base+e.offset || s.Header.MaxTimestamp() != e.value {
		return 0, ErrBadIndex
	}
	return s.position, nil
}

// scanAfterPeak scans from the last time entry that is wanted, or from the batch
// holding offset from if that is later. All earlier batches are older than the entry.
func (v *View) scanAfterPeak(from int64, wanted func(entry) bool) (*Scanner, error) {
	peak, _, err := v.Index.times.last(v, timeLayout, wanted)
	if err != nil {
		return nil, err
	}
	position, err := v.checkTimeEntry(peak)
	if err == nil && from > v.Base+peak.offset {
		position, _, err = v.Locate(from)
	}
	if err != nil {
		return nil, err
	}
	return v.Scan(position), nil
}

// ScanFromTime skips batches that are older than timestamp or end before offset from.
func (v *View) ScanFromTime(timestamp, from int64) (*Scanner, error) {
	return v.scanAfterPeak(from, func(e entry) bool { return e.value <= timestamp })
}

// ScanForNewest skips batches that cannot hold the largest timestamp between two offsets.
func (v *View) ScanForNewest(from, upTo int64) (*Scanner, error) {
	return v.scanAfterPeak(from, func(e entry) bool { return v.Base+e.offset < upTo })
}
