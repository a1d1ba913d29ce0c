package logstore

import (
	"fmt"

	"github.com/kontiki-log/kontiki/internal/config"
)

// SetConfigKeeping is SetConfig for a log whose segments are copied elsewhere. Retention removes none that
// has an offset from keepFrom on. If that spares the active segment it is closed, so that it can be copied.
func (l *Log) SetConfigKeeping(c config.Topic, keepFrom Offset) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if int64(keepFrom) > l.keepFrom {
		l.dir.trimSoon(l)
	}
	l.setConfig(c, int64(keepFrom))
}

// Backlog is the part of a log from some offset on.
type Backlog struct {
	// Segments and Bytes are of the closed segments that have any of it.
	Segments int
	Bytes    int64
	// LaterBytes is of the segments, closed or not, that have nothing else.
	LaterBytes int64
}

// Backlog measures the log from an offset on.
func (l *Log) Backlog(from Offset) (b Backlog) {
	l.mu.Lock()
	defer l.mu.Unlock()
	first := max(int64(from), l.start.Load())
	for _, s := range l.segments[l.segmentAt(first):] {
		if s != l.active() {
			b.Segments, b.Bytes = b.Segments+1, b.Bytes+s.size
		}
		if s.base >= first {
			b.LaterBytes += s.size
		}
	}
	return b
}

// Final is the rest of a closed segment in which every transaction has ended, and all is committed.
type Final struct {
	// From is its first offset, and To the base of the next segment.
	From, To Offset
	// Bytes is the size of the batches, the first of which may begin before From.
	Bytes int64
	// Epochs are those of its batches.
	Epochs []EpochStart
	// Aborts are those that overlap it, by marker, wherever that lies.
	Aborts []Abort
	// Producers is a snapshot of them at To.
	Producers []byte
}

// Abort is an aborted transaction.
type Abort struct {
	AbortedTransaction
	// Marker is the offset of the marker that aborted it.
	Marker Offset
	// Stable is an offset before which no transaction with a later marker began.
	Stable Offset
}

// HasFinal reports whether NextFinal has anything to give.
func (l *Log) HasFinal(from Offset) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	s, _ := l.finalAt(max(int64(from), l.start.Load()))
	return s != nil
}

// finalAt needs mu.
func (l *Log) finalAt(from int64) (s *logSegment, end int64) {
	i := l.segmentAt(from)
	if s, end = l.segments[i], l.endOf(i); s == l.active() || end > l.lastStable(l.highWatermark.Load()) {
		return nil, 0
	}
	return s, end
}

// NextFinal describes the segment that holds an offset, or else Start, unless that is not final yet.
// It fails with ErrDamaged until any damage that bears on it has been repaired.
func (l *Log) NextFinal(from Offset) (f Final, ok bool, err error) {
	l.mu.Lock()
	f.From = max(from, l.Start())
	s, end := l.finalAt(int64(f.From))
	for _, e := range l.epochs.from(int64(f.From)) {
		if int64(e.Offset) < end {
			f.Epochs = append(f.Epochs, e)
		}
	}
	l.mu.Unlock()
	if f.To = Offset(end); s == nil {
		return Final{}, false, nil
	}
	if sure, err := l.beforeDoubt(f.From, f.To); err != nil || sure < f.To || l.SpansSegments(f.From, f.To) {
		return Final{}, false, fmt.Errorf("%w: offsets %d to %d of %v wait for a repair", ErrDamaged, f.From, f.To-1, l.id)
	}
	batches, err := l.Read(f.From, f.To, 1<<40, true)
	if err != nil {
		return Final{}, false, err
	}
	f.Bytes = int64(batches.Length)
	batches.Release()
	entries, err := l.abortsOverlapping(s, int64(f.From), end)
	if err != nil {
		return Final{}, false, err
	}
	for _, e := range entries {
		f.Aborts = append(f.Aborts, Abort{AbortedTransaction{e.ProducerID, Offset(e.First)}, Offset(e.Marker), Offset(e.Stable)})
	}
	l.upkeepMu.Lock()
	defer l.upkeepMu.Unlock()
	f.Producers, err = l.producersAt(end)
	return f, err == nil, err
}

// ProducersAtStart returns Start, and a snapshot of the producers there, for another replica's Reset.
func (l *Log) ProducersAtStart() (start Offset, snapshot []byte, err error) {
	l.upkeepMu.Lock()
	defer l.upkeepMu.Unlock()
	start = l.Start()
	snapshot, err = l.producersAt(int64(start))
	return start, snapshot, err
}

// producersAt needs upkeepMu.
func (l *Log) producersAt(offset int64) ([]byte, error) {
	l.mu.Lock()
	err := l.usable()
	l.mu.Unlock()
	if err != nil {
		return nil, err
	}
	state, err := l.replayProducers(offset)
	return state.table.Snapshot(), err
}
