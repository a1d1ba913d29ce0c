// Package vfs is the seam between Kontiki and the disk. OS is the real thing.
// Package watchdog wraps an FS to notice a disk that hangs, and package ballast to
// get by on one that is full. Package faultfs is a disk that fails and forgets, for tests.
//
// Nothing written is durable until it is synced: a file's bytes by File.Sync,
// and its name by a Sync of the directory that holds it.
package vfs

import (
	"io"
	"io/fs"
)

// FS is a file system. Its methods behave as their namesakes in package os,
// with the usual permissions for new files and directories.
type FS interface {
	// OpenFile takes the flags of os.OpenFile. A directory opens with os.O_RDONLY.
	OpenFile(path string, flag int) (File, error)
	ReadDir(path string) ([]fs.DirEntry, error)
	Stat(path string) (fs.FileInfo, error)
	Mkdir(path string) error
	Rename(from, to string) error
	Remove(path string) error
	RemoveAll(path string) error
	// Space measures the file system that holds a path.
	Space(path string) (Space, error)
}

// File is an open file or directory.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Fd() uintptr
	Stat() (fs.FileInfo, error)
	Truncate(size int64) error
	// Allocate reserves disk space for the file's first bytes, and leaves its size
	// as it is. Truncate gives back what lies past the end.
	Allocate(bytes int64) error
	// Sync makes a file's bytes, or a directory's entries, durable. If it fails, the
	// next process reads what the disk has, and not what was left in the cache.
	Sync() error
	// SyncFS makes durable everything on the file system that holds this file,
	// and reports any failed write-back there since the file was opened (from Linux 5.8 on).
	// A failure counts as one of Sync for every file under this directory.
	SyncFS() error
	// StartWriteback asks the kernel to begin writing a stretch of the file. It
	// promises nothing, but leaves less for a later Sync to wait for.
	StartWriteback(offset, length int64) error
}
