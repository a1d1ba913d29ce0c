package logstore

import (
	"cmp"
	"errors"
	"os"
	"slices"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/logstore/internal/checkpoint"
	"github.com/kontiki-log/kontiki/logstore/internal/segment"
	"github.com/kontiki-log/kontiki/metadata"
)

// missingSegments lists the synced segments that have no file, though a later one has.
func missingSegments(saved *checkpoint.Log, present []int64) (missing []int64) {
	for _, s := range saved.Segments {
		if i, found := slices.BinarySearch(present, s.Base); !found && i < len(present) && s.Size > 0 && saved.Start < saved.RecoveryPoint {
			missing = append(missing, s.Base)
		}
	}
	return missing
}

// restoreMissingSegments gives each an empty file, in which the check then finds its hole.
func (r *recovery) restoreMissingSegments() error {
	var present []int64
	for _, s := range r.segments {
		present = append(present, s.base)
	}
	for _, base := range missingSegments(&r.saved, present) {
		file, err := r.dir.disk.OpenFile(r.pathAt(base, segment.LogSuffix), os.O_WRONLY|os.O_CREATE)
		if err != nil {
			return err
		}
		if err := errors.Join(file.Close(), r.addSegment(base)); err != nil {
			return err
		}
		r.altered = true
	}
	slices.SortFunc(r.segments, func(a, b *logSegment) int { return cmp.Compare(a.base, b.base) })
	return nil
}

// checkAgainst returns a check of a segment by what a checkpoint says of its log.
func checkAgainst(saved *checkpoint.Log, v *segment.View) *segment.Check {
	c := &segment.Check{View: v, Next: v.Base, Epoch: -1}
	v.EpochsEnd = saved.RecoveryPoint
	for _, e := range saved.Epochs {
		v.Epochs = append(v.Epochs, segment.EpochStart{Epoch: int32(e.Epoch), Offset: e.Offset})
	}
	i, listed := slices.BinarySearchFunc(saved.Segments, v.Base, func(s checkpoint.Segment, base int64) int { return cmp.Compare(s.Base, base) })
	switch {
	case !listed:
	case i+1 == len(saved.Segments):
		c.SureSize, c.SureEnd = saved.Segments[i].Size, saved.RecoveryPoint
	case v.Size <= saved.Segments[i].Size: // Else a repair has replaced it.
		c.SureSize, c.SureEnd = saved.Segments[i].Size, saved.Segments[i+1].Base
	}
	return c
}

// endsLog reports whether a hole is where the log must end: nothing says what it
// held, or it lies past the recovery point and looks like a torn write.
func endsLog(c *segment.Check, h segment.Hole, recoveryPoint int64) bool {
	return h.To == h.From && c.End == 0 || h.To > h.From && h.From >= recoveryPoint && c.LooksTorn(h)
}

// checkFrom checks and indexes every batch after a point. It cuts the log at a torn
// tail, and keeps any other damage as a hole, with the batches that follow it.
func (r *recovery) checkFrom(p point) error {
	first := r.segmentAt(p.segment)
	left, unchecked := &r.dir.store.options.Progress.segmentsLeft, int64(len(r.segments)-first)
	left.Add(unchecked)
	defer func() { left.Add(-unchecked) }()
	for i := first; i < len(r.segments); i++ {
		s, position := r.segments[i], p.position
		if i > first {
			r.segments[i-1].index.IndexPeak()
			s.index, position = segment.NewIndex(s.base), 0
		}
		err := r.checkSegment(i, position)
		unchecked--
		left.Add(-1)
		if bad, ok := errors.AsType[*segment.CorruptionError](err); ok {
			return r.cut(i, bad)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (r *recovery) checkSegment(i int, position int64) error {
	s, last := r.segments[i], i+1 == len(r.segments)
	if position == s.size && (last || r.segments[i+1].base == s.index.Next) {
		return nil
	}
	if err := s.file.Pin(); err != nil {
		return err
	}
	defer s.file.Unpin()
	c, interval := checkAgainst(&r.saved, r.view(s)), r.indexInterval()
	c.Next, c.Epoch = s.index.Next, int32(max(r.epochs.last(), r.leastEpoch))
	c.Witnesses = r.witnesses
	defer func() { r.leastEpoch = metadata.LeaderEpoch(c.Epoch) }()
	if !last {
		c.End = r.segments[i+1].base
		if next := r.segments[i+1]; next.file.Pin() == nil { // Its own check meets the error again.
			c.EpochsAfter = r.view(next).FirstEpochs()
			next.file.Unpin()
		}
	}
	c.OnBatch = func(b batch.Batch, position int64) {
		r.noteBatch(i, b, position)
		s.index.Add(s.base, b, position, interval)
		r.epochs.observe(metadata.LeaderEpoch(b.LeaderEpoch()), b.BaseOffset())
		r.sawMarker = r.sawMarker || b.IsControl()
		r.checkedBytes += int64(b.Size())
		r.dir.store.options.Progress.bytesChecked.Add(int64(b.Size()))
	}
	c.OnHole = func(h segment.Hole) error {
		switch {
		case endsLog(c, h, r.saved.RecoveryPoint):
			return &segment.CorruptionError{File: s.file.Path(), Position: h.Position, Reason: h.Cause}
		case h.To == h.From:
			return r.dropSurplus(s, h)
		}
		return r.keepHole(s, h, c.SureSize)
	}
	return c.Run(position)
}

// dropSurplus sets aside bytes that follow the last batch of a closed segment.
func (r *recovery) dropSurplus(s *logSegment, h segment.Hole) error {
	r.dir.logger.Error("setting aside bytes that follow the end of a segment", "file", s.file.Path(), "position", h.Position, "reason", h.Cause)
	if err := r.setAside(s, h.Position, nil); err != nil {
		return err
	}
	s.size, r.altered = h.Position, true
	return errors.Join(s.file.Truncate(s.size), s.file.Sync())
}

func (r *recovery) keepHole(s *logSegment, h segment.Hole, syncedSize int64) error {
	// Zeros take the place of lost bytes, so that the damage shows without a checkpoint too.
	if size := max(syncedSize, h.Position+batch.HeaderBytes); h.End == s.size && size > s.size {
		if err := errors.Join(s.file.Truncate(size), s.file.Sync()); err != nil {
			return err
		}
		s.size, h.End = size, size
	}
	s.holes, s.index.Next, r.altered = segment.JoinHoles(s.holes, []segment.Hole{h}), h.To, true
	for _, e := range r.saved.Epochs {
		if e.Offset < h.To {
			r.epochs.observe(e.Epoch, e.Offset)
		}
	}
	if h.To > r.saved.RecoveryPoint {
		r.unseen = joinUnseen(r.unseen, &checkpoint.Unseen{From: h.From, To: h.To, Doubt: h.From, Epochs: true})
	}
	// It may hold a marker, unless it is synced and the log has no aborts and nothing undecided.
	r.sawMarker = r.sawMarker || h.To > r.saved.RecoveryPoint || len(r.abortFiles) > 0 ||
		slices.ContainsFunc(r.saved.Segments, func(s checkpoint.Segment) bool { return s.Aborts > 0 })
	return nil
}

// keepDamage reports what damage the log has, and flushes it: below the recovery
// point, another crash cannot make a hole pass for a torn tail.
func (r *recovery) keepDamage() error {
	damaged := r.unseen != nil
	for _, s := range r.segments {
		for _, h := range s.holes {
			r.reportHole(s, h)
			damaged = true
		}
	}
	if !damaged {
		return nil
	}
	r.dir.store.scrubber.note(r.Log, func(t *task) { t.announce, t.review = true, true })
	if err := r.dir.flush([]*Log{r.Log}, false); !vfs.NoSpace(err) && !transient(err) {
		return err
	}
	return nil
}
