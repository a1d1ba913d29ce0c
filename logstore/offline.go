package logstore

import (
	"cmp"
	"errors"
	"path/filepath"
	"syscall"

	"github.com/kontiki-log/kontiki/internal/vfs"
)

var errReplaced = errors.New("the path leads to another directory than it did at start-up, as after an unmount")

// probeFile is written and removed to learn whether an idle disk still works.
const probeFile = "kontiki-probe"

// OfflineDirs lists the directories that have failed, in the order of Options.Dirs.
func (s *Store) OfflineDirs() (paths []string) {
	for _, d := range s.dirs {
		if d.failure() != nil {
			paths = append(paths, d.path)
		}
	}
	return paths
}

// Offline reports whether the log's directory has failed.
func (l *Log) Offline() bool { return l.home().failure() != nil }

// home is the log's directory, for a caller that holds none of its locks.
func (l *Log) home() *directory {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.dir
}

// checkPresence notices a disk that was unmounted or detached, whose open files may go on working.
func (d *directory) checkPresence() error {
	now, err := d.disk.Stat(d.path)
	if err != nil {
		return d.check(err)
	}
	then, err := d.handle.Stat()
	if err == nil && !vfs.SameFile(now, then) {
		err = errReplaced
	}
	return d.check(err)
}

// probe makes the disk itself take a write.
func (d *directory) probe() error {
	path := filepath.Join(d.path, probeFile)
	err := vfs.WriteFile(d.disk, path, []byte{'\n'})
	if err == nil {
		err = vfs.Sync(d.disk, path)
	}
	if err = cmp.Or(err, ignoreMissing(d.disk.Remove(path))); errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return nil
	}
	return d.check(err)
}

// dropFiles closes the segments of a directory that has failed. The cache would
// otherwise close them on behalf of a write to a healthy disk, which might then hang.
func (d *directory) dropFiles() {
	for _, l := range d.list() {
		l.mu.Lock()
		if l.dir == d {
			l.compaction.abort()
			for _, s := range l.segments {
				s.retire()
			}
		}
		l.mu.Unlock()
	}
}
