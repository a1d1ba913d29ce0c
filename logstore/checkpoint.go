package logstore

import (
	"crypto/sha256"
	"maps"
	"path/filepath"
	"slices"

	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/logstore/internal/aborts"
	"github.com/kontiki-log/kontiki/logstore/internal/checkpoint"
	"github.com/kontiki-log/kontiki/metadata"
)

// checkpointIf checkpoints if a condition holds under mu.
func (d *directory) checkpointIf(needed func() bool) error {
	d.mu.Lock()
	need := needed()
	d.mu.Unlock()
	if !need {
		return nil
	}
	return d.checkpoint()
}

// checkpoint makes durable every change noted so far. Concurrent callers share a write.
func (d *directory) checkpoint() error {
	d.checkpointMu.Lock()
	defer d.checkpointMu.Unlock()
	if d.sealed || !d.changed.Swap(false) {
		return d.failure()
	}
	err := d.writeCheckpoint(checkpoint.State{CleanEpoch: metadata.NoBrokerEpoch})
	if err != nil {
		d.noteChange()
	}
	return err
}

// writeCheckpoint completes a state with the logs, and writes it. It needs checkpointMu.
func (d *directory) writeCheckpoint(state checkpoint.State) error {
	if err := d.writeState(&state, (*Log).describe); err != nil {
		return err
	}
	for i, file := range checkpoint.OffsetFiles {
		if err := d.replaceIfChanged(file.Name, file.Encode(state), &d.offsetFiles[i]); err != nil {
			return err
		}
	}
	return nil
}

// writeState writes the files that recovery believes. If it lacks only space or
// descriptors, checkpoint.StateFile is as it was.
func (d *directory) writeState(state *checkpoint.State, describe func(*Log) checkpoint.Log) error {
	d.mu.Lock()
	logs, departed := slices.Collect(maps.Values(d.logs)), slices.Collect(maps.Keys(d.departed))
	withheld, arriving := d.withheld, d.arriving
	d.mu.Unlock()
	slices.SortFunc(logs, compareLogs)
	state.Logs = make([]checkpoint.Log, len(logs))
	for i, l := range logs {
		state.Logs[i] = describe(l)
	}
	state.Logs = append(state.Logs, withheld...)
	if arriving != nil {
		state.Logs = append(state.Logs, *arriving)
	}
	if err := d.failure(); err != nil {
		return err
	}
	if len(departed) > 0 {
		if err := d.handle.Sync(); err != nil {
			return d.check(err)
		}
	}
	if err := d.replaceIfChanged(checkpoint.StartsFile, state.Starts().Encode(), &d.starts); err != nil {
		return err
	}
	if err := d.replace(checkpoint.StateFile, state.Encode()); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, id := range departed {
		delete(d.departed, id)
	}
	return nil
}

// replace is vfs.WriteAtomic that needs no descriptor once the file has its name.
func (d *directory) replace(name string, data []byte) error {
	err := vfs.Replace(d.disk, filepath.Join(d.path, name), data)
	if err == nil {
		err = d.handle.Sync()
	}
	return d.check(err)
}

func (d *directory) replaceIfChanged(name string, data []byte, held *[sha256.Size]byte) error {
	sum := sha256.Sum256(data)
	if sum == *held {
		return nil
	}
	err := d.replace(name, data)
	if err == nil {
		*held = sum
	}
	return err
}

// describe is the log's entry in a checkpoint.
func (l *Log) describe() checkpoint.Log {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.checkpointedHW = max(l.checkpointedHW, l.highWatermark.Load())
	entry := checkpoint.Log{
		Name: l.id.Name, Topic: l.id.Partition.Topic, Partition: l.id.Partition.Index,
		Start: max(l.start.Load(), l.startBeforeCut), HighWatermark: l.highWatermark.Load(), RecoveryPoint: l.recovery.offset,
		CleanedTo: l.compaction.cleanedTo, DeleteHorizon: l.compaction.horizon, Ending: l.producers.HasEnding(), Unseen: l.unseen,
		Epochs: storedEpochs(l.epochs.written[:l.epochs.before(l.recovery.offset)]),
	}
	last := l.segmentAt(l.recovery.segment)
	for _, s := range l.segments[:last] {
		entry.Segments = append(entry.Segments, storedSegment(s, s.size, s.aborts.Seal()))
	}
	entry.Segments = append(entry.Segments, storedSegment(l.segments[last], l.recovery.position, l.segments[last].syncedAborts()))
	return entry
}

func storedSegment(s *logSegment, size int64, seal aborts.Seal) checkpoint.Segment {
	return checkpoint.Segment{
		Base: s.base, Size: size, Aborts: seal.Count, AbortsCRC: seal.CRC, OldestAborted: seal.Oldest, Holes: storedHoles(s.holes, size),
	}
}
