package logstore

import (
	"errors"
	"time"

	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/logstore/internal/checkpoint"
	"github.com/kontiki-log/kontiki/logstore/internal/fdcache"
)

// SyncDue reports whether flush.messages, or a flush.ms of 0, wants what has been
// appended to be synced before it is acknowledged.
func (l *Log) SyncDue() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	c, unsynced := l.config.Value(), l.end.Load()-l.synced
	return unsynced > 0 && (unsynced >= c.FlushMessages || c.FlushInterval == 0)
}

// Sync makes durable all that was appended before the call, and returns the end
// of what is durable. Concurrent callers share an fsync, and appends go on meanwhile.
func (l *Log) Sync() (Offset, error) {
	wanted := l.end.Load()
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	for {
		l.mu.Lock()
		if err := l.usable(); err != nil {
			l.mu.Unlock()
			return 0, err
		}
		if l.isSynced(wanted) {
			defer l.mu.Unlock()
			return Offset(l.synced), nil
		}
		if err := l.syncAndUnlock(); err != nil {
			return 0, err
		}
	}
}

// isSynced needs mu.
func (l *Log) isSynced(upTo int64) bool {
	return l.synced >= min(upTo, l.end.Load()) && !l.folderUnsynced
}

// SyncLogs is Sync for each of the logs, and returns their errors. Many in one directory share a syncfs.
func (s *Store) SyncLogs(logs []*Log) []error {
	for _, d := range s.dirs {
		d.syncTogether(logs)
	}
	failures := make([]error, len(logs))
	for i, l := range logs {
		_, failures[i] = l.Sync()
	}
	return failures
}

// reach tells whether a log has been given a byte or a file since.
type reach struct {
	history   uint32
	end       int64
	active    *logSegment
	file      *fdcache.File
	witnesses int
}

// reach needs mu.
func (l *Log) reach() reach {
	return reach{l.history.Load(), l.end.Load(), l.active(), l.active().file, len(l.witnesses)}
}

// syncTogether leaves nothing for Sync to do, if the logs are many and do not change meanwhile.
func (d *directory) syncTogether(logs []*Log) {
	const syncsPerLog = 4
	due := map[*Log]reach{}
	for _, l := range logs {
		l.mu.Lock()
		if l.dir == d && !l.isSynced(noLimit) {
			due[l] = l.reach()
		}
		l.mu.Unlock()
	}
	if len(due)*syncsPerLog <= maxSeparateSyncs || d.failure() != nil || d.disk.SyncAll() != nil {
		return // A failure has taken the directory offline, as Sync will say.
	}
	for l, before := range due {
		l.mu.Lock()
		if l.dir == d && l.reach() == before {
			l.synced, l.folderUnsynced, l.fresh = before.end, false, false
		}
		l.mu.Unlock()
	}
}

// syncAndUnlock is called with mu held, and releases it before it waits for the disk.
func (l *Log) syncAndUnlock() error {
	history, end, files := l.history.Load(), l.end.Load(), l.unsyncedFiles()
	var paths []string
	if l.fresh {
		paths = []string{l.path(checkpoint.PartitionMetadataFile), l.folder(), l.dir.path}
	} else if l.folderUnsynced {
		paths = []string{l.folder()}
	}
	l.folderUnsynced = false
	l.mu.Unlock()

	err := syncFiles(files)
	for _, path := range paths {
		if err == nil {
			err = vfs.Sync(l.dir.disk, path)
		}
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return l.usable() // Its folder may have gone, which is no failure of the disk.
	}
	if err != nil {
		l.folderUnsynced = true
		return l.dir.check(err)
	}
	l.fresh = false
	if l.history.Load() == history {
		l.synced = max(l.synced, end)
	}
	return nil
}

// unsyncedFiles needs mu.
func (l *Log) unsyncedFiles() (files []*fdcache.File) {
	for _, s := range l.segments[l.segmentAt(l.synced-1):] {
		if s.file != nil {
			files = append(files, s.file)
		}
	}
	return files
}

func syncFiles(files []*fdcache.File) error {
	for _, f := range files {
		if err := f.Sync(); err != nil && !errors.Is(err, fdcache.ErrRetired) {
			return err
		}
	}
	return nil
}

// startFlushTimer sees to flush.ms, if anything is unsynced. It needs mu.
func (l *Log) startFlushTimer(interval time.Duration) {
	if l.flushTimer != nil || interval == noLimit || l.closed || l.synced >= l.end.Load() {
		return
	}
	l.flushTimer = time.AfterFunc(interval, func() {
		l.mu.Lock()
		l.stopFlushTimer()
		l.mu.Unlock()
		// Any other failure has taken the directory offline, or the log is closed.
		if _, err := l.Sync(); fdcache.Exhausted(err) {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.startFlushTimer(max(interval, retryInterval))
		}
	})
}

func (l *Log) stopFlushTimer() {
	if l.flushTimer != nil {
		l.flushTimer.Stop()
		l.flushTimer = nil
	}
}
