package logstore

import (
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/logstore/internal/aborts"
	"github.com/kontiki-log/kontiki/logstore/internal/checkpoint"
	"github.com/kontiki-log/kontiki/logstore/internal/producers"
	"github.com/kontiki-log/kontiki/logstore/internal/segment"
)

// replayed is the state of a log's producers at some offset.
type replayed struct {
	table producers.Table
	bytes int64   // Read to get there from a snapshot.
	bad   []int64 // The snapshots that proved unusable.
	// missed bounds the damaged batches that it had to do without, or is nil.
	missed *checkpoint.Unseen
}

// replayProducers works out the producers as of an offset, from the latest good
// snapshot and the batches after it. It changes nothing.
func (l *Log) replayProducers(upTo int64) (replayed, error) {
	r := &replay{Log: l, from: upTo, upTo: upTo, settledTo: noLimit, pastHoles: true}
	err := r.run()
	return r.replayed, err
}

// replay goes through the batches below upTo, from the latest good snapshot that is not past from.
type replay struct {
	*Log
	from, upTo int64
	// settledTo is the high watermark: transactions that end below it are forgotten.
	settledTo int64
	onAbort   func(aborts.Entry) // It may be nil.
	// pastHoles makes it go on past known damage, where it would otherwise fail.
	pastHoles bool

	replayed
	earliestMillis, nowMillis int64
	checkedFrom               int64 // Recovery has just checked the CRCs from here on.
	spill                     []byte
}

func (r *replay) run() error {
	r.mu.Lock()
	if r.checkedFrom = noLimit; !r.dir.store.serving.Load() {
		r.checkedFrom = r.recovery.offset
	}
	snapshots := slices.Clone(r.snapshots)
	segments := slices.DeleteFunc(slices.Clone(r.segments[:r.segmentAt(r.upTo)+1]), func(s *logSegment) bool { return s.size == 0 })
	r.mu.Unlock()

	lifetime := time.Duration(r.dir.store.producerLifetime.Load())
	r.nowMillis = time.Now().UnixMilli()
	r.earliestMillis = r.nowMillis - max(0, lifetime-reloadGrace).Milliseconds()
	from, err := r.restoreProducers(&r.replayed, snapshots, r.from, r.seen)
	for i, s := range segments {
		if err != nil || from >= r.upTo || s.base >= r.upTo {
			break
		}
		if i+1 == len(segments) || segments[i+1].base > from {
			err = r.inspect(s, func(v *segment.View) error { return r.scan(v, from) })
		}
	}
	return err
}

func (r *replay) seen(timestamp int64) int64 {
	return min(max(timestamp, r.earliestMillis), r.nowMillis)
}

func (r *replay) scan(v *segment.View, from int64) error {
	if r.pastHoles {
		v.Past, v.OnSkip = noLimit, func(h segment.Hole) {
			if h.To > from && h.From < r.upTo {
				r.missed = joinUnseen(r.missed, &checkpoint.Unseen{From: h.From, To: h.To, Doubt: min(h.From, r.table.FirstUnstable(noLimit))})
			}
		}
	}
	scan, found, err := v.ScanAt(from)
	if err != nil {
		return err
	}
	defer scan.Close()
	for ; found && scan.Header.BaseOffset() < r.upTo; found = scan.Next() {
		b := scan.Header
		if b.IsControl() {
			b, err = scan.Borrow(&r.spill)
		} else if (b.ProducerID() != -1 || b.NextOffset() >= r.upTo) && b.BaseOffset() < r.checkedFrom {
			err = scan.Verify() // Or a flipped bit would end the replay early, or get a good CRC in a snapshot.
		}
		if err != nil || b.NextOffset() > r.upTo {
			return err
		}
		if abort, aborted := r.table.Record(b, r.seen(b.MaxTimestamp())); aborted && r.onAbort != nil {
			r.onAbort(abort)
		}
		if b.IsControl() && b.LastOffset() < r.settledTo {
			r.table.Settle(r.settledTo)
		}
		if r.bytes += int64(b.Size()); b.NextOffset() == r.upTo {
			break
		}
	}
	return scan.Err()
}

// restoreProducers loads the latest good snapshot up to an offset, and returns its offset, or 0.
func (l *Log) restoreProducers(r *replayed, snapshots []int64, upTo int64, seen func(int64) int64) (int64, error) {
	for _, offset := range slices.Backward(snapshots) {
		if offset > upTo {
			continue
		}
		path := l.pathAt(offset, producers.SnapshotSuffix)
		data, err := vfs.ReadFile(l.dir.disk, path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return 0, err
		}
		if r.table, err = producers.Restore(data, offset, seen); err == nil {
			return offset, nil
		}
		l.dir.logger.Warn("rebuilding an unusable producer snapshot from the log", "file", path, "reason", err)
		r.bad = append(r.bad, offset)
	}
	return 0, nil
}
