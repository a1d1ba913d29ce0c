package logstore

import (
	"slices"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/logstore/internal/checkpoint"
	"github.com/kontiki-log/kontiki/logstore/internal/segment"
)

// Damage is the offsets from From and below To, which this copy of a log cannot give.
type Damage struct {
	From, To Offset
	// cause says what is wrong, for people.
	cause string
	// GuessedEpochs says that the log worked out its leader epochs without these batches.
	GuessedEpochs bool
}

// Damage lists the known damage from Start on, rising. It survives restarts, or is found again at Open.
func (l *Log) Damage() []Damage {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.damage()
}

// damage needs mu.
func (l *Log) damage() (list []Damage) {
	start := l.start.Load()
	for _, s := range l.segments {
		for _, h := range s.holes {
			if h.To > start {
				list = append(list, Damage{Offset(max(h.From, start)), Offset(h.To), h.Cause, l.isGuessed(h)})
			}
		}
	}
	return list
}

// damagedSegments lists the bases of those that have Damage, and says whether the disk has refused any of it.
func (l *Log) damagedSegments() (bases []int64, unreadable bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.segments {
		if _, damaged := s.holeAfter(l.start.Load()); damaged && !l.closed {
			bases = append(bases, s.base)
			unreadable = unreadable || slices.ContainsFunc(s.holes, func(h segment.Hole) bool { return h.Unreadable })
		}
	}
	return bases, unreadable
}

// holeAfter finds the first hole that ends after an offset. It needs mu.
func (s *logSegment) holeAfter(offset int64) (segment.Hole, bool) {
	for _, h := range s.holes {
		if h.To > offset {
			return h, true
		}
	}
	return segment.Hole{}, false
}

func (l *Log) hasHoles(s *logSegment) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(s.holes) > 0
}

// soundUpTo is the first offset that is damaged, or in a transaction whose outcome damage has hidden. It needs mu.
func (l *Log) soundUpTo() int64 {
	offset := int64(noLimit)
	if damage := l.damage(); len(damage) > 0 {
		offset = int64(damage[0].From)
	}
	if u := l.unseen; u != nil && u.To > l.start.Load() {
		offset = min(offset, u.Doubt)
	}
	return offset
}

// examine checks every byte of a view. It adds what damage it finds to the view's
// holes, and gives it a new index. The audit may be nil.
func (l *Log) examine(v *segment.View, audit *segment.Audit) error {
	index, interval := segment.NewIndex(v.Base), l.indexInterval()
	var found []segment.Hole
	c := segment.Check{View: v, Next: v.Base, Epoch: -1, SureSize: v.Size, SureEnd: v.End}
	c.OnBatch = func(b batch.Batch, position int64) {
		if _, in := segment.HoleAt(v.Holes, position); in {
			return
		}
		if index.Add(v.Base, b, position, interval); audit != nil {
			audit.Observe(b, position)
		}
	}
	c.OnHole = func(h segment.Hole) error {
		if h.To > h.From && h.End > h.Position {
			found = append(found, h)
		}
		return nil
	}
	if err := c.Run(0); err != nil {
		return err
	}
	v.Index, v.Holes = index, segment.JoinHoles(v.Holes, found)
	if n := len(v.Holes); n > 0 {
		index.Next = max(index.Next, v.Holes[n-1].To)
	}
	return nil
}

// setHoles needs mu.
func (l *Log) setHoles(s *logSegment, holes []segment.Hole) {
	if slices.Equal(s.holes, holes) {
		return
	}
	for _, h := range holes {
		if !slices.ContainsFunc(s.holes, func(old segment.Hole) bool { return old.From <= h.From && h.To <= old.To }) && l.dir.store.serving.Load() {
			l.reportHole(s, h)
			l.dir.store.scrubber.note(l, func(t *task) { t.announce = true })
		}
	}
	s.holes, l.tail = holes, nil
	l.history.Add(1)
	l.compaction.abort()
	l.nominate(0)
	l.queueFlush()
	l.dir.flushSoon(l)
	l.dir.noteChange()
}

func (l *Log) reportHole(s *logSegment, h segment.Hole) {
	l.dir.logger.Error("records are damaged, and cannot be read from this copy until they are repaired",
		"file", s.file.Path(), "position", h.Position, "first_offset", h.From, "last_offset", h.To-1, "reason", h.Cause)
}

// cutDamage forgets the damage that a truncation removes, and notes what its replay had to do without. It needs mu.
func (l *Log) cutDamage(c cut) {
	c.segment.holes = slices.DeleteFunc(slices.Clone(c.segment.holes), func(h segment.Hole) bool { return h.Position >= c.position })
	if l.unseen = joinUnseen(l.unseen, c.producers.missed); l.unseen == nil {
		return
	}
	if u := *l.unseen; u.From >= c.index.Next || c.position == 0 && c.segment == l.segments[0] {
		l.unseen = nil
	} else {
		u.To = min(u.To, c.index.Next)
		l.unseen = &u
		l.dir.store.scrubber.note(l, func(*task) {})
	}
	l.dir.noteChange()
}

func storedHoles(holes []segment.Hole, size int64) (stored []checkpoint.Hole) {
	for _, h := range holes {
		if h.End <= size {
			stored = append(stored, checkpoint.Hole{From: h.From, To: h.To, Position: h.Position, End: h.End, Cause: h.Cause, Unreadable: h.Unreadable})
		}
	}
	return stored
}

func loadedHoles(stored []checkpoint.Hole) (holes []segment.Hole) {
	for _, h := range stored {
		holes = append(holes, segment.Hole{From: h.From, To: h.To, Position: h.Position, End: h.End, Cause: h.Cause, Unreadable: h.Unreadable})
	}
	return holes
}
