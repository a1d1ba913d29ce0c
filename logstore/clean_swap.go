package logstore

import (
	"cmp"
	"errors"
	"os"
	"slices"

	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/logstore/internal/aborts"
	"github.com/kontiki-log/kontiki/logstore/internal/checkpoint"
	"github.com/kontiki-log/kontiki/logstore/internal/segment"
	"github.com/kontiki-log/kontiki/metadata"
)

// What is added to the name of a segment's file on its way in or out.
const (
	cleanedEnding = ".cleaned" // Being written.
	swapEnding    = ".swap"    // Whole and synced.
	deletedEnding = ".deleted" // Waiting out file.delete.delay.ms.
)

// swap puts a synced copy in the place of its sources. The checkpoint that lists
// it is the point of no return: until then every source is whole, and recovery
// discards the copy; from then on recovery finishes the swap. It needs upkeepMu.
func (o *segmentCopy) swap(stored *segment.Index) error {
	l, d := o.log, o.log.dir
	folder, err := d.disk.OpenFile(l.folder(), os.O_RDONLY)
	if err != nil {
		return err
	}
	defer folder.Close()
	path := l.pathAt(o.base, segment.LogSuffix)
	if err := d.disk.Rename(path+cleanedEnding, path+swapEnding); err != nil {
		return err
	}
	if err := folder.Sync(); err != nil {
		return d.fail(err)
	}

	s, snapshots, err := o.commit(path)
	if transient(err) && d.failure() == nil { // To wait for room would hold up the deletions that make it.
		return cmp.Or(d.check(errors.Join(d.disk.Remove(path+swapEnding), folder.Sync())), err)
	} else if err != nil {
		return err
	}
	defer s.file.Unpin()
	if err := o.moveIntoPlace(folder); err != nil {
		return d.fail(err)
	}
	l.mu.Lock()
	s.index = stored
	l.mu.Unlock()
	return l.removeSnapshots(snapshots)
}

// commit writes the checkpoint that lists the copy, and only then gives it to readers, pinned.
func (o *segmentCopy) commit(path string) (s *logSegment, snapshots []int64, err error) {
	d := o.log.dir
	s = &logSegment{base: o.base, size: o.size, index: o.index}
	if o.aborts.Seal().Count > 0 {
		s.aborts = o.aborts
	}
	d.checkpointMu.Lock()
	defer d.checkpointMu.Unlock()
	err = d.writeState(&checkpoint.State{CleanEpoch: metadata.NoBrokerEpoch}, func(l *Log) checkpoint.Log {
		entry := l.describe()
		if l == o.log {
			first := slices.IndexFunc(entry.Segments, func(listed checkpoint.Segment) bool { return listed.Base == o.base })
			entry.Segments = slices.Replace(entry.Segments, first, first+len(o.sources), storedSegment(s, s.size, s.aborts.Seal()))
			entry.DeleteHorizon = earlierHorizon(entry.DeleteHorizon, o.horizon)
		}
		return entry
	})
	if err != nil {
		return nil, nil, err
	}
	// Until its files have their names, it stays open and its index in memory.
	s.file, o.file = d.disk.Adopt(path, o.file), nil
	return s, o.replaceSources(s), nil
}

// replaceSources makes the swap in memory, and returns the snapshots that it leaves over.
// Ranges that are out stay valid.
func (o *segmentCopy) replaceSources(s *logSegment) []int64 {
	l := o.log
	l.mu.Lock()
	defer l.mu.Unlock()
	first := l.segmentAt(o.base)
	l.segments = slices.Concat(l.segments[:first], []*logSegment{s}, l.segments[first+len(o.sources):])
	l.size += s.size
	for _, old := range o.sources {
		l.size -= old.size
		old.retire()
	}
	l.compaction.horizon = earlierHorizon(l.compaction.horizon, o.horizon)
	l.dir.noteChange()
	return l.unlistSpentSnapshots()
}

func (o *segmentCopy) moveIntoPlace(folder vfs.File) error {
	l := o.log
	for _, old := range o.sources {
		if err := l.deleteSegment(old.base, o.config.FileDeleteDelay); err != nil {
			return err
		}
	}
	// Or a crash could leave the copy beside sources that it overlaps.
	if err := folder.Sync(); err != nil {
		return err
	}
	for _, suffix := range segmentSuffixes {
		path, ending := l.pathAt(o.base, suffix), cleanedEnding
		if suffix == segment.LogSuffix {
			ending = swapEnding
		} else if suffix == aborts.Suffix && o.aborts.Seal().Count == 0 {
			continue
		}
		if err := l.dir.disk.Rename(path+ending, path); err != nil {
			return err
		}
	}
	return folder.Sync()
}
