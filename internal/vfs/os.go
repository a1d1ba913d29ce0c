package vfs

import (
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// OS is the operating system's file system.
var OS FS = osFS{}

type osFS struct{}

func (osFS) OpenFile(path string, flag int) (File, error) {
	f, err := os.OpenFile(path, flag, 0o644)
	if err != nil {
		return nil, err
	}
	return osFile{f}, nil
}

func (osFS) ReadDir(path string) ([]fs.DirEntry, error) { return os.ReadDir(path) }
func (osFS) Stat(path string) (fs.FileInfo, error)      { return os.Stat(path) }
func (osFS) Mkdir(path string) error                    { return os.Mkdir(path, 0o755) }
func (osFS) Rename(from, to string) error               { return os.Rename(from, to) }
func (osFS) Remove(path string) error                   { return os.Remove(path) }
func (osFS) RemoveAll(path string) error                { return os.RemoveAll(path) }

type osFile struct{ *os.File }

// Sync drops from the cache the pages that it fails to write. Linux marks them
// clean, and the next process to read them would take them for durable.
func (f osFile) Sync() error {
	err := f.File.Sync()
	if err != nil {
		dropCached(f.File)
	}
	return err
}

// SyncFS is not told whose pages failed, so it drops those of every file under f.
func (f osFile) SyncFS() error {
	err := unix.Syncfs(int(f.Fd()))
	if err != nil {
		dropCachedUnder(f.Name())
	}
	return f.wrap("syncfs", err)
}

func dropCached(f *os.File) { _ = unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED) }

// dropCachedUnder passes over what the failing disk cannot list or open.
func dropCachedUnder(dir string) {
	_ = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if f, err := os.Open(filepath.Join(dir, name)); err == nil {
				dropCached(f)
				_ = f.Close()
			}
		}
		return nil
	})
}

func (f osFile) StartWriteback(offset, length int64) error {
	return f.wrap("sync_file_range", unix.SyncFileRange(int(f.Fd()), offset, length, unix.SYNC_FILE_RANGE_WRITE))
}

func (f osFile) Allocate(bytes int64) error {
	return f.wrap("fallocate", unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, bytes))
}

func (f osFile) wrap(op string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: f.Name(), Err: err}
}
