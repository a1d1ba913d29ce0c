package logstore

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/logstore/internal/fdcache"
	"github.com/kontiki-log/kontiki/logstore/internal/segment"
)

// Read returns batches from the one that holds from, or the first after it, all
// wholly below upTo and in one segment. It returns at most maxBytes, so the last
// batch may be cut short. If the first is larger than that, the Range is that
// batch when atLeastOne is set, and otherwise empty. The caller must Release it.
func (l *Log) Read(from, upTo Offset, maxBytes int, atLeastOne bool) (vfs.Range, error) {
	for {
		history := l.history.Load()
		file, position, length, err := l.find(int64(from), int64(upTo), int64(maxBytes), atLeastOne)
		var r vfs.Range
		if err == nil && length > 0 {
			if err = file.Pin(); err == nil {
				r = vfs.Range{Source: file, Offset: position, Length: int(length)}
			}
		}
		if !l.overtaken(history, err) {
			return r, err
		}
		r.Release()
	}
}

// SpansSegments reports whether the offsets from one and below another lie in
// several segments. Read then stops with more to follow, however much is asked for.
func (l *Log) SpansSegments(from, upTo Offset) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.endOf(l.segmentAt(int64(from))) < min(int64(upTo), l.end.Load())
}

// overtaken reports whether truncation, retention or compaction has voided a lookup.
func (l *Log) overtaken(history uint32, err error) bool {
	return l.history.Load() != history || errors.Is(err, fdcache.ErrRetired)
}

// span is the part of a segment that a read may return.
type span struct{ position, firstSize, end int64 }

func (l *Log) find(from, upTo, maxBytes int64, atLeastOne bool) (file *fdcache.File, position, length int64, err error) {
	for {
		l.mu.Lock()
		if err := l.readable(from); err != nil || from >= min(upTo, l.end.Load()) {
			l.mu.Unlock()
			return nil, 0, 0, err
		}
		i := l.segmentAt(from)
		s, segmentEnd := l.segments[i], l.endOf(i)
		file = s.file
		found := span{end: s.size}
		inTail := s == l.active() && l.tail.covers(from)
		if inTail {
			found.position, found.firstSize = l.tail.locate(s, from)
		}
		endKnown := upTo >= segmentEnd
		if s == l.active() && l.tail.covers(upTo) {
			found.end, _ = l.tail.locate(s, upTo)
			endKnown = true
		}
		l.mu.Unlock()

		if !inTail && found.end > 0 {
			if found, err = l.findOnDisk(s, from, upTo, found.end, endKnown); err != nil {
				return nil, 0, 0, err
			}
		}
		switch {
		case found.firstSize == 0:
			from = segmentEnd // It was in a gap at the end of the segment.
		case found.firstSize > maxBytes && !atLeastOne:
			return nil, 0, 0, nil
		default:
			return file, found.position, min(found.end-found.position, max(maxBytes, found.firstSize)), nil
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

// inspect runs f, with no lock held, on a private view of a segment that has a
// file. If f finds the index bad, it runs again with a new one.
func (l *Log) inspect(s *logSegment, f func(*segment.View) error) error {
	if err := s.file.Pin(); err != nil {
		return err
	}
	defer s.file.Unpin()
	if err := l.inspectPinned(s, f); err != nil {
		// The index files of a retired segment are gone, or those of its successor.
		return cmp.Or(s.file.Listed(), err)
	}
	return nil
}

func (l *Log) inspectPinned(s *logSegment, f func(*segment.View) error) error {
	v, index := l.privateView(s)
	if index == nil {
		if err := l.reindex(s, nil); err != nil {
			return err
		}
		v, index = l.privateView(s)
	}
	if err := f(v); !errors.Is(err, segment.ErrBadIndex) {
		return err
	}
	if err := l.reindex(s, index); err != nil {
		return err
	}
	v, _ = l.privateView(s)
	return f(v)
}

// privateView also returns the index that the view's was copied from.
func (l *Log) privateView(s *logSegment) (*segment.View, *segment.Index) {
	l.mu.Lock()
	defer l.mu.Unlock()
	v := l.view(s)
	if s.index != nil {
		v.Index = s.index.Clone()
	}
	return v, s.index
}

// reindex loads a pinned segment's index if old is nil, and otherwise rebuilds it.
func (l *Log) reindex(s *logSegment, old *segment.Index) error {
	l.indexMu.Lock()
	defer l.indexMu.Unlock()
	history := l.history.Load()
	v, current := l.privateView(s)
	if err := s.file.Listed(); err != nil || current != old { // Another reader may have done it.
		return err
	}
	if err := l.scanIndex(s, v, old != nil); err != nil {
		return err
	}
	for {
		scanned := v.Size
		if done, err := l.installIndex(s, v, history); done || err != nil {
			return err
		}
		if err := v.Extend(scanned, l.indexInterval()); err != nil {
			return err
		}
	}
}

func (l *Log) indexInterval() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.config.Value().IndexIntervalBytes
}

func (l *Log) scanIndex(s *logSegment, v *segment.View, rebuild bool) (err error) {
	if rebuild {
		v.Index = segment.NewIndex(v.Base)
		err = v.Extend(0, l.indexInterval())
	} else if err = v.AdoptIndex(); err == nil {
		rebuild, err = v.Resume(noLimit, l.indexInterval())
	}
	if segment.IsCorruption(err) {
		// What lies before the damage can still be read. What lies after it may be
		// as new as the file, so neither lookups nor retention may pass it over.
		l.dir.logger.Error("a segment is damaged", "error", err)
		modified, err := l.modifiedMillis(v.Base)
		v.Index.MaxTimestamp, v.Index.Partial = max(v.Index.MaxTimestamp, modified), true
		return err
	}
	if rebuild && err == nil && s.file.Listed() == nil {
		l.dir.logger.Warn("rebuilt an index that did not match its segment", "segment", v.Stem+segment.LogSuffix)
	}
	return err
}

// installIndex makes v's index the segment's. If the segment has grown, it
// only brings v.Size up to date.
func (l *Log) installIndex(s *logSegment, v *segment.View, history uint32) (done bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	// The segment may have left before history was read, and its files with it.
	if l.history.Load() != history || l.closed || l.segments[l.segmentAt(s.base)] != s {
		return false, fdcache.ErrRetired
	}
	if v.Index.Partial && s == l.active() {
		return false, &segment.CorruptionError{File: s.file.Path(), Reason: "a batch of the active segment cannot be read"}
	}
	if s.size > v.Size {
		v.Size = s.size
		return false, nil
	}
	s.index = v.Index
	if s.index.Partial {
		return true, nil
	}
	if s != l.active() {
		s.index.IndexPeak()
	}
	if err := l.dir.check(v.WriteIndex()); err != nil && !transient(err) {
		return false, err
	}
	s.index.DropBuffers()
	return true, nil
}

func (l *Log) modifiedMillis(base int64) (int64, error) {
	info, err := l.dir.disk.Stat(l.pathAt(base, segment.LogSuffix))
	if err != nil {
		return 0, err
	}
	return info.ModTime().UnixMilli(), nil
}
