package segment

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// ErrDamaged is what every CorruptionError is.
var ErrDamaged = errors.New("records are damaged")

// Leap is the largest gap in offsets that a segment may start with. A longer one falls
// between two segments, so only a shorter one there says that batches are lost.
const Leap = 1 << 30

// Hole is a stretch of a segment that holds no batch to be believed.
type Hole struct {
	// From and To bound the offsets that it should hold, and Position and End its bytes.
	From, To      int64
	Position, End int64
	Cause         string
	// Unreadable says that the file did not give up all of the bytes.
	Unreadable bool
}

// Err is the error of a read that needs the hole, in the segment at a path.
func (h Hole) Err(path string) error {
	reason := fmt.Sprintf("offsets %d to %d cannot be read until they are repaired: %s", h.From, h.To-1, h.Cause)
	return &CorruptionError{File: path, Position: h.Position, Reason: reason, Known: true}
}

// HoleAt finds the hole that has a byte.
func HoleAt(holes []Hole, position int64) (Hole, bool) {
	for _, h := range holes {
		if h.Position <= position && position < h.End {
			return h, true
		}
	}
	return Hole{}, false
}

// JoinHoles returns a new list, by position, in which holes that touch are one.
func JoinHoles(a, b []Hole) (joined []Hole) {
	all := slices.Concat(a, b)
	slices.SortStableFunc(all, func(x, y Hole) int { return cmp.Compare(x.Position, y.Position) })
	for _, h := range all {
		if len(joined) == 0 || joined[len(joined)-1].End < h.Position {
			joined = append(joined, h)
			continue
		}
		last := &joined[len(joined)-1]
		last.To, last.End, last.Unreadable = max(last.To, h.To), max(last.End, h.End), last.Unreadable || h.Unreadable
	}
	return joined
}

// fallsShort reports whether batches are missing from a segment that ends at next, and should at end.
func fallsShort(next, end int64) bool { return next < end && end-next <= Leap }
