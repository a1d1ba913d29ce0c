package shadowfs

import (
	"fmt"
	"time"

	"github.com/kontiki-log/kontiki/internal/vfs"
)

type file struct {
	vfs.File
	fs     *FS
	number uint64
}

// touch needs FS.mu.
func (f *file) touch(offset int64) {
	n := f.fs.inode(f.number)
	n.unsynced = min(n.unsynced, offset)
}

func (f *file) ReadAt(p []byte, offset int64) (int, error) {
	f.fs.Await(Read)
	return f.File.ReadAt(p, offset)
}

func (f *file) WriteAt(p []byte, offset int64) (n int, err error) {
	err = f.fs.change(func() error {
		f.touch(offset)
		n, err = f.File.WriteAt(p, offset)
		return err
	})
	return n, err
}

func (f *file) Truncate(size int64) error {
	return f.fs.change(func() error {
		f.touch(size)
		return f.File.Truncate(size)
	})
}

func (f *file) StartWriteback(_, _ int64) error { return nil }

func (f *file) SyncFS() error {
	f.fs.Await(Sync)
	return f.fs.SyncAll()
}

func (f *file) Sync() error {
	f.fs.Await(Sync)
	f.fs.syncing.RLock()
	defer f.fs.syncing.RUnlock()
	f.fs.mu.Lock()
	n := f.fs.inode(f.number)
	f.fs.mu.Unlock()
	n.syncing.Lock()
	defer n.syncing.Unlock()
	if _, err := f.Stat(); err != nil {
		return err // It is closed.
	}
	f.fs.mu.Lock()
	store, err := f.fs.capture(fmt.Sprintf("/proc/self/fd/%d", f.Fd())) // Its name may have changed, and it may be open only for writing.
	f.fs.mu.Unlock()
	if err != nil {
		return err
	}
	time.Sleep(syncTime)
	return store()
}
