package batch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
)

// The decoders accept more than Kafka's clients do, and allocate what a header
// claims. This file reads those headers first, so that no batch is stored on which
// consumers would be stuck, and no memory is spent on a claim past the limit.

// needs is what the framing says about compressed records before they are expanded.
type needs struct {
	expandedBytes uint64 // at least
	workingBytes  uint64 // the decoder's buffer, if the producer chooses its size freely
}

func (c Codec) measure(payload []byte) (needs, error) {
	switch c {
	case Snappy:
		return measureSnappy(payload)
	case LZ4:
		return needs{}, checkLZ4(payload)
	case Zstd:
		return measureZstd(payload)
	default:
		return needs{}, nil
	}
}

func measureZstd(payload []byte) (needs, error) {
	var h zstd.Header
	if err := h.Decode(payload); err != nil {
		return needs{}, err
	}
	if h.SingleSegment {
		h.WindowSize = h.FrameContentSize
	}
	return needs{expandedBytes: h.FrameContentSize, workingBytes: h.WindowSize}, nil
}

// snappyBlocks cuts snappy data into blocks. Java frames a series of them in the
// xerial format; most other clients send one bare block.
type snappyBlocks struct {
	rest   []byte
	framed bool
}

const (
	xerialMagic       = "\x82SNAPPY\x00"
	xerialHeaderBytes = len(xerialMagic) + 8 // two version numbers follow
	// snappyMaxRatio rounds up the best that the format can do: 64 bytes from 3.
	snappyMaxRatio = 22
)

func newSnappyBlocks(payload []byte) snappyBlocks {
	if len(payload) >= xerialHeaderBytes && bytes.HasPrefix(payload, []byte(xerialMagic)) {
		return snappyBlocks{rest: payload[xerialHeaderBytes:], framed: true}
	}
	return snappyBlocks{rest: payload}
}

func (s *snappyBlocks) next() (block []byte, err error) {
	if len(s.rest) == 0 {
		return nil, io.EOF
	}
	if !s.framed {
		block, s.rest = s.rest, nil
		return block, nil
	}
	if len(s.rest) < 4 || int(binary.BigEndian.Uint32(s.rest)) > len(s.rest)-4 {
		return nil, io.ErrUnexpectedEOF
	}
	end := 4 + int(binary.BigEndian.Uint32(s.rest))
	block, s.rest = s.rest[4:end], s.rest[end:]
	return block, nil
}

func measureSnappy(payload []byte) (n needs, err error) {
	for blocks := newSnappyBlocks(payload); len(blocks.rest) > 0; {
		block, err := blocks.next()
		if err != nil {
			return n, err
		}
		size, err := snappy.DecodedLen(block)
		if err != nil {
			return n, err
		}
		if size > snappyMaxRatio*len(block) {
			return n, fmt.Errorf("a block of %d bytes cannot expand to the %d that it claims", len(block), size)
		}
		n.expandedBytes += uint64(size)
		n.workingBytes = max(n.workingBytes, uint64(size))
	}
	return n, nil
}

// The start of an LZ4 frame, and the bits of the flags that follow it.
const (
	lz4Magic           = "\x04\x22\x4d\x18"
	lz4ContentChecksum = 1 << 2
	lz4ContentSize     = 1 << 3
	lz4BlockChecksum   = 1 << 4
	lz4Independent     = 1 << 5
)

// checkLZ4 admits what Java reads: one frame, of independent blocks.
func checkLZ4(payload []byte) error {
	if len(payload) <= len(lz4Magic) || !bytes.HasPrefix(payload, []byte(lz4Magic)) {
		return errors.New("the data is not in the LZ4 frame format")
	}
	flags := payload[len(lz4Magic)]
	if flags&lz4Independent == 0 {
		return errors.New("the blocks are linked, and Kafka's clients read only independent ones")
	}
	optional := func(flag byte, size int) int {
		if flags&flag == 0 {
			return 0
		}
		return size
	}
	// The flags, the block size and the header's checksum take a byte each.
	for at := len(lz4Magic) + 3 + optional(lz4ContentSize, 8); at+4 <= len(payload); {
		size := int(binary.LittleEndian.Uint32(payload[at:]) &^ (1 << 31)) // The top bit marks a stored block.
		at += 4
		if size == 0 {
			if extra := len(payload) - at - optional(lz4ContentChecksum, 4); extra > 0 {
				return fmt.Errorf("%d bytes follow the frame", extra)
			}
			return nil
		}
		at += size + optional(lz4BlockChecksum, 4)
	}
	return io.ErrUnexpectedEOF
}
