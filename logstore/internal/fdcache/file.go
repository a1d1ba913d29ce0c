package fdcache

import (
	"errors"
	"os"
	"sync"
	"sync/atomic"

	"github.com/kontiki-log/kontiki/internal/vfs"
)

// ErrRetired says that a file has left its log.
var ErrRetired = errors.New("file is no longer part of its log")

// File is a file that is open only while it is needed. It is a vfs.Source.
// Fd, ReadAt, WriteAt, Truncate, Allocate and StartWriteback need it to be pinned.
type File struct {
	disk *Disk
	path string

	syncMu sync.Mutex // Of two overlapping fsyncs, only one would hear of a failure.
	mu     sync.Mutex
	open   vfs.File // Changes only under mu and with no pins.

	writes, synced atomic.Uint64
	dirtyClose     uint64       // Its latest place in Disk.dirtyCloses, or 0. It is guarded by syncMu.
	pins           atomic.Int32 // Changes under mu.
	used           atomic.Bool
	retired        bool
	syncFailed     bool
}

var errSyncFailed = errors.New("an earlier fsync of the file failed")

// File names a file without opening it.
func (d *Disk) File(path string) *File { return &File{disk: d, path: path} }

// Adopt takes over a synced, open file that is about to be renamed to path, and pins it.
func (d *Disk) Adopt(path string, open vfs.File) *File {
	f := &File{disk: d, path: path, open: open}
	f.pins.Store(1)
	d.cache.mu.Lock()
	defer d.cache.mu.Unlock()
	d.cache.open[f] = struct{}{}
	return f
}

// Listed returns ErrRetired once the file has been retired.
func (f *File) Listed() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.retired {
		return ErrRetired
	}
	return nil
}

// Path is where the file is.
func (f *File) Path() string { return f.path }

// Pin opens the file if need be, and keeps it open until Unpin.
func (f *File) Pin() error { return f.pin(os.O_RDWR) }

// Create is Pin for a file that may not exist yet.
func (f *File) Create() error { return f.pin(os.O_RDWR | os.O_CREATE) }

func (f *File) pin(flag int) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.retired {
		return ErrRetired
	}
	if f.open == nil {
		cache := f.disk.cache
		for cache.Len() >= cache.limit {
			if !cache.evictOne() {
				break
			}
		}
		open, err := f.disk.OpenFile(f.path, flag)
		if err != nil {
			return err
		}
		f.open = open
		cache.mu.Lock()
		cache.open[f] = struct{}{}
		cache.mu.Unlock()
	}
	f.pins.Add(1)
	f.used.Store(true)
	return nil
}

// Unpin undoes one Pin.
func (f *File) Unpin() {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch pins := f.pins.Add(-1); {
	case pins < 0:
		panic("fdcache: " + f.path + " was released more often than pinned")
	case pins == 0 && f.retired:
		f.closeLocked()
	}
}

// Retire refuses new pins, and closes the file when the last one ends.
func (f *File) Retire() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.retired = true
	if f.pins.Load() == 0 {
		f.closeLocked()
	}
}

// Evict closes the file unless it is in use, and reports whether it did.
func (f *File) Evict() bool {
	if !f.syncMu.TryLock() {
		return false
	}
	defer f.syncMu.Unlock()
	if !f.mu.TryLock() {
		return false
	}
	defer f.mu.Unlock()
	if f.open == nil || f.pins.Load() > 0 {
		return false
	}
	f.closeLocked()
	if f.Dirty() {
		f.dirtyClose = f.disk.dirtyCloses.Add(1)
	}
	return true
}

func (f *File) closeLocked() {
	if f.open == nil {
		return
	}
	// Some file systems report a failed write-back here, and to nobody else.
	if err := f.open.Close(); err != nil && f.Dirty() && !f.retired {
		f.syncFailed = true // Only Evict gets here, and it holds syncMu.
		f.disk.onSyncFailed(err)
	}
	f.open = nil
	cache := f.disk.cache
	cache.mu.Lock()
	delete(cache.open, f)
	cache.mu.Unlock()
}

// Fd is the file's descriptor.
func (f *File) Fd() uintptr { return f.open.Fd() }

// ReadAt implements io.ReaderAt.
func (f *File) ReadAt(p []byte, offset int64) (int, error) { return f.open.ReadAt(p, offset) }

// WriteAt implements io.WriterAt.
func (f *File) WriteAt(p []byte, offset int64) (int, error) {
	defer f.MarkDirty()
	return f.open.WriteAt(p, offset)
}

// Truncate cuts the file.
func (f *File) Truncate(size int64) error {
	defer f.MarkDirty()
	return f.open.Truncate(size)
}

// Allocate is vfs.File.Allocate.
func (f *File) Allocate(bytes int64) error { return f.open.Allocate(bytes) }

// StartWriteback is vfs.File.StartWriteback.
func (f *File) StartWriteback(offset, length int64) error {
	return f.open.StartWriteback(offset, length)
}

// MarkDirty notes a write, such as one that an earlier process may not have synced.
func (f *File) MarkDirty() { f.writes.Add(1) }

// Dirty reports whether there are unsynced writes.
func (f *File) Dirty() bool { return f.synced.Load() < f.writes.Load() }

// Writes counts the writes so far, for MarkSynced.
func (f *File) Writes() uint64 { return f.writes.Load() }

// MarkSynced notes that a sync of the whole file system has covered so many writes.
func (f *File) MarkSynced(writes uint64) {
	f.syncMu.Lock()
	defer f.syncMu.Unlock()
	if !f.syncFailed {
		f.synced.Store(max(writes, f.synced.Load()))
	}
}

// Sync makes every finished write durable. After one failure it always fails.
func (f *File) Sync() error {
	if !f.Dirty() {
		return nil
	}
	f.syncMu.Lock()
	defer f.syncMu.Unlock()
	if err := f.Pin(); err != nil {
		return err
	}
	defer f.Unpin()
	if f.syncFailed {
		return errSyncFailed
	}
	writes := f.writes.Load()
	if f.synced.Load() >= writes {
		return nil
	}
	if err := f.disk.cover(f.dirtyClose); err != nil {
		return err
	}
	if err := f.open.Sync(); err != nil {
		f.syncFailed = true
		f.disk.onSyncFailed(err)
		return err
	}
	f.synced.Store(writes)
	return nil
}
