package logstore

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/logstore/internal/segment"
	"github.com/kontiki-log/kontiki/metadata"
)

// patch is batches for the start of a hole.
type patch struct {
	segment *logSegment
	hole    segment.Hole
	batches []byte
	to      int64 // They stand for all offsets of the hole below this.
}

func (p patch) complete() bool { return p.to == p.hole.To }

// inPlace reports whether the batches can go over the bad bytes. They cannot if one copy is
// compacted further than the other, and a write beside a bad sector would have to read it.
func (p patch) inPlace() bool {
	n, room := int64(len(p.batches)), p.hole.End-p.hole.Position
	return !p.hole.Unreadable && (p.complete() && n == room || !p.complete() && n < room)
}

// Repair puts another replica's batches in the place of damage. d begins where some Damage
// does and may end sooner, and the batches are all that the replica has of it. It fails
// if they do not fit this log, and does nothing if the damage has gone. Reads and
// appends go on meanwhile. A crash leaves the damage known, or repaired.
func (l *Log) Repair(d Damage, batches []byte) error {
	for {
		l.upkeepMu.Lock()
		flush, err := l.tryRepair(d, batches)
		l.upkeepMu.Unlock()
		if err != nil { // The patch may be in all the same, and no later Repair would finish the work.
			l.home().store.scrubber.note(l, func(*task) {})
		}
		if err != nil || !flush {
			return err
		}
		if err := l.home().flush([]*Log{l}, false); err != nil {
			return err
		}
	}
}

// tryRepair needs upkeepMu. It asks for a flush first unless what it would change is
// below the recovery point, where a half-written patch cannot pass for a torn tail.
func (l *Log) tryRepair(d Damage, batches []byte) (flush bool, err error) {
	l.mu.Lock()
	p, err := l.planPatch(d, batches)
	if err != nil || p.segment == nil {
		l.mu.Unlock()
		return false, err
	}
	if p.segment == l.active() && !p.inPlace() {
		err = l.roll(l.end.Load(), time.Now())
	}
	flush = p.segment.base >= l.recovery.segment && (!p.inPlace() || p.hole.To > l.recovery.offset)
	l.mu.Unlock()
	if err != nil || flush {
		return flush, err
	}
	if err := l.dir.checkpoint(); err != nil {
		return false, err
	}
	if p.inPlace() {
		err = l.overwrite(p)
	} else {
		err = l.rewrite(p)
	}
	if err != nil {
		return false, err
	}
	for _, left := range l.Damage() {
		if int64(left.From) < p.to && int64(left.To) > p.hole.From {
			return false, fmt.Errorf("%w: once written to %v, offset %d is still damaged: %s", errBadRepair, l.id, left.From, left.cause)
		}
	}
	if err := l.seeUnseen(); err != nil {
		return false, err
	}
	return false, l.dir.checkpoint()
}

// planPatch returns one with no segment if there is no such damage. It needs mu.
func (l *Log) planPatch(d Damage, batches []byte) (patch, error) {
	from := int64(d.From)
	s := l.segments[l.segmentAt(from)]
	h, ok := s.holeAfter(from)
	if err := l.usable(); err != nil || !ok || h.From > from {
		return patch{}, err
	}
	if d.To <= d.From || from > max(h.From, l.start.Load()) {
		return patch{}, fmt.Errorf("%w: they are for offsets %d to %d, and the damage of %v begins at %d", errBadRepair, d.From, d.To-1, l.id, h.From)
	}
	p := patch{segment: s, hole: h, to: min(int64(d.To), h.To)}
	next, epoch, err := l.choose(&p, batches)
	if err != nil {
		return patch{}, fmt.Errorf("%w: offsets %d to %d of %v: %w", errBadRepair, h.From, h.To-1, l.id, err)
	}
	// Compaction keeps a batch at the end of each segment, but the other copy's end elsewhere.
	if p.complete() && h.End == s.size && next < h.To && h.To-next <= leapOffsets {
		p.batches = append(p.batches, batch.Placeholder(h.To-1, int32(max(epoch, l.epochs.at(h.To-1))))...)
	}
	return p, nil
}

// choose checks the batches, and gives a patch those that it needs. It returns where
// they end, and the last one's epoch. It needs mu.
func (l *Log) choose(p *patch, batches []byte) (next int64, epoch metadata.LeaderEpoch, err error) {
	h := p.hole
	next, epoch = h.From, l.epochs.at(h.From-1)
	// An epoch that began in unseen batches was noted where good ones resume.
	unseen := l.isUnseen(h)
	for b := batch.Batch(nil); len(batches) > 0; {
		if b, batches, err = batch.Next(batches); err == nil {
			err = b.CheckCRC()
		}
		if err != nil {
			return 0, 0, err
		}
		if b.NextOffset() <= h.From && next == h.From {
			continue
		}
		if b.BaseOffset() >= p.to {
			break
		}
		if b.BaseOffset() < next || b.LastOffset() < b.BaseOffset() || b.NextOffset() > h.To || !segment.Fits(p.segment.base, b.LastOffset()) {
			return 0, 0, fmt.Errorf("a batch of offsets %d to %d does not fit after %d", b.BaseOffset(), b.LastOffset(), next-1)
		}
		least, most := max(epoch, l.epochs.at(b.LastOffset())), l.epochs.at(b.BaseOffset())
		if unseen {
			most = l.epochs.at(l.damageEnd(h.To))
		}
		if epoch = metadata.LeaderEpoch(b.LeaderEpoch()); epoch < least || epoch > most && most != metadata.NoLeaderEpoch {
			return 0, 0, fmt.Errorf("offset %d has leader epoch %d, but was written here in epoch %d", b.BaseOffset(), epoch, least)
		}
		p.batches, next = append(p.batches, b...), b.NextOffset()
	}
	p.to = max(p.to, next)
	return next, epoch, nil
}

// damageEnd is the first offset from one on that is not damaged. It needs mu.
func (l *Log) damageEnd(offset int64) int64 {
	for _, d := range l.damage() {
		if int64(d.From) <= offset && offset < int64(d.To) {
			offset = int64(d.To)
		}
	}
	return offset
}

// learnEpochs notes any epoch that begins among a patch's batches. It needs mu.
func (l *Log) learnEpochs(p patch) {
	h := &l.epochs
	for rest := batch.Batch(p.batches); len(rest) > 0; rest = rest[rest.Size():] {
		start := EpochStart{metadata.LeaderEpoch(rest.LeaderEpoch()), Offset(rest.BaseOffset())}
		if start.Epoch > h.at(rest.BaseOffset()) {
			h.written = slices.DeleteFunc(h.written, func(e EpochStart) bool { return e.Offset >= start.Offset && e.Epoch <= start.Epoch })
			h.written = slices.Insert(h.written, h.before(rest.BaseOffset()), start)
			l.epochFileStale = true
		}
	}
}

// holesAfter is what is left of a segment's holes once the patch is in, and what follows
// its hole has moved by so many bytes.
func (p patch) holesAfter(holes []segment.Hole, shift int64) (left []segment.Hole, err error) {
	if !slices.Contains(holes, p.hole) {
		return nil, fmt.Errorf("%w: the damage at offset %d has grown meanwhile", ErrDamaged, p.hole.From)
	}
	for _, h := range holes {
		switch {
		case h.Position > p.hole.Position:
			h.Position, h.End = h.Position+shift, h.End+shift
		case h == p.hole && p.complete():
			continue
		case h == p.hole:
			h.From, h.Position, h.End = p.to, h.Position+int64(len(p.batches)), h.End+shift
		}
		left = append(left, h)
	}
	return left, nil
}

// overwrite writes a patch over its hole, which stays one until the bytes are synced.
func (l *Log) overwrite(p patch) error {
	s := p.segment
	if err := s.file.Pin(); err != nil {
		l.Suspect(Offset(p.hole.From))
		return err
	}
	defer s.file.Unpin()
	if _, err := s.file.WriteAt(p.batches, p.hole.Position); err != nil {
		return l.dir.check(err)
	}
	if err := s.file.Sync(); err != nil {
		return l.dir.check(err)
	}
	l.mu.Lock()
	l.learnEpochs(p)
	l.dir.store.mover.noteCut(l, s.base)
	l.compaction.cleanedTo = min(l.compaction.cleanedTo, p.hole.From)
	if !p.complete() {
		defer l.mu.Unlock()
		holes, err := p.holesAfter(s.holes, 0)
		if err == nil {
			l.setHoles(s, holes)
		}
		return err
	}
	l.mu.Unlock()

	history := l.history.Load()
	v, _ := l.privateView(s, s.file)
	var err error
	if v.Holes, err = p.holesAfter(v.Holes, 0); err != nil {
		return err
	}
	if err := l.examine(v, nil); err != nil {
		return err
	}
	return l.installDurably(s, v, history)
}

// installDurably keeps any checkpoint from calling the segment whole while a crash
// could bring back a time index that lacks the batches of a hole.
func (l *Log) installDurably(s *logSegment, v *segment.View, history uint32) error {
	l.dir.checkpointMu.Lock()
	defer l.dir.checkpointMu.Unlock()
	l.indexMu.Lock()
	defer l.indexMu.Unlock()
	if err := l.install(s, v, history); err != nil {
		return err
	}
	return l.syncIndex(v)
}

func (l *Log) syncIndex(v *segment.View) error {
	return l.dir.check(errors.Join(
		ignoreMissing(vfs.Sync(l.dir.disk, v.Stem+segment.IndexSuffix)),
		ignoreMissing(vfs.Sync(l.dir.disk, v.Stem+segment.TimeIndexSuffix))))
}
