package console

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/semaphore"

	"github.com/kontiki-log/kontiki/internal/batch"
)

const (
	// mostFetches are for one stretch of a log. Each ends with its segment.
	mostFetches = 3
	// mostTries are to find a stretch at the end that has records, and is not too large.
	mostTries        = 4
	maxExpandedBytes = 64 << 20
	// expansion is how many bytes of records count as one that was fetched.
	expansion = 16
)

// decoding has one turn, since a small batch may expand to maxExpandedBytes.
var decoding = semaphore.NewWeighted(1)

var errNothingSent = errors.New("its leader sent nothing in time; the remote store may be slow")

// reader reads a few records of one partition.
type reader struct {
	cluster   Cluster
	topic     Topic
	partition Partition
	// start and end are those of the log.
	start, end int64
	wanted     int
	keep       limits
	// budget is the bytes of one stretch, beyond which only a first batch is read.
	budget int

	bytesRead int
}

// stretch is every record from one offset and before another, in order.
type stretch struct {
	from, to int64
	records  []*record
	// fetched and expanded are the bytes that it took, before and after decompression.
	fetched, expanded int
}

func (s *stretch) cost() int { return max(s.fetched, s.expanded/expansion) }

// forward reads up to the wanted number of records, from an offset and before another.
func (r *reader) forward(ctx context.Context, from, before int64) (stretch, error) {
	s := stretch{from: from, to: from}
	defer func() { r.bytesRead += s.cost() }()
	for range mostFetches {
		if s.to >= before || len(s.records) == r.wanted || s.cost() >= r.budget {
			break
		}
		data, err := r.cluster.Fetch(ctx, r.topic, r.partition, s.to, int32(r.budget))
		if err != nil {
			return s, err
		}
		if len(data) == 0 {
			return s, errNothingSent
		}
		s.fetched += len(data)
		if err := r.decode(ctx, &s, data, before); err != nil {
			return s, fmt.Errorf("at offset %d: %w", s.to, err)
		}
	}
	return s, nil
}

func (r *reader) decode(ctx context.Context, s *stretch, data []byte, before int64) error {
	if err := decoding.Acquire(ctx, 1); err != nil {
		return err
	}
	defer decoding.Release(1)
	for s.to < before && s.expanded/expansion < r.budget {
		b, rest, err := batch.Next(data)
		if errors.Is(err, batch.ErrShort) {
			return nil
		} else if err == nil {
			err = b.CheckCRC()
		}
		if err != nil {
			return err
		}
		for found, err := range b.Records(maxExpandedBytes) {
			s.expanded += sizeOf(found)
			switch {
			case err != nil:
				return err
			case found.Offset >= before:
				s.to = before
				return nil
			case len(s.records) == r.wanted:
				return nil
			case found.Offset >= s.to:
				s.records, s.to = append(s.records, newRecord(r.partition.Index, b, found, r.keep)), found.Offset+1
			}
		}
		s.to, data = min(max(s.to, b.NextOffset()), before), rest
	}
	return nil
}

func sizeOf(r batch.Record) int {
	size := len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += len(h.Key) + len(h.Value)
	}
	return size
}

// backward reads the last records before an offset. A log can only be read forward, so it guesses where they begin:
// nearer if they turn out to be large, and further if compaction has left none. The last try cannot fall short.
func (r *reader) backward(ctx context.Context, before int64) (stretch, error) {
	found, reach := stretch{from: before, to: before}, int64(r.wanted)
	for try := 1; try <= mostTries && len(found.records) == 0 && found.from > r.start; try++ {
		if try == mostTries {
			reach = 1
		}
		s, err := r.forward(ctx, max(found.from-reach, r.start), found.from)
		switch {
		case err != nil:
			return found, err
		case s.to < found.from:
			reach = max(1, min(reach/2, s.to-s.from, found.from-s.to))
		default:
			found.from, found.records = s.from, s.records
			reach *= 32
		}
	}
	return found, nil
}
