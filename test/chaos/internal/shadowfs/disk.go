package shadowfs

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/kontiki-log/kontiki/internal/vfs/ballast"
)

// Disk is a directory and the place of its shadow, on one file system and neither inside the other.
type Disk struct{ Root, Shadow string }

const (
	objectsDir = "objects"
	gravesDir  = "graves"
	// completeFile says that the first sync of everything came to its end.
	completeFile = "complete"
)

// entry is one name in a directory.
type entry struct {
	Name   string
	Number uint64
	Dir    bool
}

func numberOf(info fs.FileInfo) uint64 { return info.Sys().(*syscall.Stat_t).Ino }

func (d Disk) path(name string) string { return filepath.Join(d.Shadow, name) }

func (d Disk) object(number uint64) string {
	return filepath.Join(d.Shadow, objectsDir, strconv.FormatUint(number, 10))
}

func (d Disk) grave(number uint64) string {
	return filepath.Join(d.Shadow, gravesDir, strconv.FormatUint(number, 10))
}

// Forget drops the shadow, so that all the files count as synced. It must come before any change that bypasses the FS.
func (d Disk) Forget() error {
	return errors.Join(ignoreMissing(os.Remove(d.path(completeFile))), os.RemoveAll(d.Shadow))
}

func list(dir string) ([]entry, error) {
	names, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var entries []entry
	for _, name := range names {
		if name.Name() == ballast.File { // Its megabytes mean nothing, so it is never durable.
			continue
		}
		info, err := name.Info()
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry{name.Name(), numberOf(info), info.IsDir()})
	}
	return entries, nil
}

// storeEntries replaces the object whole, so that a kill leaves the old entries or the new.
func (d Disk) storeEntries(number uint64, entries []entry) error {
	text, err := json.Marshal(entries)
	if err != nil {
		return err
	}
	temp := d.object(number) + ".tmp"
	if err := os.WriteFile(temp, text, 0o644); err != nil {
		return err
	}
	return os.Rename(temp, d.object(number))
}

// syncedEntries gives none for a directory that was never synced.
func (d Disk) syncedEntries(number uint64) (entries []entry, err error) {
	text, err := os.ReadFile(d.object(number))
	if err != nil {
		return nil, ignoreMissing(err)
	}
	return entries, json.Unmarshal(text, &entries)
}

// storeBytes may be cut short by a kill, which leaves what a real disk might.
func (d Disk) storeBytes(number uint64, from int64, tail []byte) error {
	object, err := os.OpenFile(d.object(number), os.O_WRONLY|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	if _, err = object.WriteAt(tail, from); err == nil {
		err = object.Truncate(from + int64(len(tail)))
	}
	return errors.Join(err, object.Close())
}

// paths finds every inode under the tops.
func (d Disk) paths(tops ...string) (paths map[uint64]string, dirs []uint64, err error) {
	paths = map[uint64]string{}
	for _, top := range tops {
		err = errors.Join(err, filepath.Walk(top, func(path string, info fs.FileInfo, err error) error {
			if err == nil {
				paths[numberOf(info)] = path
				if info.IsDir() {
					dirs = append(dirs, numberOf(info))
				}
			}
			return err
		}))
	}
	return paths, dirs, err
}

// sweep deletes the buried inodes that no power loss could bring back.
func (f *FS) sweep() error {
	f.syncing.Lock()
	defer f.syncing.Unlock()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.burials = 0
	d := f.disk
	needed, dirs, err := d.paths(d.Root)
	for i := 0; err == nil && i < len(dirs); i++ {
		var entries []entry
		entries, err = d.syncedEntries(dirs[i])
		for _, e := range entries {
			if _, seen := needed[e.Number]; !seen && e.Dir {
				dirs = append(dirs, e.Number)
			}
			needed[e.Number] = e.Name
		}
	}
	if err != nil {
		return err
	}
	graves, err := list(d.path(gravesDir))
	for _, g := range graves {
		if _, ok := needed[g.Number]; !ok {
			delete(f.inodes, g.Number)
			err = errors.Join(err, ignoreMissing(os.Remove(d.object(g.Number))), os.Remove(d.grave(g.Number)))
		}
	}
	return err
}
