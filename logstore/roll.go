package logstore

import (
	"errors"
	"time"

	"github.com/kontiki-log/kontiki/internal/vfs"
)

// roll closes the active segment and starts one at base. It needs mu. If it
// fails for want of descriptors or space, the active segment stays so.
func (l *Log) roll(base int64, now time.Time) error {
	old := l.active()
	if old.file == nil {
		if err := l.createFile(old); err != nil {
			return err
		}
	}
	if err := l.releaseUnused(old); err != nil {
		return err
	}
	if err := l.makeLossVisible(base); err != nil {
		return l.dir.check(err)
	}
	old.index.IndexPeak()
	if err := l.view(old).WriteIndex(); err != nil {
		return l.dir.check(err)
	}
	old.index.DropBuffers()
	if err := l.writeSnapshot(base, l.producers.Snapshot()); err != nil {
		return err
	}
	l.noteSnapshot(base)
	l.unsnappedBytes = 0
	next := emptySegment(base)
	if err := l.createFile(next); err != nil {
		return err
	}
	l.segments = append(l.segments, next)
	l.end.Store(base)
	l.tail, l.activeSinceMillis = nil, now.UnixMilli()
	l.queueFlush()
	l.dir.flushSoon(l)
	return nil
}

// makeLossVisible syncs, before a roll, what recovery could not tell was missing.
func (l *Log) makeLossVisible(base int64) error {
	switch {
	case base-l.synced > leapOffsets: // So long a hole would pass for a leap.
		return errors.Join(syncFiles(l.unsyncedFiles()), vfs.Sync(l.dir.disk, l.folder()))
	case len(l.segments) == 1 && l.recovery.position == 0: // A lost first segment would pass for retention.
		return vfs.Sync(l.dir.disk, l.folder())
	}
	return nil
}
