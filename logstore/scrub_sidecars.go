package logstore

import (
	"bytes"
	"errors"
	"slices"

	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/logstore/internal/checkpoint"
	"github.com/kontiki-log/kontiki/logstore/internal/fdcache"
	"github.com/kontiki-log/kontiki/logstore/internal/producers"
	"github.com/kontiki-log/kontiki/logstore/internal/segment"
)

// scrubSidecars rebuilds the log's small files where they are wrong, while what they are made from is there.
func (l *Log) scrubSidecars() error {
	l.upkeepMu.Lock()
	defer l.upkeepMu.Unlock()
	l.mu.Lock()
	err, epochFile, written := l.usable(), l.epochFile(), !l.epochFileStale && len(l.epochs.written) > 0
	snapshots := slices.Clone(l.snapshots)
	l.mu.Unlock()
	if err != nil {
		return err
	}
	if written && l.differs(checkpoint.EpochFile, epochFile) {
		l.mu.Lock()
		l.epochFileStale = true
		l.queueFlush()
		l.mu.Unlock()
	}
	if want := checkpoint.EncodePartitionMetadata(l.id.Partition.Topic); l.differs(checkpoint.PartitionMetadataFile, want) {
		err = l.dir.check(vfs.WriteAtomic(l.dir.disk, l.path(checkpoint.PartitionMetadataFile), want))
	}
	for _, offset := range snapshots {
		err = errors.Join(err, l.scrubSnapshot(offset))
	}
	return errors.Join(err, l.seeUnseen())
}

func (l *Log) differs(name string, want []byte) bool {
	data, err := vfs.ReadFile(l.dir.disk, l.path(name))
	if bytes.Equal(data, want) || fdcache.Exhausted(err) {
		return false
	}
	l.dir.logger.Warn("rebuilding a file that did not match its log", "file", l.path(name))
	return true
}

// scrubSnapshot needs upkeepMu.
func (l *Log) scrubSnapshot(offset int64) error {
	path := l.pathAt(offset, producers.SnapshotSuffix)
	data, err := vfs.ReadFile(l.dir.disk, path)
	if ignoreMissing(err) != nil && !segment.Unreadable(err) {
		return err
	}
	if _, err := producers.Restore(data, offset, func(millis int64) int64 { return millis }); err == nil {
		return nil
	}
	state, err := l.replayProducers(offset)
	if err != nil || state.missed != nil {
		return err
	}
	return l.dir.check(vfs.WriteAtomic(l.dir.disk, path, state.table.Snapshot()))
}

// scrubAborts checks the abort index of the segment that holds an offset.
func (l *Log) scrubAborts(offset int64) error {
	l.upkeepMu.Lock()
	defer l.upkeepMu.Unlock()
	l.mu.Lock()
	s := l.segments[l.segmentAt(offset)]
	s.aborts.Shed()
	s.aborts.Shed() // The first only notes that nobody has asked since.
	l.mu.Unlock()
	return l.loadAborts(s)
}
