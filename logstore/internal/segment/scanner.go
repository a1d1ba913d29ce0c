package segment

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"sync"
	"syscall"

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
	// pageBytes is the least that the kernel fails to read.
	pageBytes = 4 << 10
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
	// Known says that it is one of the view's holes.
	Known bool
	// Cause is the error of a read that failed.
	Cause error
}

// Is makes it ErrDamaged.
func (e *CorruptionError) Is(target error) bool { return target == ErrDamaged }

// Unwrap returns Cause.
func (e *CorruptionError) Unwrap() error { return e.Cause }

func (e *CorruptionError) Error() string {
	return fmt.Sprintf("%s is corrupt at byte %d: %s", e.File, e.Position, e.Reason)
}

// IsCorruption reports whether err is about a segment's bytes, or the disk's failure to give them up.
func IsCorruption(err error) bool {
	_, ok := errors.AsType[*CorruptionError](err)
	return ok
}

// Scanner walks the batches of a segment, and checks their framing and order.
type Scanner struct {
	// Header is the current batch's, and is valid until Next.
	Header   batch.Batch
	position int64
	// CheckCRC makes Next read and check whole batches.
	CheckCRC bool

	view       *View
	following  int64 // The position of the batch after the current one.
	nextOffset int64
	anchored   bool  // nextOffset is where the batch before ended.
	past       int64 // Holes that end by this offset are passed over.
	err        error
	// interrupted is the error of a read that failed for no fault of the file. What was judged without it is void.
	interrupted error

	header   [batch.HeaderBytes]byte
	buffer   *[bodyWindow]byte
	window   []byte
	windowAt int64
}

// Scan starts at a position. The caller must Close the scanner.
func (v *View) Scan(position int64) *Scanner {
	return &Scanner{
		view: v, following: position, nextOffset: v.Base, anchored: position == 0, past: v.Past,
		buffer: windows.Get().(*[bodyWindow]byte),
	}
}

// Close frees the scanner's buffer.
func (s *Scanner) Close() { windows.Put(s.buffer) }

// Err is why Next returned false, or nil at the end of the segment.
func (s *Scanner) Err() error { return s.err }

// Next moves to the following batch.
func (s *Scanner) Next() bool {
	if s.err == nil && len(s.view.Holes) > 0 {
		s.err = s.passHoles()
	}
	s.position = s.following
	if s.err != nil || s.position >= s.view.Size {
		return false
	}
	if s.err = s.load(); s.err != nil {
		return false
	}
	s.following += int64(s.Header.Size())
	s.nextOffset, s.anchored = s.Header.NextOffset(), true
	return true
}

func (s *Scanner) passHoles() error {
	for s.following < s.view.Size {
		h, in := HoleAt(s.view.Holes, s.following)
		if !in {
			break
		}
		if h.To > s.past {
			return h.Err(s.view.Stem + LogSuffix)
		}
		if s.view.OnSkip != nil {
			s.view.OnSkip(h)
		}
		s.following, s.nextOffset, s.anchored = h.End, h.To, true
	}
	return nil
}

// Corrupt blames the current batch.
func (s *Scanner) Corrupt(format string, args ...any) error {
	return &CorruptionError{File: s.view.Stem + LogSuffix, Position: s.position, Reason: fmt.Sprintf(format, args...)}
}

// frame reads the header of the current batch, and checks its magic and length.
func (s *Scanner) frame() error {
	left := s.view.Size - s.position
	if left < batch.HeaderBytes {
		return s.Corrupt("%d bytes are too few for a batch", left)
	}
	data, err := s.bytesAt(s.position, batch.HeaderBytes)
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
	}
	return nil
}

func (s *Scanner) load() error {
	if err := s.frame(); err != nil {
		return err
	}
	h := s.Header
	if h.BaseOffset() < s.nextOffset || h.LastOffset() < h.BaseOffset() || !Fits(s.view.Base, h.LastOffset()) {
		return s.Corrupt("offsets %d to %d cannot follow %d", h.BaseOffset(), h.LastOffset(), s.nextOffset-1)
	}
	if epoch, known := s.view.epochAt(h.BaseOffset()); known && epoch != h.LeaderEpoch() {
		return s.Corrupt("offset %d has leader epoch %d, but was written in epoch %d", h.BaseOffset(), h.LeaderEpoch(), epoch)
	}
	if s.anchored && h.BaseOffset() > s.nextOffset && s.view.End > 0 && s.hasMoved() {
		return s.Corrupt("offsets %d to %d do not fit before what follows them", h.BaseOffset(), h.LastOffset())
	}
	if s.CheckCRC {
		return s.Verify()
	}
	return nil
}

// hasMoved tells a wrong base offset from the gap that compaction leaves before a batch.
func (s *Scanner) hasMoved() bool {
	return s.overlaps() || s.position+int64(s.Header.Size()) == s.view.Size && fallsShort(s.Header.NextOffset(), s.view.End)
}

// overlaps reports whether the current batch claims offsets of what follows it.
func (s *Scanner) overlaps() bool {
	next, end := s.Header.NextOffset(), s.position+int64(s.Header.Size())
	if h, in := HoleAt(s.view.Holes, end); in {
		return next > h.From
	}
	if end == s.view.Size {
		return next > s.view.End
	}
	var base [8]byte
	return s.peek(base[:], end) == nil && next > int64(binary.BigEndian.Uint64(base[:]))
}

// Verify checks the CRC of the current batch.
func (s *Scanner) Verify() error { return s.verify(int64(s.Header.Size())) }

func (s *Scanner) verify(size int64) error {
	sum, err := s.sum(s.position, size)
	if stored := binary.BigEndian.Uint32(s.header[crcAt:]); err == nil && sum != stored {
		return s.Corrupt("the CRC is %08x, but the batch says %08x", sum, stored)
	}
	return err
}

// sum works out a batch's CRC in pieces, since a garbled length can be a gigabyte.
func (s *Scanner) sum(position, size int64) (sum uint32, err error) {
	for at, end := position+crcCoversAt, position+size; at < end; {
		data, err := s.bytesAt(at, 1)
		if err != nil {
			return 0, err
		}
		data = data[:min(int64(len(data)), end-at)]
		sum = crc32.Update(sum, castagnoli, data)
		at += int64(len(data))
	}
	return sum, nil
}

func (s *Scanner) holds(position int64, n int) bool {
	return position >= s.windowAt && position+int64(n) <= s.windowAt+int64(len(s.window))
}

// peek reads a few bytes, and leaves the window where it is.
func (s *Scanner) peek(p []byte, position int64) error {
	if s.holds(position, len(p)) {
		copy(p, s.window[position-s.windowAt:])
		return nil
	}
	read := make([]byte, len(p)) // Or p would escape to the heap on the common path too.
	_, err := s.readAt(read, position, len(p))
	copy(p, read)
	return err
}

// bytesAt returns at least the given number of bytes from a position.
func (s *Scanner) bytesAt(position int64, atLeast int) ([]byte, error) {
	if s.holds(position, atLeast) {
		return s.window[position-s.windowAt:], nil
	}
	size := int64(HeaderWindow)
	if s.CheckCRC || atLeast > batch.HeaderBytes {
		size = bodyWindow
	}
	n, err := s.readAt(s.buffer[:min(size, s.view.Size-position)], position, atLeast)
	s.window, s.windowAt = s.buffer[:n], position
	return s.window, err
}

// readAt tries a failed read once more, for no more pages than it needs.
func (s *Scanner) readAt(p []byte, position int64, atLeast int) (int, error) {
	n, err := s.view.File.ReadAt(p, position)
	if n < atLeast && Unreadable(err) {
		pagesEnd := (position + int64(atLeast) + pageBytes - 1) / pageBytes * pageBytes
		n, err = s.view.File.ReadAt(p[:min(int64(len(p)), pagesEnd-position)], position)
	}
	bad := func(reason string) error {
		return &CorruptionError{File: s.view.Stem + LogSuffix, Position: s.position, Reason: reason, Cause: err}
	}
	switch {
	case n >= atLeast:
		return n, nil
	case errors.Is(err, io.EOF):
		return n, bad(fmt.Sprintf("the file is missing, or shorter than its %d bytes", s.view.Size))
	case Unreadable(err):
		return n, bad(fmt.Sprintf("the disk cannot read byte %d", position+int64(n)))
	}
	s.interrupted = err
	return n, err
}

// Unreadable reports whether a read has met a bad sector, or a file system's own checksum has failed.
func Unreadable(err error) bool {
	return errors.Is(err, syscall.EIO) || errors.Is(err, syscall.EBADMSG) || errors.Is(err, syscall.ENODATA)
}

// Borrow reads and checks the whole of the current batch, which is valid until
// Next or Close. One too large for the scanner's own buffer is read into spill.
func (s *Scanner) Borrow(spill *[]byte) (b batch.Batch, err error) {
	size := s.Header.Size()
	if size <= bodyWindow {
		b, err = s.bytesAt(s.position, size)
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
		if err := s.Verify(); err != nil { // Before memory is spent on a garbled length.
			return nil, err
		}
		*spill = slices.Grow((*spill)[:0], size)
	}
	_, err := s.readAt((*spill)[:size], s.position, size)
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
		check.position = position
		if err := check.load(); !IsCorruption(err) {
			return err == nil, err
		}
	}
	return false, nil
}
