package watchdog

import (
	"io/fs"
	"sync/atomic"
	"time"

	"github.com/kontiki-log/kontiki/internal/vfs"
)

const (
	// A disk that writes slowestBytesPerSecond is slow, but does not hang.
	slowestBytesPerSecond = 1 << 20
	bulkRounds            = bulkTimeouts * roundsPerTimeout
)

// The actions on a file, which must not cost an allocation.
var (
	reading, writing, syncing = new("read"), new("write"), new("sync")
	resizing, examining       = new("resize"), new("examine")
	closing, syncingAll       = new("close"), new("sync the file system of")
)

// FS returns a file system whose calls are timed.
func (w *Watchdog) FS(disk vfs.FS) vfs.FS { return watchedFS{disk, w} }

type watchedFS struct {
	disk vfs.FS
	w    *Watchdog
}

func get[T any](d watchedFS, action, path string, call func(string) (T, error)) (result T, err error) {
	err = d.w.Do(action, path, func() error {
		result, err = call(path)
		return err
	})
	return result, err
}

func (d watchedFS) OpenFile(path string, flag int) (vfs.File, error) {
	file, err := get(d, "open", path, func(path string) (vfs.File, error) { return d.disk.OpenFile(path, flag) })
	if err == nil {
		return &watchedFile{file: file, w: d.w, path: path}, nil
	}
	if file != nil {
		_ = file.Close() // It opened too late, and nothing was written.
	}
	return nil, err
}

func (d watchedFS) ReadDir(path string) ([]fs.DirEntry, error) {
	return get(d, "list", path, d.disk.ReadDir)
}

func (d watchedFS) Stat(path string) (fs.FileInfo, error) {
	return get(d, "examine", path, d.disk.Stat)
}

func (d watchedFS) Space(path string) (vfs.Space, error) {
	return get(d, "measure", path, d.disk.Space)
}

func (d watchedFS) Mkdir(path string) error {
	return d.w.Do("create", path, func() error { return d.disk.Mkdir(path) })
}

func (d watchedFS) Rename(from, to string) error {
	return d.w.Do("rename", from, func() error { return d.disk.Rename(from, to) })
}

func (d watchedFS) Remove(path string) error {
	return d.w.time(new("remove"), &path, bulkRounds, func() error { return d.disk.Remove(path) })
}

func (d watchedFS) RemoveAll(path string) error {
	return d.w.time(new("remove"), &path, bulkRounds, func() error { return d.disk.RemoveAll(path) })
}

type watchedFile struct {
	file     vfs.File
	w        *Watchdog
	path     string
	unsynced atomic.Int64 // bytes
}

func (f *watchedFile) do(action *string, call func() error) error {
	return f.w.time(action, &f.path, roundsPerTimeout, call)
}

// flush is do with more time for the bytes that the call may have to write out.
func (f *watchedFile) flush(bytes int64, call func() error) error {
	extra := time.Duration(bytes/slowestBytesPerSecond) * time.Second / f.w.duration(1)
	return f.w.time(syncing, &f.path, min(roundsPerTimeout+int64(extra), bulkRounds), call)
}

func (f *watchedFile) Fd() uintptr { return f.file.Fd() }

func (f *watchedFile) ReadAt(p []byte, offset int64) (n int, err error) {
	err = f.do(reading, func() error {
		n, err = f.file.ReadAt(p, offset)
		return err
	})
	return n, err
}

func (f *watchedFile) WriteAt(p []byte, offset int64) (n int, err error) {
	err = f.do(writing, func() error {
		n, err = f.file.WriteAt(p, offset)
		return err
	})
	f.unsynced.Add(int64(n))
	return n, err
}

func (f *watchedFile) Stat() (info fs.FileInfo, err error) {
	err = f.do(examining, func() error {
		info, err = f.file.Stat()
		return err
	})
	return info, err
}

func (f *watchedFile) Truncate(size int64) error {
	return f.do(resizing, func() error { return f.file.Truncate(size) })
}

func (f *watchedFile) Allocate(bytes int64) error {
	return f.do(resizing, func() error { return f.file.Allocate(bytes) })
}

func (f *watchedFile) Sync() error { return f.flush(f.unsynced.Swap(0), f.file.Sync) }

func (f *watchedFile) StartWriteback(offset, length int64) error {
	return f.flush(length, func() error { return f.file.StartWriteback(offset, length) })
}

func (f *watchedFile) SyncFS() error {
	return f.w.time(syncingAll, &f.path, bulkRounds, f.file.SyncFS)
}

// Close frees the descriptor even after a hang. The last one of a deleted file frees its blocks too.
func (f *watchedFile) Close() error {
	called := false
	err := f.w.time(closing, &f.path, bulkRounds, func() error {
		called = true
		return f.file.Close()
	})
	if !called {
		return f.file.Close()
	}
	return err
}
