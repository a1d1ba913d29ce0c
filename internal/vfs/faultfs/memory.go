package faultfs

import (
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/kontiki-log/kontiki/internal/vfs"
)

// roomyBytes is the size of a disk in memory that was given no capacity.
const roomyBytes = 1 << 40

// memory stands in for the operating system. It answers from the record, and
// changes nothing: FS records each call that succeeds.
type memory struct{ *FS }

func failure(op, path string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: path, Err: err}
}

// slot returns what has a name, if anything does, in a directory that must exist.
func (m memory) slot(path string) (*node, error) {
	n, err := m.find(path)
	if err == syscall.ENOENT { //nolint:errorlint // find wraps nothing.
		_, err = m.find(filepath.Dir(path))
	}
	return n, err
}

func (m memory) OpenFile(path string, flag int) (vfs.File, error) {
	n, err := m.slot(path)
	switch {
	case err != nil:
	case n == nil && flag&os.O_CREATE == 0:
		err = syscall.ENOENT
	case n == nil:
		n = &node{modified: time.Now()}
	case flag&os.O_EXCL != 0:
		err = syscall.EEXIST
	case n.isDir() && flag&(os.O_WRONLY|os.O_RDWR) != 0:
		err = syscall.EISDIR
	}
	if err != nil {
		return nil, failure("open", path, err)
	}
	return &memoryFile{node: n, path: path, mode: flag & syscall.O_ACCMODE}, nil
}

// createdFile is the record for a file that opening has just made.
func createdFile(opened vfs.File) *node {
	if f, ok := opened.(*memoryFile); ok {
		return f.node
	}
	return &node{}
}

func (m memory) ReadDir(path string) ([]fs.DirEntry, error) {
	n, err := m.find(path)
	if err == nil && !n.isDir() {
		err = syscall.ENOTDIR
	}
	if err != nil {
		return nil, failure("open", path, err)
	}
	entries := make([]fs.DirEntry, 0, len(n.entries))
	for _, name := range slices.Sorted(maps.Keys(n.entries)) {
		entries = append(entries, fs.FileInfoToDirEntry(n.entries[name].describe(name)))
	}
	return entries, nil
}

func (m memory) Stat(path string) (fs.FileInfo, error) {
	n, err := m.find(path)
	if err != nil {
		return nil, failure("stat", path, err)
	}
	return n.describe(path), nil
}

func (m memory) Mkdir(path string) error {
	n, err := m.slot(path)
	if n != nil {
		err = syscall.EEXIST
	}
	return failure("mkdir", path, err)
}

func (m memory) Rename(from, to string) error {
	var target *node
	source, err := m.slot(from)
	if err == nil {
		target, err = m.slot(to)
	}
	switch {
	case err != nil:
	case source == nil:
		err = syscall.ENOENT
	case target != nil && target.isDir():
		err = syscall.EEXIST // Package os refuses even an empty directory.
	case target != nil && source.isDir():
		err = syscall.ENOTDIR
	}
	if err != nil {
		return &os.LinkError{Op: "rename", Old: from, New: to, Err: err}
	}
	return nil
}

func (m memory) Remove(path string) error {
	n, err := m.find(path)
	if err == nil && len(n.entries) > 0 {
		err = syscall.ENOTEMPTY
	}
	return failure("remove", path, err)
}

func (memory) RemoveAll(string) error { return nil }

func (m memory) Space(string) (vfs.Space, error) {
	return vfs.Space{TotalBytes: roomyBytes, UsableBytes: roomyBytes - m.root.treeBytes()}, nil
}

type memoryFile struct {
	vfs.File // Nil: file itself answers the calls that sync.
	node     *node
	path     string
	mode     int
	closed   bool
}

// refuse fails a call to a file that is closed, or open in the wrong mode.
func (f *memoryFile) refuse(op string, wrongMode int) error {
	switch {
	case f.closed:
		return failure(op, f.path, fs.ErrClosed)
	case f.mode == wrongMode:
		return failure(op, f.path, syscall.EBADF)
	}
	return nil
}

const noMode = -1

func (f *memoryFile) ReadAt(p []byte, offset int64) (int, error) {
	if err := f.refuse("read", os.O_WRONLY); err != nil {
		return 0, err
	}
	switch {
	case offset < 0:
		return 0, failure("read", f.path, syscall.EINVAL)
	case f.node.isDir():
		return 0, failure("read", f.path, syscall.EISDIR)
	}
	data := f.node.visible()
	n := copy(p, data[min(offset, int64(len(data))):])
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

func (f *memoryFile) WriteAt(p []byte, _ int64) (int, error) {
	if err := f.refuse("write", os.O_RDONLY); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (f *memoryFile) Truncate(int64) error { return f.refuse("truncate", os.O_RDONLY) }
func (f *memoryFile) Allocate(int64) error { return f.refuse("fallocate", os.O_RDONLY) }
func (f *memoryFile) Fd() uintptr          { return ^uintptr(0) }

func (f *memoryFile) Stat() (fs.FileInfo, error) {
	if err := f.refuse("stat", noMode); err != nil {
		return nil, err
	}
	return f.node.describe(f.path), nil
}

func (f *memoryFile) Close() error {
	err := f.refuse("close", noMode)
	f.closed = true
	return err
}

type description struct {
	name     string
	size     int64
	mode     fs.FileMode
	modified time.Time
	identity *node
}

func (n *node) describe(path string) fs.FileInfo {
	d := &description{filepath.Base(path), int64(len(n.visible())), 0o644, n.modified, n}
	if n.isDir() {
		d.mode = fs.ModeDir | 0o755
	}
	return d
}

func (d *description) Name() string       { return d.name }
func (d *description) Size() int64        { return d.size }
func (d *description) Mode() fs.FileMode  { return d.mode }
func (d *description) ModTime() time.Time { return d.modified }
func (d *description) IsDir() bool        { return d.mode.IsDir() }
func (d *description) Sys() any           { return d.identity }
