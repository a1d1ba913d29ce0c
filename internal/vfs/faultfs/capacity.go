package faultfs

import (
	"io/fs"
	"syscall"

	"github.com/kontiki-log/kontiki/internal/vfs"
)

// SetCapacity makes the disk hold only so many bytes of files. A write that does
// not fit stores what does, and fails with ENOSPC. Names take no space.
func (f *FS) SetCapacity(bytes int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.capacity = bytes
}

// Crowd has another program take all but so many bytes of the capacity, or give some back.
func (f *FS) Crowd(leaveBytes int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.foreign = max(f.capacity-f.root.treeBytes()-leaveBytes, 0)
}

// Space implements vfs.FS. Without a capacity it describes the real disk, or a roomy one.
func (f *FS) Space(path string) (vfs.Space, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.capacity == 0 {
		return f.files.Space(path)
	}
	return vfs.Space{TotalBytes: f.capacity, UsableBytes: f.usable()}, nil
}

func (f *FS) usable() int64 { return max(f.capacity-f.foreign-f.root.treeBytes(), 0) }

// fit returns how far a file can reach of the way to end, and an error if that is short of it.
func (f *file) fit(op Op, end int64) (int64, error) {
	if f.fs.capacity > 0 {
		if limit := f.node.bytes() + f.fs.usable(); limit < end {
			return limit, &fs.PathError{Op: string(op), Path: f.path, Err: syscall.ENOSPC}
		}
	}
	return end, nil
}

func (n *node) bytes() int64 { return max(int64(len(n.data)), n.allocated) }

func (n *node) treeBytes() int64 {
	sum := n.bytes()
	for _, child := range n.entries {
		sum += child.treeBytes()
	}
	return sum
}
