package logstore

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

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

// deleteSegment removes the files of a segment that retention or compaction has
// unlisted. No reader needs the delay: a Range keeps its file open. A full disk cannot afford it.
func (l *Log) deleteSegment(base int64, delay time.Duration) error {
	if delay > 0 && !l.dir.full() {
		d, path := l.dir, l.pathAt(base, segment.LogSuffix)
		if err := ignoreMissing(d.disk.Rename(path, path+deletedEnding)); err != nil && !vfs.NoSpace(err) {
			return d.check(err)
		}
		time.AfterFunc(delay, func() { d.removeSoon(path + deletedEnding) })
	}
	return l.removeFiles(base, segmentSuffixes...)
}

// listSettledFiles lists the log's folder, after dealing with what the cleaner and retention left there.
func (r *recovery) listSettledFiles() ([]fs.DirEntry, error) {
	files, err := r.dir.disk.ReadDir(r.folder())
	if err != nil {
		return nil, err
	}
	swapped := false
	for _, file := range files {
		base, suffix, ok := segment.ParseName(file.Name())
		switch {
		case !ok:
			r.moving = r.moving || file.Name() == moveMarker
		case suffix == segment.LogSuffix+deletedEnding:
			r.dir.removeSoon(r.path(file.Name()))
		case suffix == segment.LogSuffix+swapEnding:
			swapped, err = true, r.settleSwap(base, files)
		case strings.HasSuffix(suffix, cleanedEnding) && slices.Contains(segmentSuffixes, strings.TrimSuffix(suffix, cleanedEnding)):
			err = r.removeFiles(base, suffix)
		}
		if err != nil {
			return nil, err
		}
	}
	if !swapped {
		return files, nil
	}
	r.altered = true
	if err := vfs.Sync(r.dir.disk, r.folder()); err != nil {
		return nil, err
	}
	return r.dir.disk.ReadDir(r.folder())
}

// settleSwap finishes or discards a swap that a crash has interrupted.
func (r *recovery) settleSwap(base int64, files []fs.DirEntry) error {
	path := r.pathAt(base, segment.LogSuffix)
	size, next, err := r.measureSwap(base)
	switch {
	case segment.IsCorruption(err):
		// If a source has gone, the check of the whole log finds the hole.
		r.dir.logger.Error("setting aside a damaged copy of compacted segments", "file", path+swapEnding, "error", err)
		r.saved.CleanedTo = 0
		return r.dir.disk.Rename(path+swapEnding, fmt.Sprintf("%s%s.%d%s", path, swapEnding, time.Now().UnixNano(), cutSuffix))
	case err != nil:
		return err
	}
	listed := r.saved.Segments
	i := slices.IndexFunc(listed, func(s checkpoint.Segment) bool { return s.Base == base && s.Size == size })
	if committed := i >= 0 && i+1 < len(listed) && listed[i+1].Base >= next; !committed && len(listed) > 0 {
		return r.dir.disk.Remove(path + swapEnding)
	}
	for _, file := range files {
		if offset, suffix, ok := segment.ParseName(file.Name()); ok && offset >= base && offset < next && slices.Contains(segmentSuffixes, suffix) {
			if err := r.removeFiles(offset, suffix); err != nil {
				return err
			}
		}
	}
	if err := vfs.Sync(r.dir.disk, r.folder()); err != nil {
		return err
	}
	return r.dir.disk.Rename(path+swapEnding, path)
}

// measureSwap checks a copy, and returns its size and the offset after its last batch.
func (r *recovery) measureSwap(base int64) (size, next int64, err error) {
	file, err := r.dir.disk.OpenFile(r.pathAt(base, segment.LogSuffix+swapEnding), os.O_RDONLY)
	if err != nil {
		return 0, 0, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return 0, 0, err
	}
	scan := (&segment.View{Stem: r.pathAt(base, ""), File: file, Base: base, Size: info.Size()}).Scan(0)
	defer scan.Close()
	if info.Size() == 0 {
		return 0, 0, scan.Corrupt("it is empty")
	}
	for scan.CheckCRC = true; scan.Next(); {
		next = scan.Header.NextOffset()
	}
	return info.Size(), next, scan.Err()
}
