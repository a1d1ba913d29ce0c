package batch

import (
	"encoding/binary"
	"fmt"
	"math"
)

// cursor reads records from a batch, whether or not they are compressed. The
// first fault sticks in err, after which reads give zeros.
type cursor struct {
	chunk  []byte    // what is at hand and unread
	end    int       // the position of chunk's end among all the records' bytes
	source *expander // nil if chunk is all there is
	index  int32     // of the record being read
	err    error
}

func newCursor(b Batch, maxExpandedBytes int, takeTurn bool) cursor {
	if b.Codec() == None {
		return cursor{chunk: b[HeaderBytes:], end: len(b) - HeaderBytes}
	}
	source, err := expand(b, maxExpandedBytes, takeTurn)
	return cursor{source: source, err: err}
}

func (c *cursor) close() {
	if c.source != nil {
		c.source.close()
	}
}

func (c *cursor) position() int { return c.end - len(c.chunk) }

func (c *cursor) fail(err error) {
	if c.err == nil {
		c.err, c.chunk = err, nil
	}
}

func (c *cursor) malformed(format string, args ...any) {
	if c.err == nil {
		c.fail(errorf(InvalidRecord, "record %d of the batch %s", c.index, fmt.Sprintf(format, args...)))
	}
}

// more reports whether there is a byte to read, and puts it at hand.
func (c *cursor) more() bool {
	if len(c.chunk) == 0 && c.source != nil && c.err == nil {
		c.chunk, c.err = c.source.next()
		c.end += len(c.chunk)
	}
	return len(c.chunk) > 0
}

// some consumes up to n bytes, and at least one unless the records end.
func (c *cursor) some(n int) []byte {
	if !c.more() {
		c.malformed("is missing or cut short")
		return nil
	}
	n = min(n, len(c.chunk))
	part := c.chunk[:n:n]
	c.chunk = c.chunk[n:]
	return part
}

func (c *cursor) varint(maxBytes int) int64 {
	var u uint64
	for i := range maxBytes {
		b := c.some(1)
		if b == nil {
			return 0
		}
		if i == binary.MaxVarintLen64-1 && b[0] > 1 {
			break
		}
		if u |= uint64(b[0]&0x7f) << (7 * i); b[0] < 0x80 {
			return int64(u>>1) ^ -int64(u&1)
		}
	}
	c.malformed("has a number that is too long")
	return 0
}

func (c *cursor) varint32() int {
	v := c.varint(binary.MaxVarintLen32)
	if v < math.MinInt32 || v > math.MaxInt32 {
		c.malformed("has the number %d where 32 bits are allowed", v)
		return 0
	}
	return int(v)
}

// length reads the size of the next record.
func (c *cursor) length() int {
	n := c.varint32()
	if n < 0 {
		c.malformed("has a length of %d", n)
	} else if c.source != nil && c.position()+n > c.source.limit {
		c.fail(c.source.pastLimit(c.position() + n))
	}
	if c.err != nil {
		return 0
	}
	return n
}

// take consumes n bytes and returns them in one piece, copied to spill if they
// span chunks. spill grows with the bytes that arrive, not with the claim.
func (c *cursor) take(n int, spill *[]byte) []byte {
	if n <= len(c.chunk) {
		whole := c.chunk[:n:n]
		c.chunk = c.chunk[n:]
		return whole
	}
	*spill = (*spill)[:0]
	for len(*spill) < n && c.err == nil {
		*spill = append(*spill, c.some(n-len(*spill))...)
	}
	return *spill
}

// field consumes a length and that many bytes, which must not pass end. It
// returns them only if they were at hand, and nil only for null, a negative length.
func (c *cursor) field(name string, end int) (value []byte, null bool) {
	n := c.varint32()
	switch {
	case n < 0:
		return nil, true
	case n > end-c.position():
		c.malformed("has a %s of %d bytes, which overruns the record", name, n)
	case n <= len(c.chunk):
		return c.take(n, nil), false
	}
	for n > 0 && c.err == nil {
		n -= len(c.some(n))
	}
	return []byte{}, false
}

// body reads a record of the given length, with Offset and Timestamp as deltas. It
// keeps the first maxHeaders headers in r and returns their full count. The
// slices in r mean something only if the whole record was at hand.
func (c *cursor) body(r *Record, length, maxHeaders int) (headers int) {
	start := c.position()
	end := start + length
	c.some(1) // Attributes, of which none is defined.
	r.Timestamp = c.varint(binary.MaxVarintLen64)
	r.Offset = int64(c.varint32())
	r.Key, _ = c.field("key", end)
	r.Value, _ = c.field("value", end)
	r.Headers = r.Headers[:0]
	if headers = c.varint32(); headers < 0 {
		c.malformed("has %d headers", headers)
	}
	for i := 0; i < headers && c.err == nil && c.position() <= end; i++ {
		key, null := c.field("header key", end)
		if null {
			c.malformed("has a null header key")
		}
		if value, _ := c.field("header value", end); i < maxHeaders {
			r.Headers = append(r.Headers, Header{Key: key, Value: value})
		}
	}
	if used := c.position() - start; used != length {
		c.malformed("states a length of %d bytes, but its fields take %d", length, used)
	}
	return headers
}

// skim checks the next record's framing and returns its deltas, keeping nothing.
func (c *cursor) skim() (offsetDelta, timestampDelta int64) {
	var r Record
	c.body(&r, c.length(), 0)
	return r.Offset, r.Timestamp
}

// finish checks that the last record was the end of the batch.
func (c *cursor) finish() error {
	if c.more() {
		return errorf(InvalidRecord, "the batch counts %d records, but more bytes follow them", c.index)
	}
	return c.err
}
