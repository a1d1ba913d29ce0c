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
	"github.com/kontiki-log/kontiki/internal/vfs/ballast"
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
	// First is the offset of its first record, and Next the one after its last.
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

// appendRun writes, at once, as many of the batches as belong in one segment, and rolls first if none does.
// Leaders and followers both append through it. It needs mu.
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

// write readies a segment for a run of batches, and writes them. It needs mu.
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

// writeRun writes batches at the end of a pinned segment, or leaves it as it was. It needs mu.
func (l *Log) writeRun(s *logSegment, run []byte) error {
	d := l.dir
	_, err := s.file.WriteAt(run, s.size)
	if err != nil && vfs.NoSpace(err) && (metadata.IsInternalTopic(l.id.Name) || onlyMarkers(run)) {
		err = d.space.ballast.Retry(ballast.Half, func() error {
			_, err := s.file.WriteAt(run, s.size)
			return err
		})
	}
	if err == nil {
		d.charge(int64(len(run)))
		return nil
	}
	if vfs.NoSpace(err) {
		// The count that came with the error may be short. Unless the cut is durable, a
		// crash could bring back refused batches among those that take their place.
		if undo := errors.Join(s.file.Truncate(s.size), s.file.Sync()); undo != nil {
			return d.fail(errors.Join(err, undo))
		}
	}
	return d.check(err)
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
