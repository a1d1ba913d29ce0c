package logstore

import (
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/logstore/internal/checkpoint"
	"github.com/kontiki-log/kontiki/logstore/internal/segment"
)

// syncRemovals makes durable what a killed process had cut, removed or renamed. Recovery
// cannot see that any of it is unsynced, and a power cut would undo it under new batches.
func (d *directory) syncRemovals(entries []fs.DirEntry, known map[ID]*checkpoint.Log) error {
	var logs []ID
	for _, entry := range entries {
		if id, ok := parseFolder(entry.Name()); ok {
			logs = append(logs, id)
		}
	}
	if 2*len(logs) > maxSeparateSyncs {
		return d.handle.SyncFS()
	}
	err := shareOut(len(logs), d.store.options.RecoveryThreads, func(i int) error {
		return d.syncEnd(filepath.Join(d.path, logs[i].String()), known[logs[i]])
	})
	if err != nil || len(entries) == 0 {
		return err
	}
	return d.handle.Sync()
}

// syncEnd syncs a folder and its last segment, which alone is ever cut short. The others
// from the recovery point on go too, or a power cut could leave a hole before it.
func (d *directory) syncEnd(folder string, entry *checkpoint.Log) error {
	files, err := d.disk.ReadDir(folder)
	if err != nil {
		return ignoreForeign(err)
	}
	for _, file := range slices.Backward(files) {
		base, suffix, ok := segment.ParseName(file.Name())
		if !ok || suffix != segment.LogSuffix {
			continue
		}
		if err := vfs.Sync(d.disk, filepath.Join(folder, file.Name())); err != nil {
			return ignoreForeign(err)
		}
		if entry != nil && len(entry.Segments) > 0 && base <= entry.Segments[len(entry.Segments)-1].Base {
			break
		}
	}
	return vfs.Sync(d.disk, folder)
}
