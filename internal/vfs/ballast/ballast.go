// Package ballast keeps a little of a disk in a file that holds nothing, and gives
// it up when the disk is completely full: to delete anything safely, a node must
// first write a checkpoint or a log entry.
//
// It goes a slice at a time, since whatever filled the disk may take all that is
// freed. The file is never synced, and any size of it is valid. A Ballast is safe
// for concurrent use and calls nothing but its file system. A nil one holds nothing.
package ballast

import (
	"errors"
	"os"
	"path/filepath"
	"sync"

	"github.com/kontiki-log/kontiki/internal/vfs"
)

const (
	// File is the name of the ballast in its directory.
	File = "kontiki-ballast"

	mostBytes  = 8 << 20
	diskShare  = 32 // A small disk gives no more than one part in so many.
	sliceCount = 64
)

// SizeFor is how large the ballast of a disk is.
func SizeFor(disk vfs.Space) int64 { return min(disk.TotalBytes/diskShare, mostBytes) }

// Ballast is the space that one directory has put by.
type Ballast struct {
	fs   vfs.FS
	dir  string
	path string

	mu         sync.Mutex
	size, held int64
}

// Open adopts what ballast a directory has. It changes nothing.
func Open(fsys vfs.FS, dir string) *Ballast {
	b := &Ballast{fs: fsys, dir: dir, path: filepath.Join(dir, File)}
	if disk, err := fsys.Space(dir); err == nil {
		b.size = SizeFor(disk)
	}
	if info, err := fsys.Stat(b.path); err == nil {
		b.held = info.Size()
	}
	return b
}

// Refill takes back what is missing, if that leaves the disk room. It reports
// whether the ballast is whole.
func (b *Ballast) Refill() bool {
	if b == nil {
		return true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.held >= b.size || b.take(b.size)
}

// Probe is Refill, and also proves that as much again can be had. Only trying tells of a quota.
func (b *Ballast) Probe() bool {
	if b == nil {
		return true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.size == 0 || b.take(2*b.size)
}

// take allocates so many bytes and keeps size of them. It fails only for lack of
// space: a node can do without ballast, and its own writes find a broken disk.
func (b *Ballast) take(bytes int64) bool {
	if disk, err := b.fs.Space(b.dir); err == nil && disk.UsableBytes < 2*b.size-b.held {
		return false
	}
	file, err := b.fs.OpenFile(b.path, os.O_WRONLY|os.O_CREATE)
	if err != nil {
		return !vfs.NoSpace(err)
	}
	defer file.Close()
	if err = file.Allocate(bytes); err == nil {
		b.held = b.size
		_ = file.Truncate(bytes) // Only a truncation that shrinks is sure to free blocks.
	} else if errors.Is(err, errors.ErrUnsupported) {
		b.size = 0
	}
	_ = file.Truncate(b.held) // A failed call may have taken the last of the disk.
	return !vfs.NoSpace(err)
}

// Retry makes a call, and for as long as that fails for lack of space, gives up some ballast and makes it again.
func (b *Ballast) Retry(claim Claim, call func() error) error {
	for {
		if err := call(); !vfs.NoSpace(err) || !b.shed(claim) {
			return err
		}
	}
}

func (b *Ballast) shed(claim Claim) bool {
	if b == nil {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.held == 0 || claim == None || claim == Half && b.held <= b.size/2 {
		return false
	}
	file, err := b.fs.OpenFile(b.path, os.O_WRONLY)
	if err != nil {
		return false
	}
	defer file.Close()
	b.held = max(b.held-b.size/sliceCount-1, 0)
	return file.Truncate(b.held) == nil
}
