package batch

import (
	"fmt"
	"math"
)

// maxRecordErrors keeps a small compressed batch from drawing a huge reply.
const maxRecordErrors = 100

// survey is what validation learns from one pass over a batch's records.
type survey struct {
	base, earliest, latest int64 // the base timestamp, and the acceptable range
	// A null key has a negative size.
	minKeyBytes, maxRecordBytes int

	maxTimestamp      int64
	misnumbered       bool
	untimely, keyless int
	expandedBytes     int
	faults            []RecordError
}

func (s *survey) walk(b Batch, maxExpandedBytes int) error {
	c := newCursor(b, maxExpandedBytes, true)
	defer c.close()
	for count := b.RecordCount(); c.err == nil; c.index++ {
		c.more()
		if c.chunk, c.index = s.sprint(c.chunk, c.index, count); c.index == count {
			break
		}
		s.step(&c)
	}
	err := c.finish()
	if c.source != nil {
		s.expandedBytes = c.source.expanded
	}
	if err != nil {
		return err
	}
	return s.verdict(b.RecordCount())
}

// verdict lists the records at fault. As in Kafka, a bad time decides the kind.
func (s *survey) verdict(count int32) error {
	switch {
	case s.untimely > 0:
		message := fmt.Sprintf("%d of the batch's %d records are outside the allowed time; the first fault: %s", s.untimely, count, s.faults[0].Message)
		return &Error{Kind: InvalidTimestamp, Message: message, Records: s.faults}
	case s.keyless > 0:
		message := fmt.Sprintf("%d of the batch's %d records have no key, which a compacted topic needs", s.keyless, count)
		return &Error{Kind: InvalidRecord, Message: message, Records: s.faults}
	}
	return nil
}

// step reads one record with care.
func (s *survey) step(c *cursor) {
	length := c.length()
	if length > s.maxRecordBytes {
		c.malformed("expands to %d bytes; max.decompressed.message.bytes is %d", length, s.maxRecordBytes)
	}
	var r Record
	if c.body(&r, length, 0); c.err != nil {
		return
	}
	timestamp := s.base + r.Timestamp
	s.maxTimestamp = max(s.maxTimestamp, timestamp)
	s.misnumbered = s.misnumbered || r.Offset != int64(c.index)
	switch {
	case r.Key == nil && s.minKeyBytes == 0:
		if s.keyless++; len(s.faults) < maxRecordErrors {
			s.faults = append(s.faults, RecordError{Index: c.index, Message: "the record has no key, and the topic is compacted"})
		}
	case !s.allows(timestamp):
		if s.untimely++; len(s.faults) < maxRecordErrors {
			s.noteTime(c.index, timestamp)
		}
	}
}

func (s *survey) noteTime(index int32, timestamp int64) {
	side, limit, setting := "after", s.latest, "message.timestamp.after.max.ms"
	if timestamp < s.earliest {
		side, limit, setting = "before", s.earliest, "message.timestamp.before.max.ms"
	}
	s.faults = append(s.faults, RecordError{
		Index:   index,
		Message: fmt.Sprintf("timestamp %d is %s %d, the limit set by %s", timestamp, side, limit, setting),
	})
}

func (s *survey) allows(timestamp int64) bool {
	return timestamp >= s.earliest && timestamp <= s.latest || timestamp == NoTimestamp
}

// sprint is the hot path. It passes over records that are faultless, whole in
// chunk and free of long numbers, and stops at the first that is not, which the
// cursor then reads with care.
func (s *survey) sprint(chunk []byte, index, count int32) (rest []byte, next int32) {
	maxTimestamp, start := s.maxTimestamp, 0
	for ; index < count; index++ {
		length, at := shortVarint(chunk, start)
		end := at + length
		timestampDelta, at := shortVarint(chunk, at+1) // After the attributes.
		offsetDelta, at := shortVarint(chunk, at)
		keyBytes, at := shortVarint(chunk, at)
		valueBytes, at := shortVarint(chunk, at+max(keyBytes, 0))
		headers, at := shortVarint(chunk, at+max(valueBytes, 0))
		if headers != 0 {
			at = skipHeaders(chunk, at, headers)
		}
		timestamp := s.base + int64(timestampDelta)
		if at != end || at > len(chunk) || offsetDelta != int(index) || !s.allows(timestamp) ||
			keyBytes < s.minKeyBytes || length > s.maxRecordBytes {
			break
		}
		maxTimestamp, start = max(maxTimestamp, timestamp), end
	}
	s.maxTimestamp = maxTimestamp
	return chunk[start:], index
}

// lost is a position past any chunk, which stays so when lengths are added to it.
const lost = math.MaxInt / 2

// shortVarint decodes up to four bytes at b[at], and returns the position after
// them, or lost. It is small enough to be inlined.
func shortVarint(b []byte, at int) (v, next int) {
	for shift := 0; uint(at) < uint(len(b)) && shift < 28; shift += 7 {
		c := int(b[at])
		at++
		if v |= c & 0x7f << (shift & 31); c < 0x80 {
			return v>>1 ^ -(v & 1), at
		}
	}
	return 0, lost
}

func skipHeaders(chunk []byte, at, count int) int {
	for ; count > 0 && at < len(chunk); count-- {
		keyBytes, next := shortVarint(chunk, at)
		if keyBytes < 0 {
			return lost
		}
		valueBytes, next := shortVarint(chunk, next+keyBytes)
		at = next + max(valueBytes, 0)
	}
	if count != 0 {
		return lost
	}
	return at
}
