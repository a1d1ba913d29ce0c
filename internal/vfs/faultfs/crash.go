package faultfs

import (
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
)

// blockBytes is the unit in which unsynced bytes survive or are lost.
const blockBytes = 512

// node is the record of a file or directory.
type node struct {
	data, syncedData []byte
	allocated        int64

	entries, syncedEntries map[string]*node // Nil for a file.
	unsynced               []change
}

// change is entries of a directory that change together. A nil node is a removal.
type change map[string]*node

func (c change) applyTo(entries map[string]*node) {
	for name, n := range c {
		if n == nil {
			delete(entries, name)
		} else {
			entries[name] = n
		}
	}
}

func newDirectory() *node {
	return &node{entries: map[string]*node{}, syncedEntries: map[string]*node{}}
}

func adopt(dir string) (*node, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	n := newDirectory()
	for _, entry := range entries {
		child, path := &node{}, filepath.Join(dir, entry.Name())
		if entry.IsDir() {
			child, err = adopt(path)
		} else {
			child.data, err = os.ReadFile(path)
		}
		if err != nil {
			return nil, err
		}
		child.sync()
		n.entries[entry.Name()] = child
	}
	n.sync()
	return n, nil
}

func (n *node) change(c change) {
	c.applyTo(n.entries)
	n.unsynced = append(n.unsynced, c)
}

func (n *node) empty() {
	for _, name := range slices.Sorted(maps.Keys(n.entries)) {
		n.entries[name].empty()
		n.change(change{name: nil})
	}
}

func (n *node) truncate(size int) {
	n.resize(size)
	n.allocated = 0
}

func (n *node) resize(size int) {
	n.data = append(n.data[:min(size, len(n.data))], make([]byte, max(0, size-len(n.data)))...)
}

func (n *node) write(p []byte, offset int) {
	if len(p) > 0 {
		n.resize(max(len(n.data), offset+len(p)))
		copy(n.data[offset:], p)
	}
}

func (n *node) sync() {
	n.syncedData, n.syncedEntries, n.unsynced = slices.Clone(n.data), maps.Clone(n.entries), nil
}

func (n *node) syncTree() {
	n.sync()
	for _, child := range n.entries {
		child.syncTree()
	}
}

// CrashCopy fills an empty directory with what a power cut at this moment might
// leave: all that is synced, and a random part of the unsynced blocks, sizes and
// directory entries. With a nil rng, nothing unsynced survives.
func (f *FS) CrashCopy(dir string, rng *rand.Rand) (*FS, error) {
	survives := func() bool { return false }
	if rng != nil {
		// Crashes that lose little find other bugs than those that lose much.
		share := []float64{0.1, 0.5, 0.9, 1}[rng.IntN(4)]
		survives = func() bool { return rng.Float64() < share }
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.root.copyEntries(dir, survives); err != nil {
		return nil, err
	}
	return New(dir)
}

func (n *node) copyEntries(dir string, survives func() bool) error {
	entries := maps.Clone(n.syncedEntries)
	for _, c := range n.unsynced {
		if survives() {
			c.applyTo(entries)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		var err error
		if child, path := entries[name], filepath.Join(dir, name); child.entries == nil {
			err = os.WriteFile(path, child.survivingData(survives), 0o644)
		} else if err = os.Mkdir(path, 0o755); err == nil {
			err = child.copyEntries(path, survives)
		}
		if err != nil {
			return err
		}
	}
	return nil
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
