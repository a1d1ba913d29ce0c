package batch

import (
	"iter"
	"unsafe"
)

// Record is one record of a batch. A nil Key or Value is null, which differs from empty.
type Record struct {
	Offset     int64
	Timestamp  int64 // Unix milliseconds, or NoTimestamp
	Key, Value []byte
	Headers    []Header
}

// Header is a name and a value attached to a record. A nil Value is null.
type Header struct{ Key, Value []byte }

// Records yields the records of b, a whole batch whose CRC the caller trusts, as a
// consumer sees them. A record's slices are valid until the next is yielded. A
// fault is yielded last, as an *Error. Each iteration holds a decoder and one
// record in memory, so the caller bounds how many run at once.
func (b Batch) Records(maxExpandedBytes int) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		c := newCursor(b, maxExpandedBytes, false)
		defer c.close()
		// A header of two bytes takes far more once decoded.
		maxHeaders := max(maxExpandedBytes, ordinaryBytes) / int(unsafe.Sizeof(Header{}))
		var r Record
		var spill []byte
		for ; c.index < b.RecordCount(); c.index++ {
			whole := c.take(c.length(), &spill)
			one := cursor{chunk: whole, end: len(whole), index: c.index, err: c.err}
			if n := one.body(&r, len(whole), maxHeaders); n > maxHeaders {
				one.fail(errorf(TooLarge, "record %d of the batch has %d headers; the limit is %d", c.index, n, maxHeaders))
			}
			if one.err != nil {
				yield(Record{}, one.err)
				return
			}
			r.Offset, r.Timestamp = b.BaseOffset()+r.Offset, b.timestamp(r.Timestamp)
			if !yield(r, nil) {
				return
			}
		}
		if err := c.finish(); err != nil {
			yield(Record{}, err)
		}
	}
}

// FirstAtOrAfter finds the first record of b with an offset of fromOffset or more
// and a time of timestamp or later, and returns only its Offset and Timestamp.
// Unlike Records it holds no record in memory, and any number may run at once.
func (b Batch) FirstAtOrAfter(timestamp, fromOffset int64, maxExpandedBytes int) (r Record, found bool, err error) {
	c := newCursor(b, maxExpandedBytes, true)
	defer c.close()
	for ; c.index < b.RecordCount() && c.err == nil; c.index++ {
		offsetDelta, timestampDelta := c.skim()
		r = Record{Offset: b.BaseOffset() + offsetDelta, Timestamp: b.timestamp(timestampDelta)}
		if c.err == nil && r.Timestamp >= timestamp && r.Offset >= fromOffset {
			return r, true, nil
		}
	}
	return Record{}, false, c.err
}

func (b Batch) timestamp(delta int64) int64 {
	if b.IsLogAppendTime() {
		return b.MaxTimestamp()
	}
	return b.baseTimestamp() + delta
}
