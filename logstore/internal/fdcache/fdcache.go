// Package fdcache keeps a bounded number of files open.
//
// A pinned file is never closed, so its descriptor cannot be reused for another
// file while a reader holds it. A file with unsynced writes is synced before it
// is evicted: the kernel may forget a failed write-back once nobody has the file
// open.
//
// Lock order: File.syncMu, File.mu, Cache.mu. Eviction only ever tries the locks
// of another file, so it may run under those of the file that needs the room.
package fdcache

import (
	"errors"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"syscall"

	"github.com/kontiki-log/kontiki/internal/vfs"
)

// evictionSample is how many open files one eviction chooses among.
const evictionSample = 32

// Cache is a budget of descriptors. Only pinned files can exceed it.
type Cache struct {
	limit int
	mu    sync.Mutex
	open  map[*File]struct{}
}

// New returns a cache that keeps at most limit files open.
func New(limit int) *Cache {
	return &Cache{limit: limit, open: map[*File]struct{}{}}
}

// Exhausted reports whether err only says that descriptors have run out.
func Exhausted(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}

// Len is the number of open files.
func (c *Cache) Len() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.open)
}

// CloseIdle closes the synced files that nobody has used since the last call.
func (c *Cache) CloseIdle() {
	c.mu.Lock()
	files := slices.Collect(maps.Keys(c.open))
	c.mu.Unlock()
	for _, f := range files {
		if !f.used.Swap(false) && !f.Dirty() {
			f.Evict()
		}
	}
}

// evictOne closes a file if it can, and prefers one that is synced and cold.
func (c *Cache) evictOne() bool {
	var byCost [3][]*File
	sampled := 0
	c.mu.Lock()
	for f := range c.open {
		if f.pins.Load() > 0 {
			continue
		}
		cost := 0
		if f.Dirty() {
			cost = 2
		} else if f.used.Swap(false) {
			cost = 1
		}
		byCost[cost] = append(byCost[cost], f)
		if sampled++; cost == 0 || sampled == evictionSample {
			break
		}
	}
	c.mu.Unlock()
	return slices.ContainsFunc(slices.Concat(byCost[:]...), (*File).Evict)
}

// Disk is a file system that evicts cached files when descriptors run out.
type Disk struct {
	vfs.FS
	cache        *Cache
	onSyncFailed func(error)
}

// Disk joins a file system to the cache. onSyncFailed hears of every failed sync
// of a cached file, and must not block.
func (c *Cache) Disk(fsys vfs.FS, onSyncFailed func(error)) *Disk {
	return &Disk{FS: fsys, cache: c, onSyncFailed: onSyncFailed}
}

// OpenFile opens a file outside the cache.
func (d *Disk) OpenFile(path string, flag int) (vfs.File, error) {
	for {
		f, err := d.FS.OpenFile(path, flag)
		if !Exhausted(err) || !d.cache.evictOne() {
			return f, err
		}
	}
}

// ReadDir lists a directory.
func (d *Disk) ReadDir(path string) ([]fs.DirEntry, error) {
	for {
		entries, err := d.FS.ReadDir(path)
		if !Exhausted(err) || !d.cache.evictOne() {
			return entries, err
		}
	}
}
