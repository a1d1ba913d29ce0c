package segment

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"github.com/kontiki-log/kontiki/internal/batch"
)

// Check sorts every byte of a segment into good batches and holes. It pays no heed
// to the holes that the view has.
//
// The CRC covers neither a batch's base offset nor its leader epoch, so those are
// judged by what surrounds them. Where that cannot say which of two batches is
// wrong, both are blamed. Nothing shows a base offset that has moved within a gap
// left by compaction, or, where the view has neither End nor Epochs, a change that
// keeps offsets and epochs in order.
type Check struct {
	*View
	// Next is the offset after the last good batch, and Epoch the least leader epoch that may follow.
	Next  int64
	Epoch int32
	// EpochsAfter are those of the first batches of the next segment, if any.
	EpochsAfter []int32
	// Witnesses are those in the log's folder, for the epochs that the view does not have.
	Witnesses []Witness
	// SureSize, unless it is 0, is a size that the segment is known to have had, when it ended at offset SureEnd.
	SureSize, SureEnd int64
	// OnBatch and OnHole hear of all in order. A hole at the end has To equal to From if
	// nothing says where the segment ended, and no bytes if the file has lost them.
	OnBatch func(header batch.Batch, position int64)
	OnHole  func(Hole) error

	scan  *Scanner
	marks []entry // The offset index, read at the first trouble.
}

// verdict is on the bytes at one position.
type verdict struct {
	fault      string // Empty for a good batch.
	resume     int64  // Where the next batch to judge is known to begin, or 0.
	unreadable bool
}

// Run checks from a position on. It fails only if OnHole does, or a read for a reason that is not the disk's.
func (c *Check) Run(position int64) error {
	c.scan = c.Scan(position)
	defer c.scan.Close()
	c.scan.CheckCRC = true
	var open *Hole
	for position < c.Size {
		v, err := c.judge(position, open != nil)
		if err == nil && v.resume == 0 {
			v.resume, err = c.resync(position, &v)
		}
		if err = cmp.Or(err, c.scan.interrupted); err != nil {
			return err
		}
		if v.fault != "" {
			open = cmp.Or(open, &Hole{From: c.Next, Position: position, Cause: v.fault})
			open.Unreadable, position = open.Unreadable || v.unreadable, v.resume
			continue
		}
		h := header(c.scan.header)
		if open != nil {
			open.To, open.End = h.batch().BaseOffset(), position
			if err := c.OnHole(*open); err != nil {
				return err
			}
		}
		c.OnBatch(c.scan.Header, position)
		c.Next, c.Epoch, open, position = h.batch().NextOffset(), h.batch().LeaderEpoch(), nil, v.resume
	}
	return c.finish(open)
}

func (c *Check) finish(open *Hole) error {
	end := c.End
	if c.Size == c.SureSize {
		end = cmp.Or(end, c.SureEnd)
	}
	if open == nil && (fallsShort(c.Next, end) || c.Next < end && c.Size < c.SureSize) {
		open = &Hole{From: c.Next, Position: c.Size, Cause: "the file has lost its end"}
	}
	if open == nil {
		return nil
	}
	open.To, open.End = max(open.From, end), c.Size
	return c.OnHole(*open)
}

// header is a batch's header that outlives the scanner's buffer.
type header [batch.HeaderBytes]byte

func (h *header) batch() batch.Batch { return h[:] }

// judge leaves the header of a good batch in the scanner.
func (c *Check) judge(position int64, afterHole bool) (verdict, error) {
	s := c.scan
	s.position = position
	err := s.frame()
	if err == nil {
		err = s.verify(int64(s.Header.Size()))
	}
	if bad, ok := errors.AsType[*CorruptionError](err); ok {
		return verdict{fault: bad.Reason, unreadable: bad.Cause != nil}, nil
	} else if err != nil {
		return verdict{}, err
	}
	b := s.Header
	v := verdict{fault: c.misplaced(b, position, afterHole), resume: position + int64(b.Size())}
	if v.fault != "" {
		return v, nil
	}
	if b.BaseOffset() > c.Next {
		c.judgeGap(b, position, &v)
	}
	_, known := c.epochAt(b.BaseOffset())
	if !known && v.fault == "" {
		c.judgeByWitnesses(b, &v)
	}
	if !known && b.LeaderEpoch() > c.Epoch && v.fault == "" {
		c.judgeNewEpoch(b, &v)
	}
	return v, nil
}

// misplaced says why a batch with a good CRC cannot come next, if it cannot.
func (c *Check) misplaced(b batch.Batch, position int64, afterHole bool) string {
	base, last := b.BaseOffset(), b.LastOffset()
	end := cmp.Or(c.End, math.MaxInt64)
	if position < c.SureSize {
		end = min(end, c.SureEnd)
	}
	want, known := c.epochAt(base)
	switch {
	case base < c.Next || afterHole && base == c.Next || last < base || !Fits(c.Base, last):
		return fmt.Sprintf("offsets %d to %d cannot follow %d", base, last, c.Next-1)
	case last >= end:
		return fmt.Sprintf("offsets %d to %d lie where offsets end at %d", base, last, end-1)
	case known && b.LeaderEpoch() != want:
		return fmt.Sprintf("offset %d has leader epoch %d, but was written in epoch %d", base, b.LeaderEpoch(), want)
	case !known && b.LeaderEpoch() < c.Epoch:
		return fmt.Sprintf("leader epoch %d cannot follow %d", b.LeaderEpoch(), c.Epoch)
	}
	return ""
}

// judgeGap blames a batch that has a gap before it, if its base offset may have moved.
func (c *Check) judgeGap(b batch.Batch, position int64, v *verdict) {
	if v.resume == c.SureSize && fallsShort(b.NextOffset(), c.SureEnd) {
		v.fault = fmt.Sprintf("offsets %d to %d lie where offsets end at %d", b.BaseOffset(), b.LastOffset(), c.SureEnd-1)
		return
	}
	following, ok := c.headerAt(v.resume)
	n := following.batch()
	// It is the next one that has moved if this one fits nowhere before it, or has its index entry.
	if !ok || n.BaseOffset() >= b.NextOffset() || n.BaseOffset() < c.Next+span(b) || c.marked(b, position) {
		return
	}
	v.fault = fmt.Sprintf("offsets %d to %d overlap the next batch, which begins at %d", b.BaseOffset(), b.LastOffset(), n.BaseOffset())
	after, limit := v.resume+int64(n.Size()), c.End
	if third, ok := c.headerAt(after); ok {
		limit = third.batch().BaseOffset()
	}
	if n.NextOffset() < limit && b.NextOffset()+span(n) <= limit && !c.marked(n, v.resume) {
		v.resume = after
	}
}

func span(b batch.Batch) int64 { return b.NextOffset() - b.BaseOffset() }

// judgeNewEpoch blames the first batch of an epoch that the batches after it deny.
func (c *Check) judgeNewEpoch(b batch.Batch, v *verdict) {
	epochs := c.epochsFrom(v.resume)
	if len(epochs) == 0 || epochs[0] >= b.LeaderEpoch() || epochs[0] < max(c.Epoch, 0) {
		return
	}
	v.fault = fmt.Sprintf("leader epoch %d comes before epoch %d", b.LeaderEpoch(), epochs[0])
	if len(epochs) > 1 && epochs[1] >= b.LeaderEpoch() { // It may as well be the next that is wrong.
		c.Epoch = b.LeaderEpoch()
	}
}

// epochsFrom lists the epochs of the next two batches, as far as it can.
func (c *Check) epochsFrom(position int64) (epochs []int32) {
	for len(epochs) < 2 && position < c.Size {
		h, ok := c.headerAt(position)
		if !ok || h.batch().BaseOffset() <= c.Next {
			return epochs
		}
		epochs, position = append(epochs, h.batch().LeaderEpoch()), position+int64(h.batch().Size())
	}
	return append(epochs, c.EpochsAfter...)
}

// bytesAsHeader returns the bytes at a position, whatever they are.
func (c *Check) bytesAsHeader(position int64) (h header, ok bool) {
	if position+batch.HeaderBytes > c.Size {
		return h, false
	}
	return h, c.scan.peek(h[:], position) == nil
}

// headerAt returns the header at a position, if it frames a batch.
func (c *Check) headerAt(position int64) (header, bool) {
	h, ok := c.bytesAsHeader(position)
	size := int64(h.batch().Size())
	return h, ok && h.batch().Magic() == 2 && size >= batch.HeaderBytes && size <= c.Size-position
}

// FirstEpochs lists the leader epochs of the segment's first two batches, as far as it can.
func (v *View) FirstEpochs() (epochs []int32) {
	s := v.Scan(0)
	defer s.Close()
	for len(epochs) < 2 && s.Next() {
		epochs = append(epochs, s.Header.LeaderEpoch())
	}
	return epochs
}
