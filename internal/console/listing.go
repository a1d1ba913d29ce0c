package console

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"
)

const (
	listedRecords = 50
	// listedPartitions are read for one page, readersAtOnce at a time, and share listingBytes.
	listedPartitions = 32
	readersAtOnce    = 8
	listingBytes     = 4 << 20
)

// cursor is an offset in each of some partitions. In a URL it is "0:1200,1:34".
type cursor map[int32]int64

func (c cursor) String() string {
	var parts []string
	for _, partition := range slices.Sorted(maps.Keys(c)) {
		parts = append(parts, fmt.Sprintf("%d:%d", partition, c[partition]))
	}
	return strings.Join(parts, ",")
}

func parseCursor(text string) (cursor, error) {
	if strings.Count(text, ",") >= listedPartitions {
		return nil, fmt.Errorf("it names more than %d partitions", listedPartitions)
	}
	c := cursor{}
	for part := range strings.SplitSeq(text, ",") {
		partitionText, offsetText, _ := strings.Cut(part, ":")
		partition, partitionErr := strconv.ParseUint(partitionText, 10, 31)
		offset, offsetErr := strconv.ParseUint(offsetText, 10, 63)
		if partitionErr != nil || offsetErr != nil {
			return nil, fmt.Errorf("%q is not PARTITION:OFFSET", part)
		}
		c[int32(partition)] = int64(offset)
	}
	return c, nil
}

// search says which records to list.
type search struct {
	// topic has just the partitions to read.
	topic Topic
	// The listing starts at the cursor if there is one, and else at the timestamp.
	cursor    cursor
	timestamp int64
	backward  bool
	// single asks for one record, at length.
	single bool
}

// listing is a page of records, from several partitions in order of time.
type listing struct {
	Records []*record
	// Older and Newer are nil at the ends of the logs.
	Older, Newer cursor
	// Notes say what could not be read.
	Notes []string
	// wanting says that another try might show more.
	wanting   bool
	bytesRead int
}

// source is one partition's part in a listing.
type source struct {
	reader
	stretch
	err error
}

func (c *console) list(ctx context.Context, s search) (*listing, error) {
	l := &listing{}
	sources, err := c.locate(ctx, s, l)
	if err != nil {
		return nil, err
	}
	var reading errgroup.Group
	reading.SetLimit(readersAtOnce)
	for _, src := range sources {
		reading.Go(func() error {
			if s.backward {
				src.stretch, src.err = src.backward(ctx, src.from)
			} else {
				src.stretch, src.err = src.forward(ctx, src.from, src.end)
			}
			if errors.Is(src.err, ErrDenied) {
				return src.err
			}
			return nil
		})
	}
	if err := reading.Wait(); err != nil {
		return nil, err
	}
	l.merge(sources, s.backward)
	return l, nil
}

// locate finds where to begin in each partition.
func (c *console) locate(ctx context.Context, s search, l *listing) (sources []*source, err error) {
	known, err := c.bounds(ctx, s.topic)
	places := map[int32]int64(s.cursor)
	switch {
	case err != nil || places != nil:
	case s.timestamp == Latest:
		places = known.ends
	case s.timestamp == Earliest:
		places = known.starts
	default:
		places, err = c.cluster.Offsets(ctx, s.topic, s.timestamp)
	}
	var silent []int32
	for _, p := range s.topic.Partitions {
		start, end, place := lookUp(known.starts, p.Index), lookUp(known.ends, p.Index), lookUp(places, p.Index)
		if start == nil || end == nil || place == nil {
			silent = append(silent, p.Index)
			continue
		}
		if *place < 0 {
			*place = *end
		} else if *place < *start || *place > *end {
			l.Notes = append(l.Notes, fmt.Sprintf("Offset %d is outside partition %d, which starts at %d and ends at %d.", *place, p.Index, *start, *end))
			*place = min(max(*place, *start), *end)
		}
		r := reader{cluster: c.cluster, topic: s.topic, partition: p, start: *start, end: *end, wanted: listedRecords, keep: inAList, budget: listingBytes / max(len(s.topic.Partitions), 4)}
		if s.single {
			r.wanted, r.keep = 1, alone
		}
		sources = append(sources, &source{reader: r, stretch: stretch{from: *place, to: *place}})
	}
	if len(silent) > 0 {
		l.wanting = true
		l.Notes = append(l.Notes, fmt.Sprintf("No leader answered for partition %s, so records may be missing here.", idList(silent)))
	}
	return sources, err
}

// merge takes records from the near end of each stretch, so that what is listed of a partition has no hole
// whatever its timestamps are, and paging misses nothing.
func (l *listing) merge(sources []*source, backward bool) {
	direction := 1
	if backward {
		direction = -1
		for _, s := range sources {
			slices.Reverse(s.records)
		}
	}
	for len(l.Records) < listedRecords {
		var next *source
		for _, s := range sources {
			if len(s.records) > 0 && (next == nil || direction*s.records[0].Time.Compare(next.records[0].Time) < 0) {
				next = s
			}
		}
		if next == nil {
			break
		}
		l.Records, next.records = append(l.Records, next.records[0]), next.records[1:]
	}
	l.finish(sources, backward)
}

// finish sets the cursors on either side of what was taken.
func (l *listing) finish(sources []*source, backward bool) {
	older, newer := cursor{}, cursor{}
	for _, s := range sources {
		index := s.partition.Index
		if len(s.records) > 0 && backward {
			s.from = s.records[0].Offset + 1
		} else if len(s.records) > 0 {
			s.to = s.records[0].Offset
		}
		if older[index] = s.from; s.from > s.start {
			l.Older = older
		}
		if newer[index] = s.to; s.to < s.end {
			l.Newer = newer
		}
		if l.bytesRead += s.bytesRead; s.err != nil {
			l.wanting = true
			l.Notes = append(l.Notes, fmt.Sprintf("Partition %d could not be read: %v.", index, s.err))
		}
	}
}
