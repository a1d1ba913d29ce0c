package logstore

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/logstore/internal/segment"
	"github.com/kontiki-log/kontiki/metadata"
)

const (
	// writebackBytes is how much a log writes before the kernel is told to start on it.
	writebackBytes = 8 << 20
	// flushBytes is how much a log writes before it is flushed, which bounds what
	// recovery has to check.
	flushBytes = 64 << 20
	// leapOffsets is the largest gap that a segment may start with. Each starts at
	// the end of the last, so that recovery can see a lost tail; but a gap too long
	// for an index entry has to fall between two segments.
	leapOffsets = segment.Leap
)

// Appended says where a batch is.
type Appended struct {
	First, Next Offset
	// Timestamp is the batch's largest.
	Timestamp int64
	// Duplicate says that the batch was a retry. The other fields describe the original.
	Duplicate bool
}

// Append writes a validated batch as its leader, and gives it its offsets and epoch in place.
// A batch with a producer but no sequence is a coordinator's own, and is never a retry.
// version is the request's transaction version, or 0 if it has none. From version 2 on, a
// producer that the log does not know must begin at sequence 0 (KIP-890).
func (l *Log) Append(b batch.Batch, version int16, epoch metadata.LeaderEpoch, now time.Time) (Appended, error) {
	if err := l.syncReset(); err != nil {
		return Appended{}, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.usable(); err != nil {
		return Appended{}, err
	}
	original, duplicate, err := l.producers.Check(b, version)
	if duplicate {
		last := Offset(original.LastOffset)
		return Appended{last - Offset(original.OffsetDelta), last + 1, original.Timestamp, true}, nil
	}
	// The batches behind a refused one are out of sequence, but should hear of the cause.
	if err := cmp.Or(l.admit(producing), err); err != nil {
		return Appended{}, err
	}
	if limit := l.config.Value().SegmentBytes; int64(len(b)) > limit {
		return Appended{}, fmt.Errorf("%w: it has %d bytes, and segment.bytes is %d", ErrBatchLargerThanSegment, len(b), limit)
	}
	return l.appendAsLeader(b, epoch, now)
}

// appendAsLeader needs mu.
func (l *Log) appendAsLeader(b batch.Batch, epoch metadata.LeaderEpoch, now time.Time) (Appended, error) {
	if epoch < l.epochs.last() {
		return Appended{}, fmt.Errorf("%w: leader epoch %d cannot follow %d", errOutOfOrderBatch, epoch, l.epochs.last())
	}
	b.Assign(l.end.Load(), int32(epoch))
	if _, err := l.appendRun(b, now); err != nil {
		return Appended{}, err
	}
	return Appended{First: Offset(b.BaseOffset()), Next: l.End(), Timestamp: b.MaxTimestamp()}, nil
}

// AppendReplicated writes batches fetched from the leader as they are. It ignores
// an incomplete last batch, and stops at one from an epoch after maxEpoch, which
// the leader wrote after a truncation while it was sending (KAFKA-18723). If a
// batch is corrupt or out of order, nothing is written.
func (l *Log) AppendReplicated(data []byte, maxEpoch metadata.LeaderEpoch, now time.Time) error {
	data, err := replicable(data, l.LastBatchEpoch(), maxEpoch)
	if err != nil || len(data) == 0 {
		return err
	}
	if first, end := batch.Batch(data), l.end.Load(); first.BaseOffset() < end {
		if l.Start() != Offset(end) || first.NextOffset() <= end {
			return fmt.Errorf("%w: it starts at offset %d, and %v ends at %d", errOutOfOrderBatch, first.BaseOffset(), l.id, end)
		}
		// This empty log was restarted at the leader's start, which is inside a batch.
		if err := l.Reset(Offset(first.BaseOffset()), nil); err != nil {
			return err
		}
	}
	for len(data) > 0 {
		if data, err = l.appendReplicatedRun(data, now); err != nil {
			return err
		}
	}
	return nil
}

// replicable returns the leading batches that are to be written.
func replicable(data []byte, epoch, maxEpoch metadata.LeaderEpoch) ([]byte, error) {
	var next int64
	for rest := data; ; {
		b, after, err := batch.Next(rest)
		if len(rest) == 0 || errors.Is(err, batch.ErrShort) || err == nil && metadata.LeaderEpoch(b.LeaderEpoch()) > maxEpoch {
			return data[:len(data)-len(rest)], nil
		}
		if err == nil {
			err = b.CheckCRC()
		}
		if err != nil {
			return nil, err
		}
		span := b.LastOffset() - b.BaseOffset()
		if b.BaseOffset() < next || span < 0 || span >= leapOffsets || b.NextOffset() <= b.BaseOffset() || metadata.LeaderEpoch(b.LeaderEpoch()) < epoch {
			return nil, fmt.Errorf("%w: offsets %d to %d of leader epoch %d cannot follow offset %d of epoch %d",
				errOutOfOrderBatch, b.BaseOffset(), b.LastOffset(), b.LeaderEpoch(), next-1, epoch)
		}
		next, epoch, rest = b.NextOffset(), metadata.LeaderEpoch(b.LeaderEpoch()), after
	}
}

func (l *Log) appendReplicatedRun(data []byte, now time.Time) (rest []byte, err error) {
	if err := l.syncReset(); err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	class := following
	if onlyMarkers(data) {
		class = coordinating
	}
	if err := cmp.Or(l.usable(), l.admit(class)); err != nil {
		return nil, err
	}
	return l.appendRun(data, now)
}

func onlyMarkers(run []byte) bool {
	for len(run) > 0 && batch.Batch(run).IsControl() {
		run = run[batch.Batch(run).Size():]
	}
	return len(run) == 0
}

// appendRun writes, at once, as many of the batches as belong in one segment.
func (l *Log) appendRun(data []byte, now time.Time) (rest []byte, err error) {
	c := l.config.Value()
	n := l.fitting(data, &c, now)
	if n == 0 {
		base := l.end.Load()
		if first := batch.Batch(data).BaseOffset(); first-base > leapOffsets {
			base = first
		}
		if err := l.roll(base, now); err != nil {
			return nil, err
		}
		n = l.fitting(data, &c, now)
	}
	s := l.active()
	if err := l.write(s, data[:n], &c); err != nil {
		return nil, err
	}
	if s.size == 0 && c.MaxCompactionLag != noLimit {
		l.nominate(now.UnixMilli() + min(c.MaxCompactionLag, leastRollAge).Milliseconds())
	}
	l.account(s, data[:n], &c, now)
	if s.index.WriteDue() {
		// The entries stay in memory if descriptors or space have run out.
		if err := l.dir.check(l.view(s).WriteIndex()); err != nil && !transient(err) {
			return nil, err
		}
	}
	return data[n:], nil
}

// fitting counts the bytes of the leading batches that the active segment can take.
func (l *Log) fitting(data []byte, c *config.Topic, now time.Time) int {
	s := l.active()
	maxAgeMillis := c.SegmentAge.Milliseconds() - int64(float64(l.jitter)*float64(min(c.SegmentJitter, c.SegmentAge).Milliseconds()))
	firstTimestamp, room, next := s.index.FirstTimestamp, s.index.Room(c.SegmentIndexBytes), l.end.Load()
	n := 0
	for ; n < len(data); room-- {
		b := batch.Batch(data[n:])
		if b.BaseOffset()-next > leapOffsets || !segment.Fits(s.base, b.LastOffset()) {
			break
		}
		if size := s.size + int64(n); size == 0 {
			firstTimestamp, l.activeSinceMillis = b.MaxTimestamp(), now.UnixMilli()
		} else {
			ageMillis := b.MaxTimestamp() - firstTimestamp
			if firstTimestamp < 0 {
				ageMillis = now.UnixMilli() - l.activeSinceMillis
			}
			if size+int64(b.Size()) > min(c.SegmentBytes, math.MaxInt32) || ageMillis > maxAgeMillis || room <= 0 {
				break
			}
		}
		n, next = n+b.Size(), b.NextOffset()
	}
	return n
}

func (l *Log) write(s *logSegment, run []byte, c *config.Topic) error {
	if s.file == nil {
		if err := l.createFile(s); err != nil {
			return err
		}
	}
	if err := s.file.Pin(); err != nil {
		return l.dir.check(err)
	}
	defer s.file.Unpin()
	if s.size == 0 && c.Preallocate {
		if err := l.preallocate(s, c.SegmentBytes); err != nil {
			return err
		}
	}
	if err := l.witnessRun(run); err != nil {
		return err
	}
	return l.writeRun(s, run)
}

// account brings memory up to date with batches just written.
func (l *Log) account(s *logSegment, run []byte, c *config.Topic, now time.Time) {
	if l.tail == nil {
		l.tail = &tail{from: l.end.Load(), writtenBack: s.size}
	}
	for rest := run; len(rest) > 0; {
		b := batch.Batch(rest)
		s.index.Add(s.base, b, s.size, c.IndexIntervalBytes)
		l.tail.add(s.base, b.LastOffset(), s.size)
		if abort, aborted := l.producers.Record(b[:b.Size()], now.UnixMilli()); aborted {
			s.noteAbort(abort)
		}
		if l.epochs.observe(metadata.LeaderEpoch(b.LeaderEpoch()), b.BaseOffset()) {
			l.epochFileStale = true
		}
		s.size += int64(b.Size())
		rest = rest[b.Size():]
	}
	l.settle()
	l.end.Store(s.index.Next)

	written := int64(len(run))
	l.size += written
	l.unsnappedBytes += written
	l.unflushedBytes += written
	l.queueFlush()
	l.startFlushTimer(c.FlushInterval)
	if l.unflushedBytes >= flushBytes && l.unflushedBytes-written < flushBytes {
		l.dir.flushSoon(l)
	} else if waiting := s.size - l.tail.writtenBack; waiting >= writebackBytes {
		// Whole pages only: an append to a page under write-back may have to wait.
		upTo := s.size &^ (1<<20 - 1)
		l.dir.writeBackSoon(stretch{s.file, l.tail.writtenBack, upTo - l.tail.writtenBack})
		l.tail.writtenBack = upTo
	}
}

// roll closes the active segment and starts one at base. It needs mu. If it
// fails for want of descriptors or space, the active segment stays so.
func (l *Log) roll(base int64, now time.Time) error {
	old := l.active()
	if old.file == nil {
		if err := l.createFile(old); err != nil {
			return err
		}
	}
	if err := l.releaseUnused(old); err != nil {
		return err
	}
	if err := l.makeLossVisible(base); err != nil {
		return l.dir.check(err)
	}
	old.index.IndexPeak()
	if err := l.view(old).WriteIndex(); err != nil {
		return l.dir.check(err)
	}
	old.index.DropBuffers()
	if err := l.writeSnapshot(base, l.producers.Snapshot()); err != nil {
		return err
	}
	l.noteSnapshot(base)
	l.unsnappedBytes = 0
	next := emptySegment(base)
	if err := l.createFile(next); err != nil {
		return err
	}
	l.segments = append(l.segments, next)
	l.end.Store(base)
	l.tail, l.activeSinceMillis = nil, now.UnixMilli()
	l.queueFlush()
	l.dir.flushSoon(l)
	return nil
}

// makeLossVisible syncs, before a roll, what recovery could not tell was missing.
func (l *Log) makeLossVisible(base int64) error {
	switch {
	case base-l.synced > leapOffsets: // So long a hole would pass for a leap.
		return errors.Join(syncFiles(l.unsyncedFiles()), vfs.Sync(l.dir.disk, l.folder()))
	case len(l.segments) == 1 && l.recovery.position == 0: // A lost first segment would pass for retention.
		return vfs.Sync(l.dir.disk, l.folder())
	}
	return nil
}
