package logstore

import (
	"errors"
	"slices"
	"time"

	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/logstore/internal/segment"
)

// enforceRetention removes the segments that have had their time, and forgets
// idle producers. One flush and one checkpoint serve all the logs.
func (d *directory) enforceRetention(now time.Time) error { return d.retain(d.list(), now) }

func (d *directory) retain(logs []*Log, now time.Time) error {
	var spent []*Log
	for _, l := range logs {
		before := l.Start()
		hasSpent, err := l.expire(now)
		if errors.Is(err, ErrOffline) {
			return err
		} else if err != nil && !errors.Is(err, ErrClosed) && !errors.Is(err, ErrDiskFull) {
			d.logger.Warn("cannot apply retention", "log", l.id, "error", err)
		}
		if hasSpent {
			spent = append(spent, l)
		}
		if notify := d.store.options.OnStartChange; notify != nil && l.Start() > before {
			notify(l)
		}
	}
	if len(spent) == 0 {
		return nil
	}
	if err := d.flush(spent, false); err != nil {
		return err
	}
	// The new starts are durable before any file goes, or a crash would leave what
	// looks like damage.
	removals := make([]removal, len(spent))
	for i, l := range spent {
		removals[i] = l.planRemoval(d)
	}
	if err := d.checkpoint(); err != nil {
		return err
	}
	for _, r := range removals {
		if err := r.apply(); err != nil {
			return err
		}
	}
	return nil
}

// expire moves the start past the segments that retention no longer wants, and
// reports whether any segment lies wholly before the start.
func (l *Log) expire(now time.Time) (hasSpent bool, err error) {
	l.upkeepMu.Lock()
	defer l.upkeepMu.Unlock()
	l.mu.Lock()
	l.producers.Expire(now.Add(-time.Duration(l.dir.store.producerLifetime.Load())).UnixMilli())
	for _, s := range l.segments {
		s.aborts.Shed()
	}
	err = l.usable()
	c, keepFrom, configured := l.config.Value(), l.keepFrom, l.configured
	l.mu.Unlock()
	if err != nil || !configured {
		return false, err
	}
	if !c.Delete || c.Held {
		c.RetentionBytes, c.RetentionAge = -1, -1
	}

	var freed int64
	for i := 0; ; i++ {
		s, size, end, total := l.committedSegment(i)
		if s == nil {
			return i > 0, nil
		}
		expired := size == 0 && c.Delete || end <= l.start.Load() || c.RetentionBytes >= 0 && total-freed-size >= c.RetentionBytes
		if !expired && c.RetentionAge >= 0 {
			_, newest, err := l.timesOf(s)
			if err != nil {
				return i > 0, err
			}
			expired = now.UnixMilli()-newest > c.RetentionAge.Milliseconds()
		}
		if !expired {
			return i > 0, nil
		}
		if passed, err := l.passSegment(s, end, keepFrom, now); !passed {
			return i > 0, err
		}
		freed += size
	}
}

// committedSegment returns the i'th segment, with its size, its end and the size
// of the log, if it lies wholly below the high watermark.
func (l *Log) committedSegment(i int) (s *logSegment, size, end, total int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s, end = l.segments[i], l.endOf(i)
	if end > l.highWatermark.Load() || s == l.active() && s.size == 0 {
		return nil, 0, 0, 0
	}
	return s, s.size, end, l.size
}

// passSegment moves the start to the end of a segment, unless that has grown since it was judged,
// or must be kept by the settings of then or of now.
func (l *Log) passSegment(s *logSegment, end, keepFrom int64, now time.Time) (passed bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if end > l.highWatermark.Load() || s.index != nil && s.index.Next > end {
		return false, nil
	}
	if s == l.active() {
		if err := l.roll(end, now); err != nil {
			return false, err
		}
	}
	if end > max(min(keepFrom, l.keepFrom), l.start.Load()) {
		return false, nil
	}
	l.advanceStart(end)
	return true, nil
}

// removal is the segments of a log that lie wholly before an offset.
type removal struct {
	log     *Log
	history uint32
	before  int64
}

// planRemoval plans none for a log that has left d, whose checkpoint no longer counts for it,
// or that has been deleted: its folder's name may be another log's by now.
func (l *Log) planRemoval(d *directory) removal {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.dir != d || l.closed {
		return removal{log: l}
	}
	return removal{l, l.history.Load(), min(l.start.Load(), l.recovery.segment)}
}

// apply unlists the segments and removes their files. Ranges that are out stay valid.
func (r removal) apply() error {
	l := r.log
	l.upkeepMu.Lock()
	defer l.upkeepMu.Unlock()
	if l.history.Load() != r.history {
		return nil
	}
	l.mu.Lock()
	n := l.segmentAt(r.before)
	spent := l.segments[:n]
	l.segments = slices.Clone(l.segments[n:])
	for _, s := range spent {
		l.size -= s.size
		s.retire()
	}
	l.epochs.written = slices.Delete(l.epochs.written, 0, max(0, l.epochs.before(l.segments[0].base)-1))
	snapshots, delay := l.unlistSpentSnapshots(), l.config.Value().FileDeleteDelay
	l.nominate(0) // Its dirty ratio has changed.
	l.mu.Unlock()
	l.dir.noteChange()
	for _, s := range spent {
		if err := l.deleteSegment(s.base, delay); err != nil {
			return err
		}
	}
	return l.removeSnapshots(snapshots)
}

// deleteSegment removes the files of a segment that retention or compaction has
// unlisted. No reader needs the delay: a Range keeps its file open. A full disk cannot afford it.
func (l *Log) deleteSegment(base int64, delay time.Duration) error {
	if delay > 0 && !l.dir.full() {
		d, path := l.dir, l.pathAt(base, segment.LogSuffix)
		if err := ignoreMissing(d.disk.Rename(path, path+deletedEnding)); err != nil && !vfs.NoSpace(err) {
			return d.check(err)
		}
		time.AfterFunc(delay, func() { d.removeSoon(path + deletedEnding) })
	}
	return l.removeFiles(base, segmentSuffixes...)
}
