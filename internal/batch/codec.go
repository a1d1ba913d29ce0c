package batch

import "fmt"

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

// must is for errors that only a bug can cause: fixed options, and writes to memory.
func must(err error) {
	if err != nil {
		panic(err)
	}
}
