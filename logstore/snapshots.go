package logstore

import (
	"slices"
	"time"

	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/logstore/internal/producers"
)

const (
	// snapshotBytes is how much of a log is worth a snapshot to avoid replaying.
	snapshotBytes = 256 << 10
	// spareSnapshots is how many are kept besides those at the starts of segments.
	// With two, a short truncation has a short replay.
	spareSnapshots = 2
	// reloadGrace is how long a producer that was read back from disk lives at
	// least. Only its records' timestamps are known, and those may be old though
	// it is about to retry.
	reloadGrace = time.Hour
)

func (l *Log) writeSnapshot(offset int64, data []byte) error {
	err := vfs.WriteFile(l.dir.disk, l.pathAt(offset, producers.SnapshotSuffix), data)
	if vfs.NoSpace(err) {
		_ = l.removeFiles(offset, producers.SnapshotSuffix) // A torn one would only be rebuilt.
	}
	return l.dir.check(err)
}

// noteSnapshot needs mu.
func (l *Log) noteSnapshot(offset int64) {
	if i, known := slices.BinarySearch(l.snapshots, offset); !known {
		l.snapshots = slices.Insert(l.snapshots, i, offset)
	}
}

// unlistSnapshots forgets the snapshots that are unwanted, and returns them. It needs mu.
func (l *Log) unlistSnapshots(unwanted func(offset int64) bool) (unlisted []int64) {
	l.snapshots = slices.DeleteFunc(l.snapshots, func(offset int64) bool {
		if unwanted(offset) {
			unlisted = append(unlisted, offset)
			return true
		}
		return false
	})
	return unlisted
}

// unlistSpentSnapshots needs mu.
func (l *Log) unlistSpentSnapshots() []int64 {
	if len(l.snapshots) == 0 {
		return nil
	}
	recent := l.snapshots[max(0, len(l.snapshots)-spareSnapshots)]
	return l.unlistSnapshots(func(offset int64) bool {
		return offset < l.segments[0].base || offset < recent && l.segments[l.segmentAt(offset)].base != offset
	})
}

func (l *Log) removeSnapshots(offsets []int64) error {
	for _, offset := range offsets {
		if err := l.removeFiles(offset, producers.SnapshotSuffix); err != nil {
			return err
		}
	}
	return nil
}
