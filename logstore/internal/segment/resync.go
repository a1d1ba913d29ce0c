package segment

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"math/bits"
	"slices"

	"github.com/kontiki-log/kontiki/internal/batch"
)

const (
	lengthEnd = 12
	// sectorBytes is the least that a disk writes, or loses in a power cut.
	sectorBytes = 512
	// convincingRun is a length of batches, one after another, that no record is taken to hold.
	convincingRun = 16 << 20
)

// resync finds where batches begin again after a bad one. A record's value may hold
// whole batches, so a good CRC alone proves nothing. The bad batch's own framing goes first.
func (c *Check) resync(position int64, v *verdict) (int64, error) {
	if end, ok := c.provenEnd(position); ok {
		return end, nil
	}
	h, _ := c.bytesAsHeader(position)
	b := h.batch()
	anchor := c.anchorAfter(position)
	if end := position + int64(b.Size()); b.Size() >= batch.HeaderBytes && end <= anchor {
		next, ok := c.headerAt(end)
		if end == anchor && b.Magic() == 2 || ok && (next.batch().BaseOffset() == b.NextOffset() || c.leadsTo(end, anchor)) && c.sound(end) {
			return end, nil
		}
	}
	return c.search(max(position+1, c.recordsEnd(position, anchor)), anchor, v)
}

// provenEnd finds the end of a batch whose CRC is good, though its magic or a byte of its length is not.
func (c *Check) provenEnd(position int64) (int64, bool) {
	h, ok := c.bytesAsHeader(position)
	if !ok {
		return 0, false
	}
	length := uint32(h.batch().Size() - lengthEnd)
	for i := range uint32(4 << 8) {
		size := lengthEnd + int64(length^(i&0xff)<<(i>>8*8))
		if i > 0 && i&0xff == 0 || size < batch.HeaderBytes || size > c.Size-position {
			continue
		}
		if _, framed := c.headerAt(position + size); !framed && position+size < c.Size {
			continue
		}
		if sum, err := c.scan.sum(position, size); err == nil && sum == binary.BigEndian.Uint32(h[crcAt:]) {
			return position + size, true
		}
	}
	return 0, false
}

// sound reports whether a batch with a good CRC, and offsets yet to come, begins at a position.
func (c *Check) sound(position int64) bool {
	h, ok := c.headerAt(position)
	b := h.batch()
	if !ok || b.BaseOffset() <= c.Next || !Fits(c.Base, b.LastOffset()) {
		return false
	}
	sum, err := c.scan.sum(position, int64(b.Size()))
	return err == nil && sum == binary.BigEndian.Uint32(h[crcAt:])
}

func (c *Check) loadMarks() []entry {
	if c.marks == nil {
		marks, _ := c.entries(offsetLayout) // An index is only a hint.
		c.marks = append([]entry{}, marks...)
	}
	return c.marks
}

// marked reports whether the offset index vouches for a batch.
func (c *Check) marked(b batch.Batch, position int64) bool {
	return slices.Contains(c.loadMarks(), entry{b.LastOffset() - c.Base, position})
}

// anchorAfter is the next position at which a batch is known to begin, or else the segment's size.
func (c *Check) anchorAfter(position int64) int64 {
	for _, e := range c.loadMarks() {
		if e.value <= position {
			continue
		}
		if h, ok := c.headerAt(e.value); ok && h.batch().LastOffset() == c.Base+e.offset && c.sound(e.value) {
			return e.value
		}
	}
	return c.Size
}

// recordsEnd steps over what still reads as the uncompressed records of the batch at a position.
func (c *Check) recordsEnd(position, limit int64) int64 {
	at, end := position+batch.HeaderBytes, position
	for i := int64(0); at < limit; i++ {
		var buffer [3*binary.MaxVarintLen64 + 1]byte
		data := buffer[:min(int64(len(buffer)), limit-at)]
		if c.scan.peek(data, at) != nil {
			break
		}
		length, n := binary.Varint(data)
		if n <= 0 || n == len(data) || length < 6 || length > convincingRun || data[n] != 0 {
			break
		}
		_, m := binary.Varint(data[n+1:])
		if delta, k := binary.Varint(data[n+1+max(m, 0):]); m <= 0 || k <= 0 || delta != i {
			break
		}
		at += int64(n) + length
		end = min(at, limit)
	}
	return end
}

// search tries every byte below an anchor.
func (c *Check) search(position, anchor int64, v *verdict) (int64, error) {
	for position+batch.HeaderBytes <= anchor {
		data, err := c.scan.bytesAt(position+magicAt, 1)
		if errors.Is(err, io.EOF) {
			v.unreadable = true
			break
		}
		if IsCorruption(err) {
			v.unreadable, position = true, (position+magicAt)/pageBytes*pageBytes+pageBytes
			continue
		}
		if err != nil {
			return 0, err
		}
		i := bytes.IndexByte(data, 2)
		if i < 0 {
			position += int64(len(data))
			continue
		}
		if position += int64(i); position < anchor && c.leadsTo(position, anchor) && c.sound(position) {
			return position, nil
		}
		position++
	}
	return anchor, nil
}

// leadsTo reports whether the headers from a position on run in order to an anchor, or
// to a torn tail. Batches inside a value give out where the value does.
func (c *Check) leadsTo(position, anchor int64) bool {
	at, next := position, c.Next+1
	for at < anchor && at-position < convincingRun {
		h, ok := c.bytesAsHeader(at)
		b := h.batch()
		if !ok || b.Magic() != 2 || b.Size() < batch.HeaderBytes || b.BaseOffset() < next || !Fits(c.Base, b.LastOffset()) {
			return false
		}
		if epoch, known := c.epochAt(b.BaseOffset()); known && epoch != b.LeaderEpoch() {
			return false
		}
		if int64(b.Size()) > c.Size-at {
			return at > position && anchor == c.Size
		}
		at, next = at+int64(b.Size()), b.NextOffset()
	}
	return at <= anchor
}

// LooksTorn reports whether a hole may be what a power cut leaves of unsynced writes: a file
// that ends too soon, or zeros up to the end of a sector. It is for the check's OnHole.
func (c *Check) LooksTorn(hole Hole) bool {
	if hole.Unreadable {
		return false
	}
	h, whole := c.bytesAsHeader(hole.Position)
	_, proven := c.provenEnd(hole.Position)
	if !whole || !proven && int64(h.batch().Size()) > c.Size-hole.Position {
		return true
	}
	var zeros, data [sectorBytes]byte
	for at := hole.Position; at < hole.End; {
		n := min(sectorBytes-at%sectorBytes, c.Size-at)
		// An offset begins with zeros anyway.
		expected := at == hole.Position && n <= 8 && hole.From>>(64-8*n) == 0
		if !expected && c.scan.peek(data[:n], at) == nil && bytes.Equal(data[:n], zeros[:n]) {
			// A value may be all zeros too.
			return at == hole.Position || n < sectorBytes || !proven && !c.oneBitOff(hole.Position)
		}
		at += n
	}
	return false
}

// oneBitOff reports whether a single flipped bit would explain the CRC of the batch at a position.
func (c *Check) oneBitOff(position int64) bool {
	h, ok := c.headerAt(position)
	if !ok {
		return false
	}
	size := int64(h.batch().Size())
	sum, err := c.scan.sum(position, size)
	if err != nil {
		return false
	}
	// A CRC is linear: a flip k bits from the end changes it by x^k, whatever the data.
	difference, power := sum^binary.BigEndian.Uint32(h[crcAt:]), uint32(1)
	for range 8 * (size - crcCoversAt) {
		if power = power>>1 ^ crc32.Castagnoli*(power&1); power == difference {
			return true
		}
	}
	return bits.OnesCount32(difference) == 1
}
