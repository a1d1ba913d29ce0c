package console

import (
	"context"
	"errors"
	"fmt"

	"github.com/kontiki-log/kontiki/internal/batch"
)

const (
	// mostFetches are for one stretch of a log. Each ends with its segment.
	mostFetches = 3
	// mostTries are to find a stretch at the end that has records, and is not too large.
	mostTries        = 4
	maxExpandedBytes = 64 << 20
)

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
}

// forward reads up to the wanted number of records, from an offset and before another.
func (r *reader) forward(ctx context.Context, from, before int64) (stretch, error) {
	s, spent := stretch{from: from, to: from}, 0
	defer func() { r.bytesRead += spent }()
	for range mostFetches {
		if s.to >= before || len(s.records) == r.wanted || spent >= r.budget {
			break
		}
		data, err := r.cluster.Fetch(ctx, r.topic, r.partition, s.to, int32(r.budget))
		if err != nil {
			return s, err
		}
		if len(data) == 0 { // Compaction has left nothing from here on.
			s.to = before
		}
		spent += len(data)
		if err := r.decode(&s, data, before); err != nil {
			return s, fmt.Errorf("at offset %d: %w", s.to, err)
		}
	}
	return s, nil
}

func (r *reader) decode(s *stretch, data []byte, before int64) error {
	for s.to < before {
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
