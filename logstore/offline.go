package logstore

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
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

// abandon takes offline a directory that cannot be loaded, and forgets what it has shown so far.
func (d *directory) abandon(cause error) {
	_ = d.fail(cause)
	for _, l := range d.list() {
		l.mu.Lock()
		l.shut()
		l.mu.Unlock()
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	clear(d.logs)
	d.queued, d.trash, d.futures = nil, nil, nil
}

// settleTwins keeps one log of each partition, and returns those that had two. That
// comes of a crash at the end of a move, or of a disk that returns after its replica
// was made anew. Both logs are then histories of this replica, and the later one stays.
func (s *Store) settleTwins() (map[ID]bool, error) {
	kept, found := map[ID]*Log{}, map[ID]bool{}
	for _, l := range s.Logs() {
		twin := kept[l.id]
		if twin == nil {
			kept[l.id] = l
			continue
		}
		twins := []*Log{twin, l}
		slices.SortStableFunc(twins, func(a, b *Log) int {
			return cmp.Or(cmp.Compare(b.LastBatchEpoch(), a.LastBatchEpoch()), cmp.Compare(b.End(), a.End()), cmp.Compare(b.Start(), a.Start()))
		})
		if twins[0].givesWayTo(twins[1]) {
			slices.Reverse(twins)
		}
		path, err := s.SetAside(twins[1])
		if err == nil { // Before the other can be truncated, and so seem the earlier.
			err = twins[1].dir.check(twins[1].dir.handle.Sync())
		}
		if err != nil {
			return nil, fmt.Errorf("%s and %s are the same partition, and the second cannot be set aside: %w", twins[0].folder(), twins[1].folder(), err)
		}
		s.options.Logger.Warn("set aside a second copy of a log, which has nothing newer; delete it to free its space", "kept", twins[0].folder(), "path", path)
		kept[l.id], found[l.id] = twins[0], true
	}
	return found, nil
}
