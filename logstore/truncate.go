package logstore

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/logstore/internal/aborts"
	"github.com/kontiki-log/kontiki/logstore/internal/producers"
	"github.com/kontiki-log/kontiki/logstore/internal/segment"
)

// cut is a truncation, worked out in full before anything changes, so that
// running out of descriptors cannot leave it half done.
type cut struct {
	segment   *logSegment
	position  int64
	index     *segment.Index // Its Next is the new end of the log.
	aborts    *aborts.Index
	producers replayed
}

// Truncate durably removes the batch that holds an offset, and all later ones.
// If the offset is before the first segment, the log restarts there. A damaged range goes as a whole.
func (l *Log) Truncate(to Offset) error {
	l.upkeepMu.Lock()
	defer l.upkeepMu.Unlock()
	l.mu.Lock()
	err := l.usable()
	l.epochs.begun = noEpoch
	s := l.segments[l.segmentAt(int64(to))]
	l.mu.Unlock()
	switch {
	case err != nil:
		return err
	case to >= l.End():
		return l.syncReset()
	case int64(to) < s.base:
		return l.reset(int64(to), producers.Table{})
	}
	history := l.history.Load()
	c, err := l.planCut(s, int64(to))
	for errors.Is(err, ErrDamaged) && l.history.Load() != history { // The damage is known now.
		history = l.history.Load()
		c, err = l.planCut(s, int64(to))
	}
	if err != nil {
		return err
	}
	if err := l.applyCut(c); err != nil {
		return err
	}
	return l.syncReset()
}

func (l *Log) planCut(s *logSegment, to int64) (cut, error) {
	c := cut{segment: s, index: segment.NewIndex(s.base)}
	var err error
	if s.size > 0 {
		err = l.inspect(s, func(v *segment.View) (err error) {
			v.Past = 0
			c.position, _, err = v.Locate(to)
			if bad, ok := errors.AsType[*segment.CorruptionError](err); ok && bad.Known {
				c.position = bad.Position
			} else if err != nil {
				return err
			}
			v.Size, v.End = c.position, 0
			_, err = v.Resume(to, l.indexInterval())
			c.index = v.Index
			return err
		})
	}
	if err == nil {
		c.producers, err = l.replayProducers(c.index.Next)
	}
	if err == nil {
		err = l.loadAborts(s)
	}
	if err != nil {
		return c, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	c.aborts = s.aborts.Below(c.index.Next)
	return c, nil
}

func (l *Log) applyCut(c cut) error {
	folder, err := l.dir.disk.OpenFile(l.folder(), os.O_RDONLY)
	if err != nil {
		return l.dir.check(err)
	}
	defer folder.Close()
	file := c.segment.file
	if file != nil {
		if err := file.Pin(); err != nil {
			return l.dir.check(err)
		}
		defer file.Unpin()
	}
	if err := l.retract(c); err != nil {
		return err
	}

	dropped, snapshots := l.unlistFrom(c)
	for _, s := range slices.Backward(dropped) {
		err := l.removeFiles(s.base, segmentSuffixes...)
		if err == nil && s.base-c.index.Next > leapOffsets {
			// If a crash brought back this segment alone, it would pass for a leap.
			err = l.dir.check(folder.Sync())
		}
		if err != nil {
			return err
		}
	}
	if err := l.removeSnapshots(snapshots); err != nil {
		return err
	}
	// Unless this is durable first, a crash could splice old batches into new ones.
	if file != nil {
		if err := errors.Join(file.Truncate(c.position), file.Sync()); err != nil {
			return l.dir.check(err)
		}
	}
	witnessed, err := l.dropCutWitnesses()
	if err != nil {
		return err
	}
	if witnessed || len(dropped)+len(snapshots) > 0 {
		if err := folder.Sync(); err != nil {
			return l.dir.check(err)
		}
	}
	l.releaseStart()
	return nil
}

// releaseStart lets checkpoints show a start that a cut has lowered. Any sooner,
// a crash would bring back the deleted records between the two.
func (l *Log) releaseStart() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.startBeforeCut > l.start.Load() {
		l.resetUnsynced.Store(true)
		l.dir.noteChange()
	}
	l.startBeforeCut = 0
}

// retract withdraws what the checkpoint promises about anything past a cut. Recovery
// would take a shorter log for a damaged one, and trust new batches unchecked.
func (l *Log) retract(c cut) error {
	p := point{c.index.Next, c.segment.base, c.position}
	l.mu.Lock()
	l.history.Add(1) // Voids a flush that is under way.
	l.compaction.abort()
	l.compaction.cleanedTo = min(l.compaction.cleanedTo, p.offset)
	l.highWatermark.Store(max(l.start.Load(), min(l.highWatermark.Load(), p.offset)))
	if p.offset < l.recovery.offset || p.segment < l.recovery.segment {
		l.recovery, l.checkpointedHW = p, noLimit
		c.segment.setSyncedAborts(c.aborts.Seal())
	}
	promised := p.offset < l.checkpointedHW
	l.queueFlush()
	l.mu.Unlock()
	l.dir.noteChange()
	if !promised {
		return nil
	}
	if err := l.dir.checkpoint(); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.checkpointedHW = l.highWatermark.Load()
	return nil
}

// unlistFrom applies a cut to memory, and returns the files that it leaves over.
func (l *Log) unlistFrom(c cut) (dropped []*logSegment, snapshots []int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.history.Add(1)
	l.dir.store.mover.noteCut(l, c.segment.base)
	keep, end := l.segmentAt(c.segment.base)+1, c.index.Next
	dropped = slices.Clone(l.segments[keep:])
	l.segments = slices.Delete(l.segments, keep, len(l.segments))
	for _, s := range dropped {
		l.size -= s.size
		s.retire()
	}
	l.size -= c.segment.size - c.position
	synced := c.segment.syncedAborts()
	c.segment.size, c.segment.index, c.segment.aborts = c.position, c.index, c.aborts
	c.segment.setSyncedAborts(synced)
	l.cutDamage(c)
	l.startBeforeCut = l.start.Load()
	l.start.Store(min(l.startBeforeCut, end))
	l.highWatermark.Store(min(l.highWatermark.Load(), end))
	l.end.Store(end)
	l.synced = min(l.synced, end)
	l.tail = nil
	l.epochs = epochHistory{written: l.epochs.written[:l.epochs.before(end)], begun: noEpoch}
	l.epochFileStale = true
	c.producers.table.AdoptEnding(&l.producers, end)
	l.producers, l.unsnappedBytes = c.producers.table, c.producers.bytes
	l.settle()
	return dropped, l.unlistSnapshots(func(offset int64) bool {
		return offset > end || slices.Contains(c.producers.bad, offset)
	})
}

// Reset durably empties the log, forgets its epochs and producers, and restarts it at an offset. A log that
// carries on where records lie elsewhere is given a snapshot of their producers. Otherwise that is nil.
func (l *Log) Reset(start Offset, snapshot []byte) (err error) {
	var known producers.Table
	if snapshot != nil {
		now := time.Now().UnixMilli()
		if known, err = producers.Restore(snapshot, int64(start), func(int64) int64 { return now }); err != nil {
			return fmt.Errorf("the producers of %v at offset %d: %w", l.id, start, err)
		}
	}
	l.upkeepMu.Lock()
	defer l.upkeepMu.Unlock()
	return l.reset(int64(start), known)
}

// reset leaves the log with the producers of known.
func (l *Log) reset(start int64, known producers.Table) error {
	if start < 0 {
		return fmt.Errorf("%w: %v cannot restart at %d", ErrOffsetOutOfRange, l.id, start)
	}
	l.mu.Lock()
	err := l.usable()
	old, snapshots := l.segments[0], slices.Clone(l.snapshots)
	l.mu.Unlock()
	if err != nil {
		return err
	}
	if err := l.applyCut(cut{segment: old, index: segment.NewIndex(old.base), producers: replayed{bad: snapshots}}); err != nil {
		return err
	}
	if known.Len() > 0 { // Before the segment, so that no crash leaves that without it.
		if err := vfs.WriteAtomic(l.dir.disk, l.pathAt(start, producers.SnapshotSuffix), known.Snapshot()); err != nil {
			return l.dir.check(err)
		}
	}
	if err := l.restartAt(start, known); err != nil {
		return err
	}
	l.resetUnsynced.Store(true)
	return l.syncReset()
}

// syncReset finishes a Reset, or a cut that lowered the start. No append may precede that:
// the checkpoint must not describe the old log once the new one has batches.
func (l *Log) syncReset() error {
	if !l.resetUnsynced.Load() {
		return nil
	}
	if _, err := l.Sync(); err != nil {
		return err
	}
	if err := l.dir.checkpoint(); err != nil {
		return err
	}
	l.resetUnsynced.Store(false)
	return nil
}

// restartAt replaces the only segment, which is empty.
func (l *Log) restartAt(start int64, known producers.Table) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if old := l.segments[0]; old.base != start {
		s := emptySegment(start)
		if err := l.createFile(s); err != nil {
			return err
		}
		l.segments[0] = s
		old.retire()
		if err := l.removeFiles(old.base, segmentSuffixes...); err != nil {
			return err
		}
	}
	if err := l.removeFiles(start, aborts.Suffix); err != nil {
		return err
	}
	l.history.Add(1)
	l.start.Store(start)
	l.highWatermark.Store(start)
	l.end.Store(start)
	l.recovery, l.synced = point{offset: start, segment: start}, start
	l.epochs.written, l.producers = nil, known
	if known.Len() > 0 {
		l.noteSnapshot(start)
	}
	l.settle()
	l.compaction.cleanedTo, l.compaction.horizon = 0, 0
	l.dir.noteChange()
	return nil
}
