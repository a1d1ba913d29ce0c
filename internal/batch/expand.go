package batch

import (
	"bytes"
	"errors"
	"io"
	"runtime"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

const (
	windowBytes = 64 << 10
	// ordinaryBytes is the most working memory that a pooled decoder may hold. It
	// covers zstd up to level 19.
	ordinaryBytes = 8 << 20
)

// Expanding only computes, so more turns than CPUs would add memory and no speed.
var (
	ordinaryTurns = make(chan struct{}, runtime.GOMAXPROCS(0))
	largeTurn     = make(chan struct{}, 1)
)

var expanders [Zstd + 1]sync.Pool

// expander streams the records of one compressed batch, a chunk at a time.
type expander struct {
	codec           Codec
	limit, expanded int
	large           bool // needs more than ordinaryBytes, so it is not pooled
	turn            chan struct{}

	payload bytes.Reader
	blocks  snappyBlocks
	decoder io.Reader // of the other codecs
	window  []byte
}

// expand prepares to read b's records. If takeTurn is set, it first waits until
// the memory for that is free.
func expand(b Batch, limit int, takeTurn bool) (*expander, error) {
	codec, payload := b.Codec(), b[HeaderBytes:]
	if codec > Zstd {
		return nil, errorf(UnsupportedCodec, "the batch is compressed with unknown %v", codec)
	}
	n, err := codec.measure(payload)
	switch {
	case err != nil:
		return nil, undecodable(codec, err)
	case n.expandedBytes > uint64(limit):
		return nil, errorf(TooLarge, "the %v batch expands to %d bytes; the limit is %d", codec, n.expandedBytes, limit)
	case n.workingBytes > uint64(max(limit, ordinaryBytes)):
		return nil, errorf(TooLarge, "the %v batch needs a window of %d bytes to expand; the limit is %d", codec, n.workingBytes, max(limit, ordinaryBytes))
	}
	e := newExpander(codec, n.workingBytes > ordinaryBytes, takeTurn)
	e.limit, e.expanded = limit, 0
	if err := e.start(payload, max(n.workingBytes, ordinaryBytes)); err != nil {
		e.close()
		return nil, undecodable(codec, err)
	}
	return e, nil
}

func newExpander(codec Codec, large, takeTurn bool) (e *expander) {
	var turn chan struct{}
	if takeTurn {
		if turn = ordinaryTurns; large {
			turn = largeTurn
		}
		turn <- struct{}{}
	}
	if !large {
		e, _ = expanders[codec].Get().(*expander)
	}
	if e == nil {
		e = &expander{codec: codec, large: large, window: make([]byte, windowBytes)}
	}
	e.turn = turn
	return e
}

func (e *expander) start(payload []byte, workingBytes uint64) error {
	if e.codec == Snappy {
		e.blocks = newSnappyBlocks(payload)
		return nil
	}
	if e.decoder == nil {
		e.decoder = newDecoder(e.codec, workingBytes)
	}
	e.payload.Reset(payload)
	if d, ok := e.decoder.(*lz4.Reader); ok {
		d.Reset(&e.payload)
		return nil
	}
	return e.decoder.(interface{ Reset(io.Reader) error }).Reset(&e.payload)
}

func newDecoder(codec Codec, workingBytes uint64) io.Reader {
	switch codec {
	case Gzip:
		return new(gzip.Reader)
	case LZ4:
		return lz4.NewReader(nil)
	default:
		// With a concurrency of 1 it has no goroutine, so it need not be closed.
		d, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(workingBytes))
		must(err)
		return d
	}
}

// next returns the next bytes, valid until the next call, or none at the end.
func (e *expander) next() ([]byte, error) {
	for {
		chunk, err := e.decode()
		e.expanded += len(chunk)
		switch {
		case e.expanded > e.limit:
			return nil, e.pastLimit(e.expanded)
		case err != nil && !errors.Is(err, io.EOF):
			return nil, undecodable(e.codec, err)
		case len(chunk) > 0 || errors.Is(err, io.EOF):
			return chunk, nil
		}
	}
}

func (e *expander) decode() ([]byte, error) {
	if e.codec != Snappy {
		n, err := e.decoder.Read(e.window)
		return e.window[:n], err
	}
	block, err := e.blocks.next()
	if err != nil {
		return nil, err
	}
	// Decode would also accept S2, which no other client reads.
	chunk, err := snappy.DecodeStrict(e.window, block)
	if len(chunk) > len(e.window) {
		e.window = chunk
	}
	return chunk, err
}

func (e *expander) pastLimit(atLeast int) error {
	return errorf(TooLarge, "the %v batch expands to %d bytes or more; the limit is %d", e.codec, atLeast, e.limit)
}

func (e *expander) close() {
	turn := e.turn
	e.payload.Reset(nil)
	e.blocks = snappyBlocks{}
	if !e.large {
		expanders[e.codec].Put(e)
	}
	if turn != nil {
		<-turn
	}
}

// undecodable is not Corrupt: the CRC held, so a retry would send the same bytes.
func undecodable(codec Codec, err error) error {
	return errorf(InvalidRecord, "the records are not valid %v: %v", codec, err)
}
