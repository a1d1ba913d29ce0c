package logstore

import "slices"

// DirUsage is what one log directory holds.
type DirUsage struct {
	Path string
	// Err is why the directory is offline. The other fields are then empty.
	Err error
	// Logs are by name and partition.
	Logs []*Log
	// Futures are on their way here from other directories.
	Futures []Future
	// Cordoned says that it is to get no new log.
	Cordoned bool
	// TotalBytes and UsableBytes are those of its file system, or -1 if that does not tell.
	TotalBytes, UsableBytes int64
}

// Usage describes each log directory, in the order of Options.Dirs.
func (s *Store) Usage() []DirUsage {
	logs, futures := make([][]*Log, len(s.dirs)), make([][]Future, len(s.dirs))
	s.mu.Lock() // So that a log that moves is seen either before or after.
	for i, d := range s.dirs {
		logs[i], futures[i] = d.list(), s.mover.futuresIn(d)
	}
	s.mu.Unlock()
	all := make([]DirUsage, len(s.dirs))
	for i, d := range s.dirs {
		all[i] = DirUsage{Path: d.path, Err: d.failure(), TotalBytes: -1, UsableBytes: -1}
		if all[i].Err != nil {
			continue
		}
		all[i].Logs, all[i].Futures, all[i].Cordoned = logs[i], futures[i], d.cordoned.Load()
		slices.SortFunc(all[i].Logs, compareLogs)
		if disk, err := d.disk.Space(d.path); err == nil {
			all[i].TotalBytes, all[i].UsableBytes = disk.TotalBytes, disk.UsableBytes
		}
	}
	return all
}
