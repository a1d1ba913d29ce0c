package logstore

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/logstore/internal/checkpoint"
	"github.com/kontiki-log/kontiki/logstore/internal/fdcache"
	"github.com/kontiki-log/kontiki/metadata"
)

var errSameDirectoryTwins = errors.New("are the same partition: move one of them out of log.dirs")

// load opens the logs of all directories, and decides whether the last shutdown still counts as clean.
func (s *Store) load() error {
	states := make([]checkpoint.State, len(s.dirs))
	var loading errgroup.Group
	for i, d := range s.dirs {
		loading.Go(func() (err error) {
			if err = s.options.Unusable[d.path]; err == nil {
				states[i], err = d.load()
			}
			if fdcache.Exhausted(err) || errors.Is(err, errSameDirectoryTwins) {
				return fmt.Errorf("loading the logs in %s: %w", d.path, err)
			} else if err != nil {
				d.abandon(err)
			}
			return nil
		})
	}
	if err := loading.Wait(); err != nil {
		return err
	}
	if len(s.OfflineDirs()) == len(s.dirs) {
		return fmt.Errorf("loading the logs: %w", s.dirs[0].failure())
	}
	twins, err := s.settleTwins()
	if err != nil {
		return err
	}
	s.settleMoves(twins)
	s.mover.resume()
	logs := len(s.Logs())
	s.cleanEpoch = states[0].CleanEpoch
	for i, state := range states {
		failure := s.dirs[i].failure()
		if failure != nil {
			s.options.Logger.Error("starting without a log directory", "directory", s.dirs[i].path, "error", failure)
		}
		if state.CleanEpoch != s.cleanEpoch || state.StoreLogs != logs || failure != nil || len(twins) > 0 {
			s.cleanEpoch = metadata.NoBrokerEpoch
		}
	}
	return nil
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

// load returns the directory's last checkpoint, with a CleanEpoch only if
// everything is as a clean shutdown left it.
func (d *directory) load() (state checkpoint.State, err error) {
	if d.handle, err = d.disk.OpenFile(d.path, os.O_RDONLY); err != nil {
		return state, err
	}
	if state, err = d.readCheckpoint(); err != nil {
		return state, err
	}
	clean, err := d.takeMarker(state.CleanEpoch)
	if err != nil {
		return state, err
	}
	intact, err := d.loadLogs(state.Logs, clean)
	if err != nil {
		return state, err
	}
	if !clean || !intact {
		state.CleanEpoch = metadata.NoBrokerEpoch
	}
	// Recovery may have lowered offsets, and that must be durable before any append.
	d.noteChange()
	return state, d.checkpointRecovery()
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

func (d *directory) readCheckpoint() (checkpoint.State, error) {
	for i, file := range checkpoint.OffsetFiles {
		// One that is unreadable or wrong is written anew.
		if data, err := vfs.ReadFile(d.disk, filepath.Join(d.path, file.Name)); err == nil {
			d.offsetFiles[i] = sha256.Sum256(data)
		}
	}
	unknown := d.readStarts()
	path := filepath.Join(d.path, checkpoint.StateFile)
	data, err := vfs.ReadFile(d.disk, path)
	if err != nil {
		return unknown, ignoreMissing(err)
	}
	state, err := checkpoint.Decode(data)
	if err != nil {
		d.logger.Warn("rebuilding an unusable checkpoint from the logs", "file", path, "reason", err)
		return unknown, nil
	}
	return state, nil
}

// readStarts returns what is known without a checkpoint.
func (d *directory) readStarts() checkpoint.State {
	none := checkpoint.State{}.Starts()
	data, err := vfs.ReadFile(d.disk, filepath.Join(d.path, checkpoint.StartsFile))
	if errors.Is(err, fs.ErrNotExist) {
		data = none.Encode()
	}
	d.starts = sha256.Sum256(data)
	starts, err := checkpoint.Decode(data)
	if err != nil {
		return none // It is written anew.
	}
	return starts
}

// takeMarker durably removes the clean-shutdown marker, and reports whether it held an epoch.
func (d *directory) takeMarker(want metadata.BrokerEpoch) (bool, error) {
	path := filepath.Join(d.path, checkpoint.CleanShutdownFile)
	data, err := vfs.ReadFile(d.disk, path)
	if err != nil {
		return false, ignoreMissing(err)
	}
	if err := errors.Join(d.disk.Remove(path), d.handle.Sync()); err != nil {
		return false, err
	}
	epoch, garbled := checkpoint.DecodeCleanShutdown(data)
	return garbled == nil && epoch == want, nil
}

// loadLogs reports whether the logs are exactly those of the checkpoint.
func (d *directory) loadLogs(entries []checkpoint.Log, clean bool) (intact bool, err error) {
	folders, err := d.disk.ReadDir(d.path)
	if err != nil {
		return false, err
	}
	known := make(map[ID]*checkpoint.Log, len(entries))
	for i, e := range entries {
		known[ID{Name: e.Name, Partition: metadata.PartitionID{Index: e.Partition}}] = &entries[i]
	}
	folders = slices.DeleteFunc(folders, func(f fs.DirEntry) bool { return !f.IsDir() && f.Type() != fs.ModeSymlink })
	if !clean {
		if err := d.syncRemovals(folders, known); err != nil {
			return false, err
		}
	}
	var ids []ID
	for _, folder := range folders {
		if id, ok := parseFolder(folder.Name()); ok {
			ids = append(ids, id)
		} else if deletedFolder.MatchString(folder.Name()) {
			d.removeSoon(filepath.Join(d.path, folder.Name()))
		} else if futureFolder.MatchString(folder.Name()) {
			d.futures = append(d.futures, folder.Name())
		}
	}
	progress := d.store.options.Progress
	progress.logs.Add(int64(len(ids)))
	var unchanged atomic.Int64
	err = shareOut(len(ids), d.store.options.RecoveryThreads, func(i int) error {
		defer progress.logsDone.Add(1)
		same, err := d.loadLog(ids[i], known[ids[i]], clean)
		if same {
			unchanged.Add(1)
		}
		return err
	})
	if err != nil {
		return false, err
	}
	intact = int(unchanged.Load()) == len(entries) && d.count() == len(entries)
	if clean && !intact {
		d.logger.Warn("logs have changed or gone since the clean shutdown, so it counts as a crash",
			"directory", d.path, "expected", len(entries), "unchanged", unchanged.Load())
	}
	return intact, nil
}

// ignoreForeign passes over what a folder that is no log may say. A disk's failure must
// not be: the folder may hold synced records that no checkpoint knows of yet.
func ignoreForeign(err error) error {
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.EISDIR) || errors.Is(err, syscall.ELOOP) {
		return nil
	}
	return ignoreMissing(err)
}

// loadLog opens the log in a folder, if there is one, and reports whether it is as its entry says.
func (d *directory) loadLog(id ID, entry *checkpoint.Log, clean bool) (unchanged bool, err error) {
	path := filepath.Join(d.path, id.String(), checkpoint.PartitionMetadataFile)
	data, err := vfs.ReadFile(d.disk, path)
	if entry != nil && ignoreMissing(err) != nil || ignoreForeign(err) != nil {
		return false, err
	}
	topic, garbled := checkpoint.DecodePartitionMetadata(data)
	switch {
	case garbled != nil && entry == nil:
		d.logger.Warn("ignoring a folder that has no readable topic ID", "folder", filepath.Dir(path))
		return false, nil
	case garbled != nil || entry != nil && hasRotted(topic, entry.Topic):
		d.logger.Warn("restoring a topic ID from the checkpoint", "file", path)
		topic = entry.Topic
		if err := vfs.WriteAtomic(d.disk, path, checkpoint.EncodePartitionMetadata(topic)); err != nil {
			return false, err
		}
	case entry != nil && entry.Topic != topic:
		entry = nil // That was an earlier topic of the same name.
	}
	id.Partition.Topic = topic
	l := newLog(d, id)
	d.mu.Lock()
	twin := d.logs[id.Partition]
	if twin == nil {
		d.logs[id.Partition] = l
	}
	d.mu.Unlock()
	if twin != nil {
		return false, fmt.Errorf("%s and %s %w", twin.folder(), l.folder(), errSameDirectoryTwins)
	}
	return l.recover(entry, clean)
}

// hasRotted tells a garbled topic ID from that of a later topic of the same name, which would get
// the log set aside. IDs are random, so two that differ in one letter are the same one.
func hasRotted(topic, saved metadata.UUID) bool {
	got, want := checkpoint.EncodePartitionMetadata(topic), checkpoint.EncodePartitionMetadata(saved)
	wrong := 0
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			wrong++
		}
	}
	return wrong == 1
}
