package logstore

import (
	"errors"
	"os"
	"slices"

	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/logstore/internal/checkpoint"
)

// moveMarker is an empty file in the folder of a log, and so in its copy, while a move ends.
// If a disk fails then, the folder there keeps it, and so is known to be the stale one.
const moveMarker = "kontiki-moving"

// markMoving needs upkeepMu.
func (l *Log) markMoving() error {
	err := vfs.WriteFile(l.dir.disk, l.path(moveMarker), nil)
	if err == nil {
		l.moving, err = true, vfs.Sync(l.dir.disk, l.folder())
	}
	return l.dir.check(err)
}

// unmarkMoving says that this folder is the log. It needs upkeepMu. A marker that stays for want
// of a descriptor costs only caution at the next start; any other failure takes the directory offline.
func (l *Log) unmarkMoving() {
	d := l.dir
	if !l.moving || d.failure() != nil {
		return
	}
	folder, err := d.disk.OpenFile(l.folder(), os.O_RDONLY)
	if err == nil {
		err = errors.Join(ignoreMissing(d.disk.Remove(l.path(moveMarker))), folder.Sync(), folder.Close())
	}
	l.moving = d.check(err) != nil
}

// givesWayTo reports whether a move has left this copy of a log behind another.
// One that only stands in for a lost log proves nothing.
func (l *Log) givesWayTo(twin *Log) bool { return l.moving && !twin.moving && !twin.mayLackEnd }

// settleMoves deals with the logs whose moves were ending, once each is the only one of its partition.
// The copy that went on may be in a directory that is offline, so until that is back the log is too.
func (s *Store) settleMoves(twins map[ID]bool) {
	incomplete := len(s.OfflineDirs()) > 0
	for _, l := range s.Logs() {
		if !l.moving {
			continue
		}
		if !incomplete || twins[l.id] {
			l.unmarkMoving()
			continue
		}
		s.options.Logger.Error("leaving a log offline: it was being moved, and a newer copy may be in a directory that has failed", "log", l.folder())
		l.withhold()
	}
}

// withhold closes a log during Open, and keeps its entry in the checkpoint for a later start.
func (l *Log) withhold() {
	d, entry := l.dir, l.describe()
	l.mu.Lock()
	l.shut()
	l.mu.Unlock()
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.logs, l.id.Partition)
	d.withheld = append(d.withheld, entry)
}

// disown takes a withheld log out of the checkpoint, before another takes its folder's name.
func (d *directory) disown(id ID) error {
	return d.checkpointIf(func() bool {
		i := slices.IndexFunc(d.withheld, func(entry checkpoint.Log) bool { return folderOf(&entry) == id.folder() })
		if i >= 0 {
			d.withheld = slices.Concat(d.withheld[:i], d.withheld[i+1:])
			d.departed[id.folder()] = struct{}{}
			d.noteChange()
		}
		return i >= 0
	})
}
