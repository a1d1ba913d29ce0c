package segment

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"sync"

	"github.com/kontiki-log/kontiki/internal/batch"
)

const (
	magicAt     = 16
	crcAt       = 17
	crcCoversAt = 21

	// HeaderWindow is how much is read for a header. It spans the default index
	// interval, so a lookup takes one read.
	HeaderWindow = 8 << 10
	bodyWindow   = 128 << 10
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	windows    = sync.Pool{New: func() any { return new([bodyWindow]byte) }}
)

// CorruptionError says where a segment stops making sense.
type CorruptionError struct {
	File     string
	Position int64
	Reason   string
}

func (e *CorruptionError) Error() string {
	return fmt.Sprintf("%s is corrupt at byte %d: %s", e.File, e.Position, e.Reason)
}

// IsCorruption reports whether err is about a segment's bytes, not about reading them.
func IsCorruption(err error) bool {
	_, ok := errors.AsType[*CorruptionError](err)
	return ok
}

// Scanner walks the batches of a segment, and checks their framing and order.
type Scanner struct {
	// Header and Position describe the current batch. Header is valid until Next.
	Header   batch.Batch
	Position int64
	// CheckCRC makes Next read and check whole batches.
	CheckCRC bool

	view       *View
	following  int64 // The position of the batch after the current one.
	nextOffset int64
	err        error

	header   [batch.HeaderBytes]byte
	buffer   *[bodyWindow]byte
	window   []byte
	windowAt int64
}

// Scan starts at a position. The caller must Close the scanner.
func (v *View) Scan(position int64) *Scanner {
	return &Scanner{view: v, following: position, nextOffset: v.Base, buffer: windows.Get().(*[bodyWindow]byte)}
}

// Close frees the scanner's buffer.
func (s *Scanner) Close() { windows.Put(s.buffer) }

// Err is why Next returned false, or nil at the end of the segment.
func (s *Scanner) Err() error { return s.err }

// Next moves to the following batch.
func (s *Scanner) Next() bool {
	s.Position = s.following
	if s.err != nil || s.Position >= s.view.Size {
		return false
	}
	if s.err = s.load(); s.err != nil {
		return false
	}
	s.following += int64(s.Header.Size())
	s.nextOffset = s.Header.NextOffset()
	return true
}

// Corrupt blames the current batch.
func (s *Scanner) Corrupt(format string, args ...any) error {
	return &CorruptionError{File: s.view.Stem + LogSuffix, Position: s.Position, Reason: fmt.Sprintf(format, args...)}
}

func (s *Scanner) load() error {
	left := s.view.Size - s.Position
	if left < batch.HeaderBytes {
		return s.Corrupt("%d bytes are too few for a batch", left)
	}
	data, err := s.bytesAt(s.Position, batch.HeaderBytes)
	if err != nil {
		return err
	}
	copy(s.header[:], data)
	s.Header = s.header[:]
	switch h := s.Header; {
	case h.Magic() != 2:
		return s.Corrupt("magic is %d, not 2", h.Magic())
	case h.Size() < batch.HeaderBytes || int64(h.Size()) > left:
		return s.Corrupt("a batch claims %d bytes where %d are left", h.Size(), left)
	case h.BaseOffset() < s.nextOffset || h.LastOffset() < h.BaseOffset() || !Fits(s.view.Base, h.LastOffset()):
		return s.Corrupt("offsets %d to %d cannot follow %d", h.BaseOffset(), h.LastOffset(), s.nextOffset-1)
	case s.CheckCRC:
		return s.verify()
	}
	return nil
}

// verify sums the batch in pieces, since a garbled length can be a gigabyte.
func (s *Scanner) verify() error {
	var sum uint32
	for at, end := s.Position+crcCoversAt, s.Position+int64(s.Header.Size()); at < end; {
		data, err := s.bytesAt(at, 1)
		if err != nil {
			return err
		}
		data = data[:min(int64(len(data)), end-at)]
		sum = crc32.Update(sum, castagnoli, data)
		at += int64(len(data))
	}
	if stored := binary.BigEndian.Uint32(s.header[crcAt:]); sum != stored {
		return s.Corrupt("the CRC is %08x, but the batch says %08x", sum, stored)
	}
	return nil
}

// bytesAt returns at least the given number of bytes from a position.
func (s *Scanner) bytesAt(position int64, atLeast int) ([]byte, error) {
	if position >= s.windowAt && position+int64(atLeast) <= s.windowAt+int64(len(s.window)) {
		return s.window[position-s.windowAt:], nil
	}
	size := int64(HeaderWindow)
	if s.CheckCRC || atLeast > batch.HeaderBytes {
		size = bodyWindow
	}
	n, err := s.view.File.ReadAt(s.buffer[:min(size, s.view.Size-position)], position)
	s.window, s.windowAt = s.buffer[:n], position
	switch {
	case n >= atLeast:
		return s.window, nil
	case errors.Is(err, io.EOF):
		return nil, s.Corrupt("the file is shorter than its %d bytes", s.view.Size)
	}
	return nil, err
}

// Borrow reads and checks the whole of the current batch, which is valid until
// Next or Close. One too large for the scanner's own buffer is read into spill.
func (s *Scanner) Borrow(spill *[]byte) (b batch.Batch, err error) {
	size := s.Header.Size()
	if size <= bodyWindow {
		b, err = s.bytesAt(s.Position, size)
	} else {
		b, err = s.readInto(spill, size)
	}
	if err != nil {
		return nil, err
	}
	if err := b[:size].CheckCRC(); err != nil {
		return nil, s.Corrupt("%v", err)
	}
	return b[:size], nil
}

func (s *Scanner) readInto(spill *[]byte, size int) ([]byte, error) {
	if size > cap(*spill) {
		if err := s.verify(); err != nil { // Before memory is spent on a garbled length.
			return nil, err
		}
		*spill = slices.Grow((*spill)[:0], size)
	}
	_, err := s.view.File.ReadAt((*spill)[:size], s.Position)
	return (*spill)[:size], err
}

// HasBatchFrom reports whether a whole valid batch starts at any byte from
// position on. A torn tail has none.
func (v *View) HasBatchFrom(position int64) (bool, error) {
	search, check := v.Scan(position), v.Scan(position)
	defer search.Close()
	defer check.Close()
	check.CheckCRC = true
	for ; position+batch.HeaderBytes <= v.Size; position++ {
		data, err := search.bytesAt(position, batch.HeaderBytes)
		if err != nil {
			return false, err
		}
		if data[magicAt] != 2 || !Fits(v.Base, batch.Batch(data).BaseOffset()) {
			continue
		}
		check.Position = position
		if err := check.load(); !IsCorruption(err) {
			return err == nil, err
		}
	}
	return false, nil
}
