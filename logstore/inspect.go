package logstore

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"io/fs"

	"github.com/kontiki-log/kontiki/logstore/internal/fdcache"
	"github.com/kontiki-log/kontiki/logstore/internal/segment"
)

// inspect runs f, with no lock held, on a private view of a segment that has a
// file. If f finds the index bad, it runs again with a new one. If it trips over
// damage, the segment is checked before its error is returned.
func (l *Log) inspect(s *logSegment, f func(*segment.View) error) error {
	var file io.ReaderAt = s.file
	switch err := s.file.Pin(); {
	case err == nil:
		defer s.file.Unpin()
	case errors.Is(err, fs.ErrNotExist):
		file = bytes.NewReader(nil)
	default:
		return err
	}
	if err := l.inspectFile(s, file, f); err != nil {
		// The index files of a retired segment are gone, or those of its successor.
		return cmp.Or(s.file.Listed(), err)
	}
	return nil
}

func (l *Log) inspectFile(s *logSegment, file io.ReaderAt, f func(*segment.View) error) error {
	v, index := l.privateView(s, file)
	if index == nil {
		if err := l.reindex(s, file, nil); err != nil {
			return err
		}
		v, index = l.privateView(s, file)
	}
	err := f(v)
	if errors.Is(err, segment.ErrBadIndex) {
		if err := l.reindex(s, file, index); err != nil {
			return err
		}
		v, index = l.privateView(s, file)
		err = f(v)
	}
	if bad, ok := errors.AsType[*segment.CorruptionError](err); ok && !bad.Known {
		return cmp.Or(l.reindex(s, file, index), err)
	}
	return err
}

// privateView also returns the index that the view's was copied from.
func (l *Log) privateView(s *logSegment, file io.ReaderAt) (*segment.View, *segment.Index) {
	l.mu.Lock()
	defer l.mu.Unlock()
	v := l.view(s)
	if v.File = file; s.index != nil {
		v.Index = s.index.Clone()
	}
	l.situate(s, v)
	return v, s.index
}

// situate tells a view what the log knows of its segment. It needs mu.
func (l *Log) situate(s *logSegment, v *segment.View) {
	if i := l.segmentAt(s.base); l.segments[i] == s {
		v.End, v.Past = l.endOf(i), l.start.Load()
		v.Epochs, v.EpochsEnd = l.epochs.between(s.base, v.End), v.End
	}
}

// reindex loads a segment's index if old is nil. Otherwise, or if that meets
// damage, it checks the whole segment and rebuilds the index.
func (l *Log) reindex(s *logSegment, file io.ReaderAt, old *segment.Index) (err error) {
	l.indexMu.Lock()
	defer l.indexMu.Unlock()
	history := l.history.Load()
	v, current := l.privateView(s, file)
	if err := s.file.Listed(); err != nil || current != old { // Another reader may have done it.
		return err
	}
	known, rebuilt := len(v.Holes), old != nil
	if old == nil {
		if err = v.AdoptIndex(); err == nil {
			rebuilt, err = v.Resume(noLimit, l.indexInterval())
		}
	}
	if old != nil || segment.IsCorruption(err) {
		err = l.examine(v, nil)
	}
	if err == nil {
		err = l.install(s, v, history)
	}
	if err == nil && rebuilt && len(v.Holes) == known {
		l.home().logger.Warn("rebuilt an index that did not match its segment", "segment", v.Stem+segment.LogSuffix)
	}
	return err
}

// install makes v's index and holes the segment's. It needs indexMu.
func (l *Log) install(s *logSegment, v *segment.View, history uint32) error {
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

// installIndex makes v's index the segment's. If the segment has grown, it
// only brings v.Size up to date.
func (l *Log) installIndex(s *logSegment, v *segment.View, history uint32) (done bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	// The segment may have left before history was read, and its files with it.
	if l.history.Load() != history || l.closed || l.segments[l.segmentAt(s.base)] != s {
		return false, fdcache.ErrRetired
	}
	if s.size > v.Size {
		v.Size = s.size
		l.situate(s, v)
		return false, nil
	}
	s.index = v.Index
	l.setHoles(s, v.Holes)
	if s != l.active() {
		s.index.IndexPeak()
	}
	if err := l.dir.check(v.WriteIndex()); err != nil && !transient(err) {
		return false, err
	}
	s.index.DropBuffers()
	return true, nil
}
