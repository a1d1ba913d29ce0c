// Package shadowfs lets a real process lose power. Its FS writes real files, and keeps beside them a shadow
// of what has been synced. The shadow outlives the process, so what was unsynced at a kill -9 still is
// after the restart. LosePower then rebuilds the files from it.
//
// The shadow has an object for each inode that was ever synced: a file's bytes, or a directory's entries.
// A removed inode is kept in a graveyard until no synced entry leads to it, so its number is not used again
// too early. A sync stores what was there when it began, and only as it returns.
//
// Lock order: FS.syncing, inode.syncing, FS.mu.
package shadowfs

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/internal/vfs/ballast"
)

const (
	// syncTime stands in for the real sync, which would only slow the machine.
	syncTime = 500 * time.Microsecond
	// burialsPerSweep bounds the graveyard.
	burialsPerSweep = 128
)

// FS is a vfs.FS for the paths under a Disk's Root.
type FS struct {
	vfs.FS
	disk Disk
	// Await is called with no lock held before each call that would reach the disk, and may block.
	Await func(Call)

	syncing sync.RWMutex // Shared by the syncs of single inodes.
	mu      sync.Mutex   // Held during every change.
	inodes  map[uint64]*inode
	burials int
}

// Call is a kind of call, for FS.Await.
type Call int

// The kinds of call.
const (
	Read Call = iota
	Write
	Sync
)

type inode struct {
	syncing sync.Mutex
	// unsynced is where the file may begin to differ from its object. It starts at zero, since an earlier process may have written.
	unsynced int64
}

// Open takes the disk over. Files that have no shadow yet count as synced.
func (d Disk) Open() (*FS, error) {
	f := &FS{FS: vfs.OS, disk: d, Await: func(Call) {}, inodes: map[uint64]*inode{}}
	if _, err := os.Stat(d.path(completeFile)); err == nil {
		return f, f.sweep()
	}
	err := errors.Join(d.Forget(), os.MkdirAll(d.path(objectsDir), 0o755), os.Mkdir(d.path(gravesDir), 0o755))
	if err == nil {
		err = f.SyncAll()
	}
	if err != nil {
		return nil, err
	}
	return f, os.WriteFile(d.path(completeFile), nil, 0o644)
}

// inode needs mu.
func (f *FS) inode(number uint64) *inode {
	if f.inodes[number] == nil {
		f.inodes[number] = &inode{}
	}
	return f.inodes[number]
}

func (f *FS) change(call func() error) error {
	f.Await(Write)
	f.mu.Lock()
	err := call()
	due := f.burials >= burialsPerSweep
	f.mu.Unlock()
	if due && err == nil {
		return f.sweep()
	}
	return err
}

// OpenFile implements vfs.FS.
func (f *FS) OpenFile(path string, flag int) (vfs.File, error) {
	if flag&(os.O_CREATE|os.O_TRUNC) != 0 {
		f.Await(Write)
	}
	f.Await(Read)
	f.mu.Lock()
	defer f.mu.Unlock()
	actual, err := f.FS.OpenFile(path, flag)
	if err != nil {
		return nil, err
	}
	info, err := actual.Stat()
	if err != nil {
		return nil, errors.Join(err, actual.Close())
	}
	opened := &file{File: actual, fs: f, number: numberOf(info)}
	if flag&os.O_TRUNC != 0 {
		opened.touch(0)
	}
	return opened, nil
}

// Mkdir implements vfs.FS.
func (f *FS) Mkdir(path string) error { return f.change(func() error { return f.FS.Mkdir(path) }) }

// Rename implements vfs.FS.
func (f *FS) Rename(from, to string) error {
	return f.change(func() error {
		if replaced, err := os.Lstat(to); err == nil && !replaced.IsDir() {
			f.burials++
			if err := os.Link(to, f.disk.grave(numberOf(replaced))); err != nil && !errors.Is(err, fs.ErrExist) {
				return err
			}
		}
		return f.FS.Rename(from, to)
	})
}

// Remove implements vfs.FS.
func (f *FS) Remove(path string) error {
	return f.change(func() error {
		if entries, _ := os.ReadDir(path); len(entries) > 0 {
			return &fs.PathError{Op: "remove", Path: path, Err: syscall.ENOTEMPTY}
		}
		return f.bury(path)
	})
}

// RemoveAll implements vfs.FS.
func (f *FS) RemoveAll(path string) error {
	return f.change(func() error { return ignoreMissing(f.bury(path)) })
}

// bury needs mu.
func (f *FS) bury(path string) error {
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}
	entries, _ := os.ReadDir(path) // A file has none.
	for _, entry := range entries {
		if err := f.bury(filepath.Join(path, entry.Name())); err != nil {
			return err
		}
	}
	f.burials++
	if err := os.Rename(path, f.disk.grave(numberOf(info))); err != nil {
		return err
	}
	return ignoreMissing(os.Remove(path)) // A rename between two links of one file does nothing.
}

// SyncAll makes everything durable.
func (f *FS) SyncAll() error {
	f.syncing.Lock()
	defer f.syncing.Unlock()
	f.mu.Lock()
	defer f.mu.Unlock()
	return filepath.WalkDir(f.disk.Root, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Base(path) == ballast.File {
			return err
		}
		store, err := f.capture(path)
		if err != nil {
			return err
		}
		return store()
	})
}

// capture reads what a sync must make durable, and returns the call that does so. It needs mu.
func (f *FS) capture(path string) (store func() error, err error) {
	source, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	info, err := source.Stat()
	if err != nil {
		return nil, err
	}
	number := numberOf(info)
	if info.Sys().(*syscall.Stat_t).Nlink == 0 {
		return func() error { return nil }, nil // It has been swept.
	}
	if info.IsDir() {
		entries, err := list(path)
		return func() error { return f.disk.storeEntries(number, entries) }, err
	}
	n := f.inode(number)
	from := min(n.unsynced, info.Size())
	tail := make([]byte, info.Size()-from)
	if _, err := source.ReadAt(tail, from); err != nil {
		return nil, err
	}
	n.unsynced = math.MaxInt64
	return func() error { return f.disk.storeBytes(number, from, tail) }, nil
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
