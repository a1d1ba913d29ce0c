package logstore

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/logstore/internal/fdcache"
	"github.com/kontiki-log/kontiki/logstore/internal/segment"
)

// Read returns batches from the one that holds from, or the first after it, all
// wholly below upTo and in one segment. It returns at most maxBytes, so the last
// batch may be cut short. If the first is larger than that, the Range is that
// batch when atLeastOne is set, and otherwise empty. The caller must Release it.
// A read stops short of known damage, and one that begins there fails with ErrDamaged.
func (l *Log) Read(from, upTo Offset, maxBytes int, atLeastOne bool) (vfs.Range, error) {
	for {
		history := l.history.Load()
		file, found, err := l.find(int64(from), int64(upTo), int64(maxBytes), atLeastOne)
		var r vfs.Range
		if err == nil && found.end > found.position {
			if err = file.Pin(); err == nil {
				r = vfs.Range{Source: file, Offset: found.position, Length: int(found.end - found.position), Fresh: found.fresh}
			}
		}
		if errors.Is(err, fs.ErrNotExist) {
			l.Suspect(from)
		}
		if !l.overtaken(history, err) {
			return r, err
		}
		r.Release()
	}
}

// NeedsLookup reports whether Read would have to search a segment's files for an offset.
func (l *Log) NeedsLookup(from Offset) bool {
	if from >= l.End() || from < l.Start() {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return !l.tail.covers(int64(from))
}

// SpansSegments reports whether the offsets from one and below another lie in
// several segments, or reach damage. Read then stops with more to follow, however much is asked for.
func (l *Log) SpansSegments(from, upTo Offset) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := l.segmentAt(int64(from))
	end := l.endOf(i)
	if h, ok := l.segments[i].holeAfter(int64(from)); ok {
		end = h.From
	}
	return end < min(int64(upTo), l.end.Load())
}

// overtaken reports whether truncation, retention, compaction or news of damage has voided a lookup.
func (l *Log) overtaken(history uint32, err error) bool {
	return l.history.Load() != history || errors.Is(err, fdcache.ErrRetired)
}

// span is the part of a segment that a read may return.
type span struct {
	position, firstSize, end int64
	fresh                    bool
}

// find locates what Read is to return: in the tail if it can, and else by the index.
func (l *Log) find(from, upTo, maxBytes int64, atLeastOne bool) (file *fdcache.File, _ span, err error) {
	for {
		l.mu.Lock()
		if err := l.readable(from); err != nil || from >= min(upTo, l.end.Load()) {
			l.mu.Unlock()
			return nil, span{}, err
		}
		i := l.segmentAt(from)
		s, segmentEnd := l.segments[i], l.endOf(i)
		file = s.file
		found := span{end: s.size}
		inTail := s == l.active() && l.tail.covers(from)
		if inTail {
			found.position, found.firstSize = l.tail.locate(s, from)
			found.fresh = s.size-found.position <= min(l.unflushedBytes, writebackBytes)
		}
		endKnown := upTo >= segmentEnd
		if s == l.active() && l.tail.covers(upTo) {
			found.end, _ = l.tail.locate(s, upTo)
			endKnown = true
		}
		hole, damaged := s.holeAfter(from)
		l.mu.Unlock()

		if damaged && from >= hole.From {
			return nil, span{}, hole.Err(file.Path())
		} else if damaged && upTo >= hole.From {
			found.end, endKnown = hole.Position, true
		}
		if !inTail && (found.end > 0 || damaged) {
			if found, err = l.findOnDisk(s, from, upTo, found.end, endKnown); err != nil {
				return nil, span{}, err
			}
		}
		switch {
		case found.firstSize == 0:
			from = segmentEnd // It was in a gap at the end of the segment.
		case found.firstSize > maxBytes && !atLeastOne:
			return nil, span{}, nil
		default:
			found.end = min(found.end, found.position+max(maxBytes, found.firstSize))
			return file, found, nil
		}
	}
}

// readable needs mu.
func (l *Log) readable(offset int64) error {
	if err := l.usable(); err != nil {
		return err
	}
	if start, end := l.start.Load(), l.end.Load(); offset < start || offset > end {
		return fmt.Errorf("%w: %d is not in %v, which starts at %d and ends at %d", ErrOffsetOutOfRange, offset, l.id, start, end)
	}
	return nil
}

func (l *Log) findOnDisk(s *logSegment, from, upTo, end int64, endKnown bool) (span, error) {
	found := span{end: end}
	err := l.inspect(s, func(v *segment.View) (err error) {
		found.position, found.firstSize, err = v.Locate(from)
		if err == nil && !endKnown {
			found.end, _, err = v.Locate(upTo)
		}
		return err
	})
	return found, err
}
