// Package fdcache keeps a bounded number of files open.
//
// A pinned file is never closed, so its descriptor cannot be reused for another
// file while a reader holds it. Eviction never waits for the disk. But the kernel
// may forget a file's failed write-back once nobody has it open, so a file that was
// closed with unsynced writes is durable only after a sync of the whole file system,
// which remembers. One of those serves all the files closed before it.
//
// Lock order: File.syncMu, Disk.syncMu or File.mu, Cache.mu. Eviction only ever tries the locks
// of another file, so it may run under those of the file that needs the room.
package fdcache

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"syscall"
)

// evictionSample is how many open files one eviction chooses among.
const evictionSample = 16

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

// evictOne closes a file if it can. It prefers one that is synced, and then one that is cold.
func (c *Cache) evictOne() bool {
	const warm, dirty = 1, 2
	var sample [evictionSample]*File
	var costs [evictionSample]int
	n := 0
	c.mu.Lock()
	for f := range c.open {
		if f.pins.Load() > 0 {
			continue
		}
		if sample[n] = f; f.Dirty() {
			costs[n] += dirty
		}
		if f.used.Swap(false) {
			costs[n] += warm
		}
		if n++; costs[n-1] == 0 || n == evictionSample {
			break
		}
	}
	c.mu.Unlock()
	for cost := range dirty + warm + 1 {
		for i, f := range sample[:n] {
			if costs[i] == cost && f.Evict() {
				return true
			}
		}
	}
	return false
}
