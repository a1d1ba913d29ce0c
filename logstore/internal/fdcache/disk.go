package fdcache

import (
	"io/fs"
	"sync"
	"sync/atomic"

	"github.com/kontiki-log/kontiki/internal/vfs"
)

// Disk is a file system that evicts cached files when descriptors run out.
type Disk struct {
	vfs.FS
	cache        *Cache
	syncFS       func() error
	onSyncFailed func(error)

	// dirtyCloses counts the files closed with unsynced writes, and covered those of them that SyncAll has seen to.
	dirtyCloses, covered atomic.Uint64

	syncMu  sync.Mutex // Of two overlapping calls of syncFS, only one would hear of a failure.
	failure error
}

// Disk joins a file system to the cache. syncFS is vfs.File.SyncFS of a file that has been open since
// before any write. onSyncFailed hears of every failed sync, and must not block.
func (c *Cache) Disk(fsys vfs.FS, syncFS func() error, onSyncFailed func(error)) *Disk {
	return &Disk{FS: fsys, cache: c, syncFS: syncFS, onSyncFailed: onSyncFailed}
}

// SyncAll makes everything on the file system durable. After one failure it always fails.
func (d *Disk) SyncAll() error {
	d.syncMu.Lock()
	defer d.syncMu.Unlock()
	return d.syncAll()
}

// cover is SyncAll, unless one has begun since the n'th dirty file was closed.
func (d *Disk) cover(n uint64) error {
	if d.covered.Load() >= n {
		return nil
	}
	d.syncMu.Lock()
	defer d.syncMu.Unlock()
	if d.covered.Load() >= n {
		return nil
	}
	return d.syncAll()
}

func (d *Disk) syncAll() error {
	if d.failure != nil {
		return d.failure
	}
	closes := d.dirtyCloses.Load()
	if d.failure = d.syncFS(); d.failure != nil {
		d.onSyncFailed(d.failure)
		return d.failure
	}
	d.covered.Store(closes)
	return nil
}

// OpenFile opens a file outside the cache.
func (d *Disk) OpenFile(path string, flag int) (vfs.File, error) {
	for {
		f, err := d.FS.OpenFile(path, flag)
		if !Exhausted(err) || !d.cache.evictOne() {
			return f, err
		}
	}
}

// ReadDir lists a directory.
func (d *Disk) ReadDir(path string) ([]fs.DirEntry, error) {
	for {
		entries, err := d.FS.ReadDir(path)
		if !Exhausted(err) || !d.cache.evictOne() {
			return entries, err
		}
	}
}
