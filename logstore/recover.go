package logstore

import (
	"bytes"
	"errors"
	"slices"

	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/logstore/internal/aborts"
	"github.com/kontiki-log/kontiki/logstore/internal/checkpoint"
	"github.com/kontiki-log/kontiki/logstore/internal/producers"
	"github.com/kontiki-log/kontiki/logstore/internal/segment"
	"github.com/kontiki-log/kontiki/metadata"
)

// recovery opens one log. Nobody else can see the log yet.
type recovery struct {
	*Log
	// saved is the log's entry in the checkpoint, or empty if it had none.
	saved checkpoint.Log
	// indexFiles counts the index files of each segment.
	indexFiles map[int64]int
	abortFiles map[int64]bool
	// leastEpoch is the least that the next batch may have, if the last that was checked is in a hole.
	leastEpoch metadata.LeaderEpoch
	// unwitnessed and checkedBytes are filled by the check.
	unwitnessed  unwitnessed
	checkedBytes int64
	// sawMarker says that there is a control batch past the recovery point.
	sawMarker bool
	// altered says that files were cut or removed, and lost that synced records are gone.
	altered, lost bool
}

// errUntrusted says that a log's files contradict its checkpoint.
var errUntrusted = errors.New("the segments do not match the checkpoint")

// recover loads the log, and reports whether it is exactly as the checkpoint says.
// A clean shutdown is only the case in which nothing lies past the recovery point.
func (l *Log) recover(saved *checkpoint.Log, clean bool) (unchanged bool, err error) {
	r := &recovery{Log: l}
	if saved != nil {
		r.saved = *saved
	}
	for len(r.saved.Segments) > 1 && r.saved.Segments[1].Base <= r.saved.Start {
		r.saved.Segments = r.saved.Segments[1:] // Retention may have begun to remove it.
	}
	if err = r.run(true); errors.Is(err, errUntrusted) || segment.IsCorruption(err) {
		if saved != nil {
			l.dir.logger.Warn("checking a whole log", "log", l.folder(), "reason", err)
		}
		err = r.run(false)
	}
	if err != nil {
		return false, err
	}
	unchanged = saved != nil && !r.lost && !r.altered && l.end.Load() == saved.RecoveryPoint
	if err := r.finish(clean && unchanged); err != nil {
		return false, err
	}
	return unchanged, r.keepDamage()
}

// run finds the valid batches, checking all of them unless it trusts the checkpoint.
func (r *recovery) run(trust bool) error {
	if err := r.listFiles(); err != nil {
		return err
	}
	if !trust {
		if err := r.restoreMissingSegments(); err != nil {
			return err
		}
	}
	r.epochs.written, r.unseen, r.leastEpoch = nil, r.saved.Unseen, metadata.NoLeaderEpoch
	first := r.segments[0]
	r.recovery = point{offset: first.base, segment: first.base}
	if trust {
		if err := r.resume(); err != nil {
			return err
		}
	} else {
		first.index = segment.NewIndex(first.base)
	}
	if err := r.checkFrom(r.recovery); err != nil {
		return err
	}
	if cut, err := r.cutUnwitnessed(); err != nil {
		return err
	} else if cut {
		return r.run(trust) // The indexes and epochs have taken that batch in.
	}
	if err := r.settleWitnesses(); err != nil {
		return err
	}
	r.end.Store(r.active().index.Next)
	if end := r.end.Load(); end < r.saved.RecoveryPoint && r.saved.Start < r.saved.RecoveryPoint {
		r.lost = true
		r.dir.logger.Error("synced records are missing", "log", r.folder(), "end", end, "synced", r.saved.RecoveryPoint)
		if err := r.markLostEnd(); err != nil {
			return err
		}
	}
	if len(r.saved.Segments) > 0 && first.base > r.saved.Start {
		r.lost = true
		r.dir.logger.Warn("the oldest segments of a log are missing", "log", r.folder(), "start", first.base, "was", r.saved.Start)
	}
	if r.end.Load() < r.saved.Start {
		if err := r.restartEmpty(); err != nil {
			return err
		}
	}
	if err := r.loadProducers(); err != nil {
		return err
	}
	return r.replayMarkers()
}

func (r *recovery) listFiles() error {
	for _, s := range r.segments {
		s.retire()
	}
	r.segments, r.snapshots, r.indexFiles = nil, nil, map[int64]int{}
	r.abortFiles = map[int64]bool{}
	files, err := r.listSettledFiles()
	if err != nil {
		return err
	}
	r.witnesses, r.unwitnessed = witnessesAmong(files), unwitnessed{}
	var firstBase int64
	if len(r.saved.Segments) > 0 {
		firstBase = r.saved.Segments[0].Base
	}
	for _, file := range files {
		r.mayLackEnd = r.mayLackEnd || file.Name() == lostEndMarker
		offset, suffix, ok := segment.ParseName(file.Name())
		if !ok || suffix != producers.SnapshotSuffix && !slices.Contains(segmentSuffixes, suffix) {
			continue
		}
		switch {
		case offset < firstBase: // Retention was removing it.
			err = r.removeFiles(offset, suffix)
		case suffix == segment.LogSuffix:
			err = r.addSegment(offset)
		case suffix == producers.SnapshotSuffix:
			r.snapshots = append(r.snapshots, offset)
		case suffix == aborts.Suffix:
			r.abortFiles[offset] = true
		default:
			r.indexFiles[offset]++
		}
		if err != nil {
			return err
		}
	}
	if len(r.segments) == 0 {
		r.segments = []*logSegment{emptySegment(firstBase)}
	}
	return nil
}

func (r *recovery) addSegment(base int64) error {
	path := r.pathAt(base, segment.LogSuffix)
	info, err := r.dir.disk.Stat(path)
	if err == nil {
		r.segments = append(r.segments, &logSegment{base: base, size: info.Size(), file: r.dir.disk.File(path)})
	}
	return err
}

// resume adopts the checkpoint, if the files bear it out.
func (r *recovery) resume() error {
	listed := r.saved.Segments
	if len(listed) == 0 || len(listed) > len(r.segments) {
		return errUntrusted
	}
	last := len(listed) - 1
	for i, want := range listed {
		if s := r.segments[i]; s.base != want.Base || s.size < want.Size || i < last && s.size > want.Size {
			return errUntrusted
		}
		r.segments[i].holes = loadedHoles(want.Holes)
	}
	s := r.segments[last]
	s.index = segment.NewIndex(s.base)
	if s.file != nil {
		if err := s.file.Pin(); err != nil {
			return err
		}
		defer s.file.Unpin()
		v := r.view(s)
		v.Size = listed[last].Size
		if err := v.AdoptIndex(); err != nil {
			return err
		}
		rebuilt, err := v.Resume(r.saved.RecoveryPoint, r.indexInterval())
		if err != nil {
			return err
		}
		if rebuilt {
			r.dir.logger.Warn("rebuilt an index that did not match its segment", "segment", s.file.Path())
		}
		s.index = v.Index
	}
	if s.index.Next != r.saved.RecoveryPoint {
		return errUntrusted
	}
	r.recovery = point{r.saved.RecoveryPoint, s.base, listed[last].Size}
	r.adoptAborts(listed)
	for _, e := range r.saved.Epochs {
		r.epochs.observe(e.Epoch, e.Offset)
	}
	return nil
}

// restartEmpty serves a log whose start had been moved past what a crash has left of it.
func (r *recovery) restartEmpty() error {
	for _, s := range r.segments {
		s.retire()
		if err := r.removeFiles(s.base, segmentSuffixes...); err != nil {
			return err
		}
	}
	if err := r.removeSnapshots(r.snapshots); err != nil {
		return err
	}
	// A snapshot that came back beside the new segment would open transactions whose markers are lost.
	if err := vfs.Sync(r.dir.disk, r.folder()); err != nil {
		return err
	}
	start := r.saved.Start
	r.segments, r.snapshots, r.epochs.written, r.unseen = []*logSegment{emptySegment(start)}, nil, nil, nil
	r.recovery, r.altered = point{offset: start, segment: start}, true
	r.end.Store(start)
	return r.createFile(r.segments[0])
}

// restoreRollSnapshots gives every segment but the first a snapshot at its start,
// which is all that will be left of the earlier producers after retention.
func (r *recovery) restoreRollSnapshots() error {
	for _, s := range r.segments[1:] {
		_, listed := slices.BinarySearch(r.snapshots, s.base)
		if listed && s.base <= r.recovery.segment {
			continue
		}
		state, err := r.replayProducers(s.base)
		if err != nil {
			return err
		}
		if !listed || slices.Contains(state.bad, s.base) {
			if err := vfs.WriteAtomic(r.dir.disk, r.pathAt(s.base, producers.SnapshotSuffix), state.table.Snapshot()); err != nil {
				return err
			}
			r.noteSnapshot(s.base)
			r.unseen = joinUnseen(r.unseen, state.missed)
		}
	}
	return nil
}

func (r *recovery) loadProducers() error {
	if err := r.restoreRollSnapshots(); err != nil {
		return err
	}
	end := r.end.Load()
	state, err := r.replayProducers(end)
	if err != nil {
		return err
	}
	r.producers, r.unsnappedBytes = state.table, state.bytes
	r.unseen = joinUnseen(r.unseen, state.missed)
	// A snapshot from past the end must be gone for good before the log grows past it.
	if stale := r.unlistSnapshots(func(offset int64) bool { return offset > end || slices.Contains(state.bad, offset) }); len(stale) > 0 {
		if err := r.removeSnapshots(stale); err != nil {
			return err
		}
		return vfs.Sync(r.dir.disk, r.folder())
	}
	return nil
}

// finish sets the log's offsets, and restores what files are missing. settled
// says that everything is known to be synced.
func (r *recovery) finish(settled bool) error {
	if r.altered {
		if err := vfs.Sync(r.dir.disk, r.folder()); err != nil {
			return err
		}
	}
	first := r.segments[0].base
	r.start.Store(max(first, r.saved.Start))
	r.highWatermark.Store(min(max(r.saved.HighWatermark, r.start.Load()), r.end.Load()))
	r.synced = r.recovery.offset
	r.compaction = compaction{cleanedTo: min(r.saved.CleanedTo, r.end.Load()), horizon: r.saved.DeleteHorizon}
	if err := r.settleSegments(); err != nil {
		return err
	}
	if err := r.settleAborts(); err != nil {
		return err
	}
	// An epoch file that cannot be read is as wrong as any other.
	epochFile, err := vfs.ReadFile(r.dir.disk, r.path(checkpoint.EpochFile))

	r.mu.Lock()
	defer r.mu.Unlock()
	r.settle()
	r.epochFileStale = (err == nil || len(r.epochs.written) > 0) && !bytes.Equal(epochFile, r.epochFile())
	// What an earlier process wrote may be in the page cache and nowhere else.
	r.fresh = !settled && (r.recovery.offset == first || r.end.Load() > r.recovery.offset)
	r.folderUnsynced = r.folderUnsynced || r.fresh
	if r.unflushed() {
		r.queueFlush()
	}
	// Or each of a series of crashes would add to what the next has to check.
	if r.checkedBytes >= writebackBytes {
		r.dir.flushSoon(r.Log)
	}
	return nil
}

func (r *recovery) settleSegments() error {
	for _, s := range r.segments {
		r.size += s.size
		indexFiles := r.indexFiles[s.base]
		delete(r.indexFiles, s.base)
		if s.file == nil {
			continue
		}
		var err error
		if s.index != nil {
			err = r.view(s).WriteIndex()
			s.index.DropBuffers()
		} else if indexFiles < 2 && s.size > 0 {
			_, err = r.summaryOf(s) // Loading an index rebuilds what it lacks.
		}
		if err != nil && !vfs.NoSpace(err) { // Without room, the entries stay in memory.
			return err
		}
		s.file.Evict()
		if s.base > r.recovery.segment || s.base == r.recovery.segment && s.size > r.recovery.position {
			s.file.MarkDirty()
		}
	}
	for base := range r.indexFiles {
		if err := r.removeFiles(base, segment.IndexSuffix, segment.TimeIndexSuffix); err != nil {
			return err
		}
	}
	return nil
}
