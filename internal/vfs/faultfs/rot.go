package faultfs

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/kontiki-log/kontiki/internal/vfs"
)

// Files lists the paths of all the files, sorted. No fault or hook applies.
func (f *FS) Files() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.root.appendFiles(nil, f.dir)
}

func (n *node) appendFiles(paths []string, path string) []string {
	if !n.isDir() {
		return append(paths, path)
	}
	for _, name := range slices.Sorted(maps.Keys(n.entries)) {
		paths = n.entries[name].appendFiles(paths, filepath.Join(path, name))
	}
	return paths
}

// Contents returns a copy of a file's bytes. No fault or hook applies.
func (f *FS) Contents(path string) ([]byte, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return vfs.ReadFile(f.files, path)
}

// FlipBit changes one bit (0 to 7) of a file's byte, as rot does: readers see
// it at once, and if the byte was synced the change outlives a crash.
func (f *FS) FlipBit(path string, offset int64, bit int) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	actual, err := f.files.OpenFile(path, os.O_RDWR)
	if err != nil {
		return err
	}
	n := f.lookUp(path)
	if offset >= int64(len(n.visible())) {
		return errors.Join(fmt.Errorf("%s has no byte %d", path, offset), actual.Close())
	}
	for _, data := range [][]byte{n.data, n.syncedData, n.cached} {
		if offset < int64(len(data)) {
			data[offset] ^= 1 << bit
		}
	}
	_, err = actual.WriteAt(n.visible()[offset:offset+1], offset)
	return errors.Join(err, actual.Close())
}
