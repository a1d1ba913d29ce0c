// Package faultfs is a disk that fails and forgets, for tests.
//
// It keeps a record, in memory, of what has been written and what has been
// synced, from which Crash and CrashCopy make what a power cut might have left.
// After New the files are real too, so sendfile works on them; after InMemory the
// record is all there is. It is safe for concurrent use, and starts no goroutine.
package faultfs

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/kontiki-log/kontiki/internal/vfs"
)

// Op is a kind of call that can be made to fail.
type Op string

// The calls. Sync stands for SyncFS too, and Remove for RemoveAll.
const (
	Open      Op = "open"
	Read      Op = "read"
	Write     Op = "write"
	Truncate  Op = "truncate"
	Allocate  Op = "allocate"
	Sync      Op = "sync"
	Writeback Op = "writeback"
	Mkdir     Op = "mkdir"
	Rename    Op = "rename"
	Remove    Op = "remove"
	List      Op = "list"
	Stat      Op = "stat"
)

// FS is a vfs.FS for the paths under one directory.
type FS struct {
	dir   string
	files vfs.FS // Answers each call before the record takes it in. Needs mu.

	mu     sync.Mutex
	root   *node
	faults []fault
	hook   func(Op, string) error
	open   int

	capacity, foreign int64
}

type fault struct {
	op  Op
	err error
}

// New takes over a directory. What it already holds counts as synced.
func New(dir string) (*FS, error) {
	root, err := adopt(dir)
	return &FS{dir: filepath.Clean(dir), files: vfs.OS, root: root}, err
}

// InMemory makes an empty disk that makes no system call. Nothing need exist at
// dir, which is an absolute path. Its files have no descriptors.
func InMemory(dir string) *FS { return inMemory(filepath.Clean(dir), newDirectory()) }

func inMemory(dir string, root *node) *FS {
	f := &FS{dir: dir, root: root}
	f.files = memory{f}
	return f
}

// Dir is the directory that the FS covers.
func (f *FS) Dir() string { return f.dir }

// FailNext makes the next call of a kind fail. A Write that fails with
// io.ErrShortWrite stores half of its bytes. A file whose Sync fails loses its
// unsynced bytes at a crash even if a later Sync succeeds, as it does on Linux.
func (f *FS) FailNext(op Op, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.faults = append(f.faults, fault{op, err})
}

// Intercept calls hook, with no lock held, before every call. If it returns an
// error, the call fails as with FailNext. A nil hook ends that.
func (f *FS) Intercept(hook func(op Op, path string) error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.hook = hook
}

// OpenFiles counts the files and directories that are open.
func (f *FS) OpenFiles() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.open
}

func (f *FS) inject(op Op, path string) (err error) {
	f.mu.Lock()
	hook := f.hook
	if i := slices.IndexFunc(f.faults, func(x fault) bool { return x.op == op }); i >= 0 {
		err = f.faults[i].err
		f.faults = slices.Delete(f.faults, i, i+1)
	}
	f.mu.Unlock()
	if err == nil && hook != nil {
		err = hook(op, path)
	}
	if err != nil {
		return &fs.PathError{Op: string(op), Path: path, Err: err}
	}
	return nil
}

// do runs a call under the lock, unless it is to fail.
func (f *FS) do(op Op, path string, call func() error) error {
	if err := f.inject(op, path); err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return call()
}

// find returns the record of a path, or the reason that there is none.
func (f *FS) find(path string) (*node, error) {
	relative, under := strings.CutPrefix(filepath.Clean(path), strings.TrimSuffix(f.dir, "/"))
	if !under || relative != "" && relative[0] != '/' {
		return nil, syscall.ENOENT
	}
	n := f.root
	for name := range strings.SplitSeq(relative, "/") {
		if name == "" {
			continue
		}
		if !n.isDir() {
			return nil, syscall.ENOTDIR
		}
		if n = n.entries[name]; n == nil {
			return nil, syscall.ENOENT
		}
	}
	return n, nil
}

// lookUp finds the record of a path that exists.
func (f *FS) lookUp(path string) *node {
	n, err := f.find(path)
	if err != nil {
		panic(fmt.Sprintf("faultfs: %s was not made through the FS of %s", path, f.dir))
	}
	return n
}

// link gives a name to a node, or takes it away if n is nil.
func (f *FS) link(path string, n *node) {
	f.lookUp(filepath.Dir(path)).change(change{filepath.Base(path): n})
}

// OpenFile implements vfs.FS.
func (f *FS) OpenFile(path string, flag int) (opened vfs.File, err error) {
	err = f.do(Open, path, func() error {
		_, missing := f.files.Stat(path)
		actual, err := f.files.OpenFile(path, flag)
		if err != nil {
			return err
		}
		if missing != nil {
			f.link(path, createdFile(actual))
		}
		n := f.lookUp(path)
		if flag&os.O_TRUNC != 0 {
			n.truncate(0)
		}
		f.open++
		opened = &file{File: actual, fs: f, node: n, path: path}
		return nil
	})
	return opened, err
}

// ReadDir implements vfs.FS.
func (f *FS) ReadDir(path string) (entries []fs.DirEntry, err error) {
	err = f.do(List, path, func() error {
		entries, err = f.files.ReadDir(path)
		return err
	})
	return entries, err
}

// Stat implements vfs.FS.
func (f *FS) Stat(path string) (info fs.FileInfo, err error) {
	err = f.do(Stat, path, func() error {
		info, err = f.files.Stat(path)
		return err
	})
	return info, err
}

// Mkdir implements vfs.FS.
func (f *FS) Mkdir(path string) error {
	return f.do(Mkdir, path, func() error {
		err := f.files.Mkdir(path)
		if err == nil {
			f.link(path, newDirectory())
		}
		return err
	})
}

// Rename implements vfs.FS. It is atomic in a crash only within one directory.
func (f *FS) Rename(from, to string) error {
	return f.do(Rename, from, func() error {
		if err := f.files.Rename(from, to); err != nil {
			return err
		}
		n := f.lookUp(from)
		if filepath.Dir(from) == filepath.Dir(to) {
			f.lookUp(filepath.Dir(to)).change(change{filepath.Base(from): nil, filepath.Base(to): n})
		} else {
			f.link(from, nil)
			f.link(to, n)
		}
		return nil
	})
}

// Remove implements vfs.FS.
func (f *FS) Remove(path string) error {
	return f.do(Remove, path, func() error {
		err := f.files.Remove(path)
		if err == nil {
			f.link(path, nil)
		}
		return err
	})
}

// RemoveAll implements vfs.FS.
func (f *FS) RemoveAll(path string) error {
	return f.do(Remove, path, func() error {
		if _, err := f.files.Stat(path); err == nil {
			f.lookUp(path).empty()
			f.link(path, nil)
		}
		return f.files.RemoveAll(path)
	})
}
