package batch

import (
	"bufio"
	"bytes"
	"cmp"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// Compression is a codec and how hard it tries, on the scale of Kafka's
// compression.<codec>.level. Level 0 is the codec's default.
type Compression struct {
	Codec Codec
	Level int
}

// defaultLZ4Level stands in Kafka for the fast compressor, and all others for the thorough one.
const defaultLZ4Level = 9

// effort sorts the levels into those that our encoders tell apart. 0 is the default.
func (c Compression) effort() int {
	switch {
	case c.Level == 0:
	case c.Codec == Gzip:
		return max(c.Level, 0)
	case c.Codec == LZ4 && c.Level != defaultLZ4Level:
		return (c.Level + 1) / 2
	case c.Codec == Zstd && zstd.EncoderLevelFromZstd(c.Level) != zstd.SpeedDefault:
		return int(zstd.EncoderLevelFromZstd(c.Level))
	}
	return 0
}

const maxEffort = 9

type encoder interface {
	io.WriteCloser
	Reset(io.Writer)
}

var encoders [Zstd + 1][maxEffort + 1]sync.Pool

// encode has write put records through an encoder, and appends them to out in the
// form that Kafka's Java client writes.
func (c Compression) encode(out *bytes.Buffer, write func(io.Writer)) {
	if c.Codec == None {
		write(out)
		return
	}
	pool := &encoders[c.Codec][c.effort()]
	w, _ := pool.Get().(encoder)
	if w == nil {
		w = newEncoder(c.Codec, c.effort())
	}
	w.Reset(out)
	write(w)
	must(w.Close())
	w.Reset(nil)
	pool.Put(w)
}

func newEncoder(codec Codec, effort int) encoder {
	switch codec {
	case Gzip:
		w, err := gzip.NewWriterLevel(nil, cmp.Or(effort, gzip.DefaultCompression))
		must(err)
		return w
	case Snappy:
		return &snappyEncoder{Writer: bufio.NewWriterSize(nil, snappyBlockBytes)}
	case LZ4:
		w, level := lz4.NewWriter(nil), lz4.Fast
		if effort > 0 {
			level = lz4.Level1 << (effort - 1)
		}
		// Java's reader allocates two buffers of the block size for each batch.
		must(w.Apply(lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false), lz4.CompressionLevelOption(level)))
		return w
	default:
		w, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(cmp.Or(zstd.EncoderLevel(effort), zstd.SpeedDefault)),
			zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20), zstd.WithZeroFrames(true))
		must(err)
		return w
	}
}

// snappyBlockBytes is what xerial puts in a block.
const snappyBlockBytes = 32 << 10

// snappyEncoder streams the xerial format, which the library writes only in one piece.
type snappyEncoder struct {
	*bufio.Writer
	framer xerialFramer
}

func (e *snappyEncoder) Reset(out io.Writer) {
	e.framer = xerialFramer{out: out, scratch: e.framer.scratch}
	e.Writer.Reset(&e.framer)
}

func (e *snappyEncoder) Close() error {
	if err := e.Flush(); err != nil {
		return err
	}
	_, err := e.framer.Write(nil) // Even no records need the header.
	return err
}

type xerialFramer struct {
	out     io.Writer
	skip    int // the header, once it has been written
	scratch []byte
}

func (f *xerialFramer) Write(data []byte) (n int, err error) {
	for more := true; more && err == nil; more = n < len(data) {
		block := data[n:min(n+snappyBlockBytes, len(data))]
		f.scratch = xerial.Encode(f.scratch[:0], block)
		_, err = f.out.Write(f.scratch[f.skip:])
		n, f.skip = n+len(block), xerialHeaderBytes
	}
	return n, err
}

// appendCompressed appends records at the codec's default level.
func (c Codec) appendCompressed(dst, records []byte) []byte {
	if c == None {
		return append(dst, records...)
	}
	out := bytes.NewBuffer(dst)
	Compression{Codec: c}.encode(out, func(w io.Writer) {
		_, err := w.Write(records)
		must(err)
	})
	return out.Bytes()
}

// recompress copies b, which is valid, with its records under another codec. They
// pass through a window, and the copy stops growing soon after maxBytes.
func (c Compression) recompress(b Batch, maxBytes, maxExpandedBytes int) (Batch, error) {
	if b.Codec() == None {
		if size := len(b) - HeaderBytes; size > maxExpandedBytes {
			return nil, errorf(TooLarge, "the records have %d bytes; the limit for a batch that is stored as %v is %d", size, c.Codec, maxExpandedBytes)
		}
		// The cursor of a compressed batch takes the turn itself.
		ordinaryTurns <- struct{}{}
		defer func() { <-ordinaryTurns }()
	}
	records := newCursor(b, maxExpandedBytes, true)
	defer records.close()
	out := bytes.NewBuffer(append(make([]byte, 0, len(b)), b[:HeaderBytes]...))
	c.encode(out, func(w io.Writer) {
		for out.Len() <= maxBytes && records.more() {
			_, err := w.Write(records.some(windowBytes))
			must(err)
		}
	})
	if records.err != nil {
		return nil, records.err
	}
	if b = out.Bytes(); len(b) > maxBytes {
		return nil, errorf(TooLarge, "with compression %v, the batch has %d bytes or more; max.message.bytes is %d", c.Codec, len(b), maxBytes)
	}
	b[atAttributes+1] = b.flags()&^codecMask | byte(c.Codec)
	b.seal()
	return b, nil
}
