package logstore

import (
	"errors"
	"slices"

	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/logstore/internal/aborts"
	"github.com/kontiki-log/kontiki/logstore/internal/checkpoint"
	"github.com/kontiki-log/kontiki/logstore/internal/fdcache"
	"github.com/kontiki-log/kontiki/logstore/internal/producers"
	"github.com/kontiki-log/kontiki/logstore/internal/segment"
)

// maxSeparateSyncs is the most files that a flush syncs one by one. Beyond that
// one syncfs is quicker, although it also waits for what others have written.
const maxSeparateSyncs = 64

// flush is one log's way to a new recovery point.
type flush struct {
	log       *Log
	history   uint32
	target    point
	aborts    aborts.Seal // Of the segment that target is in.
	files     []*fdcache.File
	writes    []uint64 // Of each file.
	paths     []string // The other files to sync.
	fresh     bool
	epochFile []byte // Nil if the file is up to date.
}

// queueFlush needs mu.
func (l *Log) queueFlush() {
	if !l.queued {
		l.queued = true
		l.dir.mu.Lock()
		defer l.dir.mu.Unlock()
		l.dir.queued = append(l.dir.queued, l)
	}
}

// flushQueued flushes every log that has changed. A log stays queued for one
// more round, and if it is still unchanged by then gives up its buffers.
func (d *directory) flushQueued() error {
	d.newFiles.Store(0)
	d.mu.Lock()
	queued := d.queued
	d.queued = nil
	d.mu.Unlock()
	var changed []*Log
	for _, l := range queued {
		l.mu.Lock()
		moved := l.dir != d
		l.queued = l.queued && moved
		switch {
		case l.closed || moved:
		case l.unflushed():
			changed = append(changed, l)
			l.queueFlush()
		default:
			l.tail = nil
			l.active().index.DropBuffers()
		}
		l.mu.Unlock()
	}
	return d.flush(changed, false)
}

// unflushed needs mu.
func (l *Log) unflushed() bool {
	s := l.active()
	return l.fresh || l.epochFileStale || l.recovery != point{l.end.Load(), s.base, s.size} ||
		s.file != nil && !s.index.Written() || l.snapshotDue(false)
}

// snapshotDue needs mu.
func (l *Log) snapshotDue(closing bool) bool {
	return l.unsnappedBytes >= snapshotBytes || closing && l.unsnappedBytes > 0 && l.producers.Len() > 0
}

// flush moves the recovery points of logs to their present ends.
func (d *directory) flush(logs []*Log, closing bool) error {
	d.flushMu.Lock()
	defer d.flushMu.Unlock()
	flushes, err := d.prepareFlushes(logs, closing)
	if err != nil {
		return err
	}
	syncs := 0
	for _, f := range flushes {
		syncs += len(f.files) + len(f.paths) + 1
	}
	syncContents, syncNames := d.syncContents, d.syncNames
	if syncs > maxSeparateSyncs {
		syncContents, syncNames = d.syncEverything, d.syncEverything
	}
	if err := syncContents(flushes); err != nil {
		return d.check(err)
	}
	for _, f := range flushes {
		if err := f.installEpochFile(); err != nil {
			return err
		}
	}
	if err := syncNames(flushes); err != nil {
		return d.check(err)
	}
	for _, f := range flushes {
		if err := f.commit(); err != nil {
			return err
		}
	}
	return nil
}

// prepareFlushes takes more than one core only for the many logs of a broker that serves no more. It needs flushMu.
func (d *directory) prepareFlushes(logs []*Log, closing bool) ([]*flush, error) {
	flushes, threads := make([]*flush, len(logs)), 1
	if closing && len(logs) > maxSeparateSyncs {
		threads = d.store.options.RecoveryThreads
	}
	err := shareOut(len(logs), threads, func(i int) (err error) {
		if logs[i].home() != d { // None leaves while flushMu is held.
			return nil
		}
		if flushes[i], err = logs[i].prepareFlush(closing); errors.Is(err, ErrClosed) {
			return nil
		}
		return err
	})
	return slices.DeleteFunc(flushes, func(f *flush) bool { return f == nil }), err
}

// prepareFlush writes all that the log has put off, and lists what must be synced.
func (l *Log) prepareFlush(closing bool) (*flush, error) {
	l.upkeepMu.Lock()
	defer l.upkeepMu.Unlock()
	f, snapshot, err := l.captureFlush(closing)
	if err != nil {
		return nil, err
	}
	if snapshot != nil {
		if err := l.writeSnapshot(f.target.offset, snapshot); err != nil {
			return nil, err
		}
		l.mu.Lock()
		l.noteSnapshot(f.target.offset)
		l.mu.Unlock()
		f.paths = append(f.paths, l.pathAt(f.target.offset, producers.SnapshotSuffix))
	}
	if f.epochFile != nil {
		temp := l.path(checkpoint.EpochFile + vfs.TempSuffix)
		if err := vfs.WriteFile(l.dir.disk, temp, f.epochFile); err != nil {
			return nil, l.dir.check(err)
		}
		f.paths = append(f.paths, temp)
	}
	return f, nil
}

func (l *Log) captureFlush(closing bool) (f *flush, snapshot []byte, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.usable(); err != nil {
		return nil, nil, err
	}
	active := l.active()
	f = &flush{log: l, history: l.history.Load(), target: point{l.end.Load(), active.base, active.size}, fresh: l.fresh}
	f.aborts = active.aborts.Seal()
	if closing {
		active.index.IndexPeak()
	}
	for _, s := range l.segments[l.segmentAt(l.recovery.segment):] {
		if s.file == nil {
			continue
		}
		v := l.view(s)
		if s.index != nil {
			if err := v.WriteIndex(); err != nil {
				return nil, nil, l.dir.check(err)
			}
		}
		f.files, f.writes = append(f.files, s.file), append(f.writes, s.file.Writes())
		f.paths = append(f.paths, v.Stem+segment.IndexSuffix, v.Stem+segment.TimeIndexSuffix)
		if err := l.writeAborts(s); err != nil {
			return nil, nil, err
		}
		if s.aborts != nil {
			f.paths = append(f.paths, v.Stem+aborts.Suffix)
		}
	}
	for _, offset := range l.snapshots {
		if offset >= l.recovery.offset && offset > l.recovery.segment {
			f.paths = append(f.paths, l.pathAt(offset, producers.SnapshotSuffix))
		}
	}
	if l.fresh {
		f.paths = append(f.paths, l.path(checkpoint.PartitionMetadataFile))
	}
	if l.epochFileStale {
		f.epochFile = l.epochFile()
	}
	if l.snapshotDue(closing) {
		snapshot, l.unsnappedBytes = l.producers.Snapshot(), 0
	}
	l.unflushedBytes = 0
	return f, snapshot, nil
}

// The syncs hold no lock of any log, so a file may have been deleted meanwhile.

func (d *directory) syncContents(flushes []*flush) error {
	for _, f := range flushes {
		if err := syncFiles(f.files); err != nil {
			return err
		}
		for _, path := range f.paths {
			if err := ignoreMissing(vfs.Sync(d.disk, path)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *directory) syncNames(flushes []*flush) error {
	for _, f := range flushes {
		if err := ignoreMissing(vfs.Sync(d.disk, f.log.folder())); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(flushes, func(f *flush) bool { return f.fresh }) {
		return d.handle.Sync()
	}
	return nil
}

func (d *directory) syncEverything(flushes []*flush) error {
	if err := d.disk.SyncAll(); err != nil {
		return err
	}
	for _, f := range flushes {
		for i, file := range f.files {
			file.MarkSynced(f.writes[i])
		}
	}
	return nil
}

func (f *flush) installEpochFile() error {
	l := f.log
	l.upkeepMu.Lock()
	defer l.upkeepMu.Unlock()
	if f.epochFile == nil || l.history.Load() != f.history {
		return nil
	}
	path := l.path(checkpoint.EpochFile)
	return l.dir.check(l.dir.disk.Rename(path+vfs.TempSuffix, path))
}

func (f *flush) commit() error {
	l := f.log
	l.upkeepMu.Lock()
	defer l.upkeepMu.Unlock()
	l.mu.Lock()
	if err := l.dir.failure(); err != nil || l.history.Load() != f.history {
		l.mu.Unlock()
		return err
	}
	if f.target.segment > l.recovery.segment {
		l.nominate(0)
	}
	l.recovery, l.synced, l.fresh = f.target, max(l.synced, f.target.offset), false
	l.segments[l.segmentAt(f.target.segment)].setSyncedAborts(f.aborts)
	if f.epochFile != nil && slices.Equal(f.epochFile, l.epochFile()) {
		l.epochFileStale = false
	}
	spent, spentWitnesses := l.unlistSpentSnapshots(), l.unlistSpentWitnesses()
	l.mu.Unlock()
	l.dir.noteChange()
	if err := l.removeWitnesses(spentWitnesses); err != nil {
		return err
	}
	return l.removeSnapshots(spent)
}
