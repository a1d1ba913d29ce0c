package faultfs

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// node is the record of a file or directory.
type node struct {
	data, syncedData []byte
	allocated        int64
	sameBytes        int    // data and syncedData agree this far.
	cached           []byte // What readers see, once a failed sync has parted it from data.
	modified         time.Time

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

func (n *node) isDir() bool { return n.entries != nil }

func (n *node) visible() []byte {
	if n.cached != nil {
		return n.cached
	}
	return n.data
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
		n.change(change{entry.Name(): child})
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
	n.touch(size)
	n.data, n.allocated = resized(n.data, size), 0
	if n.cached != nil {
		n.cached = resized(n.cached, size)
	}
}

func (n *node) write(p []byte, offset int) {
	if len(p) == 0 {
		return
	}
	n.touch(offset)
	n.data = overwritten(n.data, p, offset)
	if n.cached != nil {
		n.cached = overwritten(n.cached, p, offset)
	}
}

func (n *node) touch(offset int) { n.sameBytes, n.modified = min(n.sameBytes, offset), time.Now() }

func resized(data []byte, size int) []byte {
	return append(data[:min(size, len(data))], make([]byte, max(0, size-len(data)))...)
}

func overwritten(data, p []byte, offset int) []byte {
	data = resized(data, max(len(data), offset+len(p)))
	copy(data[offset:], p)
	return data
}

func (n *node) sync() {
	n.syncedData = append(n.syncedData[:n.sameBytes], n.data[n.sameBytes:]...)
	n.sameBytes = len(n.data)
	for _, c := range n.unsynced {
		c.applyTo(n.syncedEntries)
	}
	n.unsynced = nil
}

func (n *node) failSync() {
	if n.cached == nil {
		n.cached = n.data
	}
	n.data, n.sameBytes = slices.Clone(n.syncedData), len(n.syncedData)
}

func (n *node) syncTree() {
	n.sync()
	for _, child := range n.entries {
		child.syncTree()
	}
}
