package faultfs

import (
	"hash/fnv"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// blockBytes is the unit in which unsynced bytes survive or are lost.
const blockBytes = 512

// Crash returns a disk in memory, at the same path and with the same capacity,
// that holds what a power cut at this moment might leave: all that is synced, and
// a random part of the unsynced blocks, sizes and directory entries. With a nil
// rng, nothing unsynced survives. The order in which different files were made
// or written has no say. This disk goes on working, apart from the new one.
func (f *FS) Crash(rng *rand.Rand) *FS {
	var cut powerCut
	if rng != nil {
		// Crashes that lose little find other bugs than those that lose much.
		cut = powerCut{share: []float64{0.1, 0.5, 0.9, 1}[rng.IntN(4)], seed: rng.Uint64()}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.successor(cut.remains(f.root, ""))
}

// Clone returns a disk in memory that holds what this one does, and has synced
// only what this one has: what the next process finds after kill -9. What a failed
// sync lost is gone, since vfs.OS drops it from the cache. Faults, the
// hook and open files stay with this disk.
func (f *FS) Clone() *FS {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.successor(f.root.clone(map[*node]*node{}))
}

func (f *FS) successor(root *node) *FS {
	next := inMemory(f.dir, root)
	next.capacity, next.foreign = f.capacity, f.foreign
	return next
}

// CrashCopy is Crash into real files, in an empty directory, with no capacity.
func (f *FS) CrashCopy(dir string, rng *rand.Rand) (*FS, error) {
	if err := f.Crash(rng).root.store(dir); err != nil {
		return nil, err
	}
	return New(dir)
}

func (n *node) store(dir string) (err error) {
	for name, child := range n.entries {
		if path := filepath.Join(dir, name); !child.isDir() {
			err = os.WriteFile(path, child.data, 0o644)
		} else if err = os.Mkdir(path, 0o755); err == nil {
			err = child.store(path)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (n *node) clone(copies map[*node]*node) *node {
	if n == nil || copies[n] != nil {
		return copies[n]
	}
	c := new(*n)
	copies[n] = c
	cloneAll := func(entries map[string]*node) map[string]*node {
		entries = maps.Clone(entries)
		for name, child := range entries {
			entries[name] = child.clone(copies)
		}
		return entries
	}
	c.data, c.syncedData, c.cached = slices.Clone(n.data), slices.Clone(n.syncedData), nil
	c.entries, c.syncedEntries, c.unsynced = cloneAll(n.entries), cloneAll(n.syncedEntries), nil
	for _, unsynced := range n.unsynced {
		c.unsynced = append(c.unsynced, cloneAll(unsynced))
	}
	return c
}

// powerCut decides what survives. Each thing's luck follows from the seed and its name.
type powerCut struct {
	seed  uint64
	share float64
}

func (p powerCut) luck(name string) (survives func() bool) {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(name))
	rng := rand.New(rand.NewPCG(p.seed, hash.Sum64()))
	return func() bool { return rng.Float64() < p.share }
}

// remains is what is left of a node, all of it synced.
func (p powerCut) remains(n *node, path string) *node {
	left := &node{}
	if n.isDir() {
		left = newDirectory()
		for name, child := range p.survivingEntries(n, path) {
			left.entries[name] = p.remains(child, path+"/"+name)
		}
		maps.Copy(left.syncedEntries, left.entries)
	} else {
		left.data = n.survivingData(p.luck(path))
	}
	left.modified = n.modified
	left.sync()
	return left
}

func (p powerCut) survivingEntries(n *node, path string) map[string]*node {
	entries, lucks := maps.Clone(n.syncedEntries), map[string]func() bool{}
	for _, c := range n.unsynced {
		names := strings.Join(slices.Sorted(maps.Keys(c)), "/")
		if lucks[names] == nil {
			lucks[names] = p.luck(path + "//" + names)
		}
		if lucks[names]() {
			c.applyTo(entries)
		}
	}
	return entries
}

func (n *node) survivingData(survives func() bool) []byte {
	size := len(n.data)
	if !survives() {
		size = len(n.syncedData)
		for size < len(n.data) && survives() {
			size = min(len(n.data), size-size%blockBytes+blockBytes)
		}
	}
	data := make([]byte, size)
	copy(data, n.syncedData)
	for at, end := 0, min(size, len(n.data)); at < end; at += blockBytes {
		if survives() {
			copy(data[at:], n.data[at:min(at+blockBytes, end)])
		}
	}
	return data
}
