package logstore

import (
	"errors"
	"fmt"
	"slices"

	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/logstore/internal/aborts"
	"github.com/kontiki-log/kontiki/logstore/internal/checkpoint"
	"github.com/kontiki-log/kontiki/logstore/internal/producers"
	"github.com/kontiki-log/kontiki/logstore/internal/segment"
)

func joinUnseen(a, b *checkpoint.Unseen) *checkpoint.Unseen {
	switch {
	case a == nil:
		return b
	case b == nil:
		return a
	}
	return &checkpoint.Unseen{From: min(a.From, b.From), To: max(a.To, b.To), Doubt: min(a.Doubt, b.Doubt), Epochs: a.Epochs || b.Epochs}
}

// MissesSequences reports whether the log has had to work out its producers without some damaged batches.
func (l *Log) MissesSequences() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.unseen != nil
}

// isUnseen needs mu.
func (l *Log) isUnseen(h segment.Hole) bool {
	return l.unseen != nil && h.From < l.unseen.To && l.unseen.From < h.To
}

// unseenHoles picks those that no check may clear: the epochs that it would go by were worked out without them.
func (l *Log) unseenHoles(holes []segment.Hole) []segment.Hole {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(holes), func(h segment.Hole) bool { return h.Unreadable || !l.isUnseen(h) })
}

// beforeDoubt keeps a read_committed reader from the transactions whose markers may lie in unseen batches.
func (l *Log) beforeDoubt(from, upTo Offset) (Offset, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch u := l.unseen; {
	case u == nil || int64(from) >= u.To || from < l.Start():
		return upTo, nil
	case int64(from) < u.Doubt:
		return min(upTo, Offset(u.Doubt)), nil
	default:
		return 0, fmt.Errorf("%w: the outcome of transactions in %v from offset %d is unknown until offsets %d to %d are repaired",
			ErrDamaged, l.id, u.Doubt, u.From, u.To-1)
	}
}

// seeUnseen rebuilds the state that had to do without some batches, once the log is
// whole again. Until that is durable the checkpoint says that it is due. It needs upkeepMu.
func (l *Log) seeUnseen() error {
	l.mu.Lock()
	err, due := l.usable(), l.unseen != nil && len(l.damage()) == 0
	if err != nil || !due {
		l.mu.Unlock()
		return err
	}
	highWatermark := l.highWatermark.Load()
	base := l.segments[l.segmentAt(min(l.unseen.From, highWatermark))].base
	l.mu.Unlock()

	var aborted []aborts.Entry
	r := &replay{Log: l, from: base, upTo: base, settledTo: highWatermark, pastHoles: true}
	r.onAbort = func(e aborts.Entry) { aborted = append(aborted, e) }
	if err := r.run(); err != nil {
		return err
	}
	if err := r.catchUpAndLock(); err != nil {
		return err
	}
	paths, stale, err := l.adoptReplay(r.table, base, aborted)
	l.mu.Unlock()
	if err != nil {
		return err
	}
	if err := l.removeSnapshots(stale); err != nil {
		return err
	}
	for _, path := range append(paths, l.folder()) {
		if err := ignoreMissing(vfs.Sync(l.dir.disk, path)); err != nil {
			return l.dir.check(err)
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unseen = nil
	l.nominate(0)
	l.dir.noteChange()
	return nil
}

// catchUpAndLock goes on to the end of the log, beside its appends, and writes anew the
// snapshot at the start of each segment. Unless it fails, it returns with mu held.
func (r *replay) catchUpAndLock() error {
	for {
		r.mu.Lock()
		from, i := r.upTo, r.segmentAt(r.upTo)
		s, size := r.segments[i], r.segments[i].size
		if s.base == from && from > r.from {
			r.noteSnapshot(from)
			r.mu.Unlock()
			if err := r.dir.check(vfs.WriteAtomic(r.dir.disk, r.pathAt(from, producers.SnapshotSuffix), r.table.Snapshot())); err != nil {
				return err
			}
			r.from = from
			continue
		}
		if r.upTo = r.endOf(i); r.upTo == from && s.base <= r.from {
			return nil
		}
		r.mu.Unlock()
		if size > 0 {
			if err := r.inspect(s, func(v *segment.View) error { return r.scan(v, from) }); err != nil {
				return err
			}
		}
	}
}

// adoptReplay replaces the producers, and the aborts of the segments from base on. It returns
// the files to sync and the snapshots to remove. It needs upkeepMu and mu.
func (l *Log) adoptReplay(table producers.Table, base int64, aborted []aborts.Entry) (paths []string, stale []int64, err error) {
	l.history.Add(1)
	l.producers, l.unsnappedBytes = table, max(l.unsnappedBytes, l.active().size)
	l.settle()
	l.queueFlush()
	segments := l.segments[l.segmentAt(base):]
	for _, s := range segments {
		if s.aborts != nil {
			s.aborts = aborts.New()
		}
	}
	for _, e := range aborted {
		if e.Marker >= base {
			l.segments[l.segmentAt(e.Marker)].noteAbort(e)
		}
	}
	for _, s := range slices.DeleteFunc(slices.Clone(segments), func(s *logSegment) bool { return s.aborts == nil }) {
		s.setSyncedAborts(s.aborts.Below(l.recovery.offset).Seal())
		paths, err = append(paths, l.pathAt(s.base, aborts.Suffix)), errors.Join(err, l.writeAborts(s))
	}
	if err != nil {
		return nil, nil, err
	}
	return paths, l.unlistSnapshots(func(offset int64) bool { return offset > base && l.segments[l.segmentAt(offset)].base != offset }), nil
}
