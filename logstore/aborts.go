package logstore

import (
	"errors"
	"slices"

	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/logstore/internal/aborts"
	"github.com/kontiki-log/kontiki/logstore/internal/fdcache"
	"github.com/kontiki-log/kontiki/logstore/internal/segment"
)

// AbortedTransaction tells a consumer to drop a producer's transactional records from an offset up to its next marker.
type AbortedTransaction struct {
	ProducerID int64
	// First is the offset of the transaction's first record.
	First Offset
}

// ReadCommitted is Read up to the last stable offset or less. It also lists the aborted
// transactions that overlap the batches, in the order of their markers.
func (l *Log) ReadCommitted(from, upTo Offset, maxBytes int, atLeastOne bool) (vfs.Range, []AbortedTransaction, error) {
	for {
		history := l.history.Load()
		upTo, err := l.beforeDoubt(from, upTo)
		if err != nil {
			return vfs.Range{}, nil, err
		}
		r, err := l.Read(from, upTo, maxBytes, atLeastOne)
		if err != nil || r.Length == 0 {
			return r, nil, err
		}
		entries, err := l.abortedIn(r, int64(from), int64(upTo), r.Length >= maxBytes)
		if err == nil && l.history.Load() == history {
			return r, abortedTransactions(entries), nil
		}
		if r.Release(); !l.overtaken(history, err) {
			return vfs.Range{}, nil, err
		}
	}
}

func abortedTransactions(entries []aborts.Entry) []AbortedTransaction {
	list := slices.Grow([]AbortedTransaction(nil), len(entries))
	for _, e := range entries {
		list = append(list, AbortedTransaction{e.ProducerID, Offset(e.First)})
	}
	return list
}

// abortedIn lists the aborts that overlap what Read has returned.
func (l *Log) abortedIn(r vfs.Range, from, upTo int64, cutShort bool) ([]aborts.Entry, error) {
	s, to, reached := l.segmentBehind(r, from, upTo)
	switch {
	case s == nil:
		return nil, fdcache.ErrRetired
	case !reached:
		return nil, nil
	case cutShort: // Or each small read would list the aborts of the rest of the segment.
		err := l.inspect(s, func(v *segment.View) error {
			end, err := v.OffsetAfter(r.Offset + int64(r.Length))
			to = min(to, end)
			return err
		})
		if err != nil && !segment.IsCorruption(err) { // Listing too many does no harm.
			return nil, err
		}
	}
	return l.abortsOverlapping(s, from, to)
}

// segmentBehind finds the segment of a range, unless it has been unlisted, and how far
// the read may have gone. reached is false if no aborted transaction can overlap it.
func (l *Log) segmentBehind(r vfs.Range, from, upTo int64) (s *logSegment, to int64, reached bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := l.segmentAt(from); i < len(l.segments); i++ {
		if s := l.segments[i]; vfs.Source(s.file) == r.Source {
			to = min(upTo, l.endOf(i))
			return s, to, slices.ContainsFunc(l.segments[i:], func(s *logSegment) bool { return s.aborts.Reaches(to) })
		}
	}
	return nil, 0, false
}

// abortsOverlapping lists, by marker, the aborted transactions that overlap some offsets of
// a segment. It fails if that has been unlisted, since its markers may then have gone too.
func (l *Log) abortsOverlapping(s *logSegment, from, to int64) ([]aborts.Entry, error) {
	for {
		found, unloaded, err := l.collectAborts(s, from, to)
		if unloaded == nil {
			return found, err
		}
		l.upkeepMu.Lock()
		err = l.loadAborts(unloaded)
		l.upkeepMu.Unlock()
		if err != nil {
			return nil, err
		}
	}
}

// collectAborts searches memory, unless it meets a segment whose index must be loaded first.
func (l *Log) collectAborts(s *logSegment, from, to int64) (found []aborts.Entry, unloaded *logSegment, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.lists(s) {
		return nil, nil, fdcache.ErrRetired
	}
	for _, later := range l.segments[l.segmentAt(s.base):] {
		if !later.aborts.Reaches(to) {
			continue
		}
		if !later.aborts.Holds(from) {
			return nil, later, nil
		}
		var last bool
		if found, last = later.aborts.Collect(found, from, to); last {
			break
		}
	}
	return found, nil, nil
}

// lists needs mu.
func (l *Log) lists(s *logSegment) bool { return !l.closed && l.segments[l.segmentAt(s.base)] == s }

// loadAborts brings all of a segment's abort index into memory, from the log if the file is no good. It needs upkeepMu.
func (l *Log) loadAborts(s *logSegment) error {
	l.mu.Lock()
	if listed := l.lists(s); !listed || s.aborts.Holds(0) {
		l.mu.Unlock()
		if !listed {
			return fdcache.ErrRetired
		}
		return nil
	}
	index := *s.aborts
	l.mu.Unlock()

	earlier, err := index.Read(l.dir.disk, l.pathAt(s.base, aborts.Suffix))
	if errors.Is(err, aborts.ErrBroken) {
		return l.rebuildAborts(s, index.HeldFrom())
	} else if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	s.aborts.Load(earlier)
	return nil
}

// rebuildAborts finds the markers of a segment below an offset. It needs upkeepMu.
func (l *Log) rebuildAborts(s *logSegment, below int64) error {
	var earlier []aborts.Entry
	err := (&replay{Log: l, from: s.base, upTo: below, settledTo: noLimit, onAbort: func(e aborts.Entry) {
		if e.Marker >= s.base {
			earlier = append(earlier, e)
		}
	}}).run()
	if err != nil {
		return err
	}
	path := l.pathAt(s.base, aborts.Suffix)
	l.dir.logger.Warn("rebuilt an abort index that did not match its checksum", "file", path)
	l.mu.Lock()
	s.aborts.Repair(earlier)
	l.dir.noteChange()
	if err = l.dir.failure(); err == nil {
		err = l.writeAborts(s)
	}
	l.mu.Unlock()
	if err == nil {
		err = l.dir.check(errors.Join(ignoreMissing(vfs.Sync(l.dir.disk, path)), vfs.Sync(l.dir.disk, l.folder())))
	}
	if transient(err) { // The entries stay in memory.
		return nil
	}
	return err
}

// noteAbort needs mu.
func (s *logSegment) noteAbort(e aborts.Entry) {
	if s.aborts == nil {
		s.aborts = aborts.New()
	}
	s.aborts.Add(e)
}

// writeAborts needs upkeepMu and mu.
func (l *Log) writeAborts(s *logSegment) error {
	if s.aborts.Written() {
		return nil
	}
	return l.dir.check(s.aborts.Write(l.dir.disk, l.pathAt(s.base, aborts.Suffix)))
}

// syncedAborts seals the entries below the recovery point, if that is in the segment. It needs mu.
func (s *logSegment) syncedAborts() aborts.Seal {
	if s.aborts == nil {
		return aborts.Seal{}
	}
	return s.aborts.Synced
}

// setSyncedAborts needs mu.
func (s *logSegment) setSyncedAborts(seal aborts.Seal) {
	if s.aborts != nil {
		s.aborts.Synced = seal
	}
}
