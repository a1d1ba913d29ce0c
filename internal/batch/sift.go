package batch

import (
	"encoding/binary"
	"math"
)

// deleteHorizonFlag says that the base timestamp is the delete horizon (KIP-534).
const deleteHorizonFlag = 0x40

// DeleteHorizon is the time, in Unix milliseconds, from which compaction may
// remove the batch's tombstones, or its marker. A batch has none until it is first compacted.
func (b Batch) DeleteHorizon() (millis int64, ok bool) {
	return b.baseTimestamp(), b.flags()&deleteHorizonFlag != 0
}

// Entry is as much of a record as compaction judges it by.
type Entry struct {
	Offset    int64
	Key       []byte // Nil if it is null. It is valid only during the call that is given it.
	Tombstone bool
}

// Sifter takes records out of stored batches, whose CRCs the caller has checked.
// It reuses its buffers, so a batch that it returns is valid until the next call.
// The zero Sifter is ready for use.
type Sifter struct {
	spill, kept, rebased, out []byte
}

// Entries visits the records of b in order, for as long as visit returns true.
func (s *Sifter) Entries(b Batch, visit func(Entry) bool) error {
	return s.walk(b, func(e Entry, _ int64, _ []byte) bool { return visit(e) })
}

// walk also gives each record's timestamp delta, and its bytes after its length.
func (s *Sifter) walk(b Batch, visit func(e Entry, timestampDelta int64, body []byte) bool) error {
	// A leader has accepted the batch, perhaps under a higher limit than today's.
	c := newCursor(b, math.MaxInt32, false)
	defer c.close()
	for base, count := b.BaseOffset(), b.RecordCount(); c.index < count; c.index++ {
		var body []byte
		if length, at := shortVarint(c.chunk, 0); length >= 0 && length <= len(c.chunk)-at {
			body, c.chunk = c.chunk[at:at+length], c.chunk[at+length:]
		} else {
			body = c.take(c.length(), &s.spill)
		}
		e, timestampDelta, ok := readEntry(body)
		if !ok {
			c.malformed("ends before its value")
		}
		if c.err != nil {
			return c.err
		}
		if e.Offset += base; !visit(e, timestampDelta, body) {
			return nil
		}
	}
	return c.finish()
}

// readEntry gives the entry's offset as a delta.
func readEntry(body []byte) (e Entry, timestampDelta int64, ok bool) {
	timestampDelta, at := anyVarint(body, 1) // After the attributes.
	offsetDelta, at := anyVarint(body, at)
	keyBytes, at := anyVarint(body, at)
	if at > len(body) || keyBytes > int64(len(body)-at) {
		return Entry{}, 0, false
	}
	if keyBytes >= 0 {
		e.Key = body[at : at+int(keyBytes)]
	}
	valueBytes, at := anyVarint(body, at+len(e.Key))
	e.Offset, e.Tombstone = offsetDelta, valueBytes < 0
	return e, timestampDelta, at <= len(body)
}

// anyVarint is shortVarint for numbers of any length.
func anyVarint(b []byte, at int) (v int64, next int) {
	if at >= len(b) {
		return 0, lost
	}
	v, n := binary.Varint(b[at:])
	if n <= 0 {
		return 0, lost
	}
	return v, at + n
}

// Sift returns b with only the records that keep wants, and reports whether any
// of those is a tombstone or a marker. If so, and b has no delete horizon, it gets
// the one given, unless that is NoTimestamp. The result covers the same offsets and
// sequences. If nothing is to change, it is b itself and changed is false.
func (s *Sifter) Sift(b Batch, horizonMillis int64, keep func(Entry) bool) (sifted Batch, changed, tombstones bool, err error) {
	s.kept = s.kept[:0]
	count, newest := int32(0), int64(NoTimestamp)
	err = s.walk(b, func(e Entry, timestampDelta int64, body []byte) bool {
		if keep(e) {
			s.kept = append(binary.AppendVarint(s.kept, int64(len(body))), body...)
			count, newest, tombstones = count+1, max(newest, b.timestamp(timestampDelta)), tombstones || e.Tombstone || b.IsControl()
		}
		return true
	})
	_, stamped := b.DeleteHorizon()
	stamp := tombstones && !stamped && horizonMillis != NoTimestamp
	switch {
	case err != nil:
		return nil, false, false, err
	case count == b.RecordCount() && !stamp:
		return b, false, tombstones, nil
	case count == 0:
		return s.Empty(b), true, false, nil
	}
	out, records := Batch(append(s.out[:0], b[:HeaderBytes]...)), s.kept
	if stamp {
		records = s.rebase(b.baseTimestamp() - horizonMillis)
		out[atAttributes+1] |= deleteHorizonFlag
		binary.BigEndian.PutUint64(out[atBaseTimestamp:], uint64(horizonMillis))
	}
	binary.BigEndian.PutUint64(out[atMaxTimestamp:], uint64(newest))
	binary.BigEndian.PutUint32(out[atRecordCount:], uint32(count))
	s.out = b.Codec().appendCompressed(out, records)
	Batch(s.out).seal()
	return s.out, true, tombstones, nil
}

// rebase returns the kept records with shift added to their timestamp deltas.
func (s *Sifter) rebase(shift int64) []byte {
	s.rebased = s.rebased[:0]
	for rest := s.kept; len(rest) > 0; {
		length, at := anyVarint(rest, 0)
		body := rest[at : at+int(length)]
		rest = rest[at+int(length):]
		delta, after := anyVarint(body, 1)
		var buffer [1 + binary.MaxVarintLen64]byte
		head := binary.AppendVarint(append(buffer[:0], body[0]), delta+shift)
		s.rebased = binary.AppendVarint(s.rebased, int64(len(head)+len(body)-after))
		s.rebased = append(append(s.rebased, head...), body[after:]...)
	}
	return s.rebased
}

// Empty returns b without any record, as Kafka writes such a batch. It reads only b's header.
func (s *Sifter) Empty(b Batch) Batch {
	s.out = append(s.out[:0], b[:HeaderBytes]...)
	s.out[atAttributes+1] &^= codecMask | deleteHorizonFlag
	binary.BigEndian.PutUint64(s.out[atBaseTimestamp:], math.MaxUint64) // NoTimestamp.
	binary.BigEndian.PutUint32(s.out[atRecordCount:], 0)
	Batch(s.out).seal()
	return s.out
}
