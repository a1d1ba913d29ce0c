package logstore

import (
	"fmt"
	"slices"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/logstore/internal/segment"
	"github.com/kontiki-log/kontiki/metadata"
)

// Past the recovery point the epochs are read from the batches. One that began in a
// hole there is noted only where good batches resume, and one that also ended there is missed.

const largestHoleRead = 16 << 20

// isGuessed needs mu.
func (l *Log) isGuessed(h segment.Hole) bool { return l.isUnseen(h) && l.unseen.Epochs }

// ConfirmEpoch fails with ErrDamaged if damage hides whether another
// log, which ends at an offset in an epoch, has this one's history.
func (l *Log) ConfirmEpoch(epoch metadata.LeaderEpoch, end Offset) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.unseen == nil {
		return nil
	}
	for _, d := range l.damage() {
		if d.GuessedEpochs && d.From < end && l.epochs.at(int64(d.From)) <= epoch && epoch < l.epochs.at(l.damageEnd(int64(d.To))) {
			return fmt.Errorf("%w: where epoch %d ends in %v is unknown until offsets %d to %d are repaired", ErrDamaged, epoch, l.id, d.From, d.To-1)
		}
	}
	return nil
}

// An Anchor is a leader epoch that a log has. One epoch has one leader, so any
// other log that has it too is the same until the epoch ends in either of them.
type Anchor struct {
	Epoch metadata.LeaderEpoch
	// Offset is one that the epoch must not have ended by in such a log.
	Offset Offset
	// Below is how far such a log can be trusted, if it stays in that epoch.
	Below Offset
}

// Anchors lists what a replica can be known by that has the start of some damage, the surest first.
func (l *Log) Anchors(d Damage) []Anchor {
	if !d.GuessedEpochs {
		a := Anchor{l.EpochAt(d.From), d.From, d.To}
		if _, end := l.EndOfEpoch(a.Epoch); end > d.From {
			a.Below = min(d.To, end)
		}
		return []Anchor{a}
	}
	l.mu.Lock()
	next := min(l.damageEnd(int64(d.To)), l.end.Load()-1)
	before, after := l.epochs.at(int64(d.From)), l.epochs.at(next)
	anchors := []Anchor{{after, d.From, d.To}}
	if next < l.damageEnd(int64(d.To)) { // No good batch follows to bear that epoch out.
		anchors[0].Offset = Offset(next)
	}
	anchors = append(anchors, l.witnesses.anchors(d, after, next)...)
	s := l.segments[l.segmentAt(int64(d.From))]
	hole, _ := s.holeAfter(int64(d.From))
	l.mu.Unlock()
	if epoch, ok := l.epochInHole(s, hole); ok && before <= epoch && epoch <= after && Offset(hole.To) == d.To {
		anchors = append(anchors, Anchor{epoch, d.From, d.To})
	}
	return slices.Compact(anchors)
}

// anchors goes back through some damage from a batch after it. The witness
// of an epoch's first batch names the epoch before, which leads to the next.
func (ws witnesses) anchors(d Damage, epoch metadata.LeaderEpoch, offset int64) (anchors []Anchor) {
	for {
		i := slices.IndexFunc(ws, func(w segment.Witness) bool {
			return w.Epoch == int32(epoch) && 0 <= w.After && w.After < w.Epoch && int64(d.From) < w.Offset && w.Offset <= offset
		})
		if i < 0 {
			return anchors
		}
		epoch, offset = metadata.LeaderEpoch(ws[i].After), ws[i].Offset-1
		anchors = append(anchors, Anchor{epoch, d.From, min(d.To, Offset(offset+1))})
	}
}

// epochInHole reads the header of a hole that is one batch. Its epoch
// is believed only if the rot shows in some other field, which accounts for the hole.
func (l *Log) epochInHole(s *logSegment, h segment.Hole) (epoch metadata.LeaderEpoch, ok bool) {
	size := h.End - h.Position
	if h.Unreadable || size < batch.HeaderBytes || size > largestHoleRead || s.file.Pin() != nil {
		return 0, false
	}
	defer s.file.Unpin()
	b := make(batch.Batch, size)
	if _, err := s.file.ReadAt(b, h.Position); err != nil {
		return 0, false
	}
	framed, placed, sound := int64(b.Size()) == size, b.BaseOffset() == h.From, b.Magic() == 2 && b.CheckCRC() == nil
	spans := b.NextOffset()-b.BaseOffset() == h.To-h.From
	return metadata.LeaderEpoch(b.LeaderEpoch()), framed && placed && !sound || framed != placed && sound && spans
}
