package faultfs

import (
	"errors"
	"io"
	"io/fs"

	"github.com/kontiki-log/kontiki/internal/vfs"
)

// file is an open file, real or in memory, whose calls may be failed and are recorded in its node.
type file struct {
	vfs.File
	fs   *FS
	node *node
	path string
}

func (f *file) ReadAt(p []byte, offset int64) (int, error) {
	if err := f.fs.inject(Read, f.path); err != nil {
		return 0, err
	}
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	return f.File.ReadAt(p, offset)
}

func (f *file) Stat() (fs.FileInfo, error) {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	return f.File.Stat()
}

func (f *file) WriteAt(p []byte, offset int64) (int, error) {
	injected := f.fs.inject(Write, f.path)
	if errors.Is(injected, io.ErrShortWrite) {
		p = p[:len(p)/2]
	} else if injected != nil {
		return 0, injected
	}
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	if end, full := f.fit(Write, offset+int64(len(p))); full != nil {
		p, injected = p[:max(end-offset, 0)], full
	}
	n, err := f.File.WriteAt(p, offset)
	f.node.write(p[:n], int(offset))
	return n, errors.Join(err, injected)
}

func (f *file) Truncate(size int64) error {
	return f.fs.do(Truncate, f.path, func() error {
		err := f.File.Truncate(size)
		if err == nil {
			f.node.truncate(int(size))
		}
		return err
	})
}

func (f *file) Allocate(bytes int64) error {
	return f.fs.do(Allocate, f.path, func() error {
		end, full := f.fit(Allocate, bytes)
		if f.node.allocated = max(f.node.allocated, end); full != nil {
			return full
		}
		return f.File.Allocate(bytes)
	})
}

// Sync only updates the record: a real fsync would slow tests and prove nothing.
func (f *file) Sync() error {
	err := f.fs.inject(Sync, f.path)
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	if err != nil {
		f.node.failSync()
		return err
	}
	f.node.sync()
	return nil
}

func (f *file) SyncFS() error {
	return f.fs.do(Sync, f.path, func() error {
		f.fs.root.syncTree()
		return nil
	})
}

func (f *file) StartWriteback(int64, int64) error { return f.fs.inject(Writeback, f.path) }

func (f *file) Close() error {
	f.fs.mu.Lock()
	defer f.fs.mu.Unlock()
	err := f.File.Close()
	if err == nil {
		f.fs.open--
	}
	return err
}
