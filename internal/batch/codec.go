package batch

import (
	"bytes"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// Codec is a way to compress a batch's records.
type Codec int8

// The codecs, by the numbers that batches carry.
const (
	None Codec = iota
	Gzip
	Snappy
	LZ4
	Zstd
)

// String is the codec's name in compression.type.
func (c Codec) String() string {
	if c < None || c > Zstd {
		return fmt.Sprintf("codec %d", int(c))
	}
	return [...]string{"none", "gzip", "snappy", "lz4", "zstd"}[c]
}

type encoder interface {
	io.WriteCloser
	Reset(io.Writer)
}

var encoders = [...]sync.Pool{
	Gzip: {New: func() any { return gzip.NewWriter(nil) }},
	LZ4: {New: func() any {
		w := lz4.NewWriter(nil)
		// Java's reader allocates two buffers of the block size for each batch.
		must(w.Apply(lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false)))
		return w
	}},
	Zstd: {New: func() any {
		w, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20), zstd.WithZeroFrames(true))
		must(err)
		return w
	}},
}

// appendCompressed appends records in the form that Kafka's Java client writes.
func (c Codec) appendCompressed(dst, records []byte) []byte {
	switch c {
	case None:
		return append(dst, records...)
	case Snappy:
		return append(dst, xerial.Encode(nil, records)...) // It writes its header only to an empty slice.
	}
	out := bytes.NewBuffer(dst)
	w := encoders[c].Get().(encoder)
	w.Reset(out)
	_, err := w.Write(records)
	must(err)
	must(w.Close())
	w.Reset(nil)
	encoders[c].Put(w)
	return out.Bytes()
}

// must is for errors that only a bug can cause: fixed options, and writes to memory.
func must(err error) {
	if err != nil {
		panic(err)
	}
}
