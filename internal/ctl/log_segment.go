package ctl

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/kontiki-log/kontiki/internal/batch"
)

// damage is a fault in a segment, and its JSON.
type damage struct {
	Position int64  `json:"position"`
	Problem  string `json:"problem"`
}

func (d *damage) Error() string { return fmt.Sprintf("at position %d, %s", d.Position, d.Problem) }

// segmentReader cuts a segment into batches, and holds one at a time.
type segmentReader struct {
	in       *bufio.Reader
	limit    int   // The size of the largest batch to hold.
	position int64 // Of the next batch.
	buffer   []byte
}

// next returns a whole batch, valid until the next call, without checking its CRC.
// The error is io.EOF at the end, and a *damage where no further batch can be found.
func (s *segmentReader) next() (batch.Batch, error) {
	header, err := s.in.Peek(batch.HeaderBytes)
	if len(header) == 0 || err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	_, _, err = batch.Next(header)
	switch {
	case len(header) == batch.HeaderBytes && len(bytes.Trim(header, "\x00")) == 0:
		return nil, s.damaged("zeros stand where a batch should, as a crash or preallocation leaves them")
	case err != nil && !errors.Is(err, batch.ErrShort):
		return nil, s.damaged("%v", err)
	case len(header) < batch.HeaderBytes:
		return nil, s.damaged("the tail is torn: the file ends %s into a batch's header", count(len(header), "byte"))
	}
	size := batch.Batch(header).Size()
	if size > s.limit {
		return nil, s.damaged("the batch claims %d bytes, and --max-batch-bytes is %d", size, s.limit)
	}
	s.buffer = slices.Grow(s.buffer[:0], size)[:size]
	n, err := io.ReadFull(s.in, s.buffer)
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return nil, s.damaged("the tail is torn: the file ends %d bytes into a batch of %d", n, size)
	case err != nil:
		return nil, err
	}
	s.position += int64(size)
	return s.buffer, nil
}

func (s *segmentReader) damaged(format string, args ...any) error {
	return &damage{s.position, fmt.Sprintf(format, args...)}
}
