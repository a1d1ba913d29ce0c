package logstore

import (
	"errors"
	"slices"

	"github.com/kontiki-log/kontiki/logstore/internal/segment"
	"github.com/kontiki-log/kontiki/metadata"
)

// Found is a record that a lookup by time found.
type Found struct {
	Offset Offset
	// Timestamp is in Unix milliseconds.
	Timestamp int64
	// Epoch is that in which the record was written.
	Epoch metadata.LeaderEpoch
}

// OffsetForTime finds the first record below upTo whose timestamp is at least the one given.
func (l *Log) OffsetForTime(timestamp int64, upTo Offset) (Found, bool, error) {
	return l.lookUp(upTo, func(q timeQuery) (Found, bool, error) { return q.firstAtOrAfter(timestamp) })
}

// MaxTimestamp finds the first of the records below upTo that have the largest timestamp (KIP-734).
func (l *Log) MaxTimestamp(upTo Offset) (Found, bool, error) {
	return l.lookUp(upTo, timeQuery.newest)
}

// timeQuery is a search among the offsets from start and below upTo.
type timeQuery struct {
	log         *Log
	segments    []*logSegment // None is empty.
	start, upTo int64

	// damage is the error for a search that needs more than lies below upTo, or nil.
	damage error

	maxExpandedBytes int
}

func (l *Log) lookUp(upTo Offset, search func(timeQuery) (Found, bool, error)) (Found, bool, error) {
	for {
		history := l.history.Load()
		l.mu.Lock()
		q := timeQuery{log: l, start: l.start.Load(), upTo: int64(upTo), maxExpandedBytes: l.dir.store.options.MaxBatchExpandedBytes}
		for _, s := range l.segments[l.segmentAt(q.start):] {
			if s.size > 0 && s.base < q.upTo {
				q.segments = append(q.segments, s)
			}
			if h, ok := s.holeAfter(q.start); ok && max(h.From, q.start) < q.upTo {
				q.upTo, q.damage = h.From, h.Err(s.file.Path())
			}
		}
		err := l.usable()
		l.mu.Unlock()
		if err != nil {
			return Found{}, false, err
		}
		if found, ok, err := search(q); !l.overtaken(history, err) {
			return found, ok && err == nil, err
		}
	}
}

// summaryOf describes a segment that is not empty.
func (l *Log) summaryOf(s *logSegment) (summary segment.Summary, err error) {
	l.mu.Lock()
	loaded := s.index != nil
	if loaded {
		summary = s.index.Summary()
	}
	l.mu.Unlock()
	if !loaded {
		err = l.inspect(s, func(v *segment.View) error {
			summary = v.Index.Summary()
			return nil
		})
	}
	return summary, err
}

// timesOf dates a segment's first batch and its newest record, by its file where they have no time.
func (l *Log) timesOf(s *logSegment) (first, newest int64, err error) {
	summary, err := l.summaryOf(s)
	first, newest = summary.FirstTimestamp, summary.MaxTimestamp
	if !summary.HasRecords {
		newest = max(newest, first)
	}
	// Damaged batches may be as new as the file, and retention must not take them early.
	if err == nil && (newest < 0 || l.hasHoles(s)) {
		var modified int64
		modified, err = l.modifiedMillis(s.base)
		newest = max(newest, modified)
	}
	if first < 0 {
		first = newest
	}
	return first, newest, err
}

func (l *Log) modifiedMillis(base int64) (int64, error) {
	info, err := l.dir.disk.Stat(l.pathAt(base, segment.LogSuffix))
	if err != nil {
		return 0, err
	}
	return info.ModTime().UnixMilli(), nil
}

func (q timeQuery) firstAtOrAfter(timestamp int64) (found Found, ok bool, err error) {
	for _, s := range q.segments {
		summary, err := q.log.summaryOf(s)
		if err == nil && summary.MaxTimestamp >= timestamp {
			err = q.log.inspect(s, func(v *segment.View) error {
				scan, err := v.ScanFromTime(timestamp, q.start)
				if err != nil {
					return err
				}
				defer scan.Close()
				for !ok && err == nil && scan.Next() && scan.Header.BaseOffset() < q.upTo {
					if scan.Header.MaxTimestamp() >= timestamp {
						found, ok, err = q.inBatch(scan, timestamp)
					}
				}
				if err != nil {
					return err
				}
				return q.failure(scan)
			})
		}
		if ok || err != nil {
			return found, ok, err
		}
	}
	return Found{}, false, q.damage
}

func (q timeQuery) inBatch(scan *segment.Scanner, timestamp int64) (Found, bool, error) {
	b, err := scan.Borrow(new([]byte))
	if err != nil {
		return Found{}, false, err
	}
	r, ok, err := b.FirstAtOrAfter(timestamp, q.start, q.maxExpandedBytes)
	if !ok || r.Offset >= q.upTo {
		return Found{}, false, err
	}
	return Found{Offset(r.Offset), r.Timestamp, metadata.LeaderEpoch(b.LeaderEpoch())}, true, err
}

// newest finds the largest timestamp, and then its first record. It goes from
// the last segment back, since that one usually rules the others out.
func (q timeQuery) newest() (Found, bool, error) {
	if q.damage != nil {
		return Found{}, false, q.damage
	}
	best := int64(segment.NoTimestamp)
	for _, s := range slices.Backward(q.segments) {
		summary, err := q.log.summaryOf(s)
		if err == nil && summary.MaxTimestamp > best {
			err = q.log.inspect(s, func(v *segment.View) (err error) {
				best, err = q.largestIn(v, best)
				return err
			})
		}
		if err != nil {
			return Found{}, false, err
		}
	}
	if best == segment.NoTimestamp {
		return Found{}, false, nil
	}
	return q.firstAtOrAfter(best)
}

func (q timeQuery) largestIn(v *segment.View, best int64) (int64, error) {
	scan, err := v.ScanForNewest(q.start, q.upTo)
	if err != nil {
		return best, err
	}
	defer scan.Close()
	for scan.Next() && scan.Header.BaseOffset() < q.upTo {
		if scan.Header.RecordCount() > 0 && scan.Header.BaseOffset() >= q.start && scan.Header.NextOffset() <= q.upTo {
			best = max(best, scan.Header.MaxTimestamp())
			continue
		}
		// Only some of this batch's records count.
		b, err := scan.Borrow(new([]byte))
		if err != nil {
			return best, err
		}
		for r, err := range b.Records(q.maxExpandedBytes) {
			if err != nil {
				return best, err
			}
			if r.Offset >= q.start && r.Offset < q.upTo {
				best = max(best, r.Timestamp)
			}
		}
	}
	return best, q.failure(scan)
}

// failure is the error of a scan, unless that only ran into damage that the search does not need.
func (q timeQuery) failure(scan *segment.Scanner) error {
	if bad, ok := errors.AsType[*segment.CorruptionError](scan.Err()); ok && bad.Known {
		return q.damage
	}
	return scan.Err()
}
