package reactor

import (
	"sync/atomic"
	"time"
)

// shelfLife is how long a spare buffer stays unused: between one and two of these.
const shelfLife = 2 * time.Second

// shelf keeps large buffers for reuse, without a lock. A pool for each size would
// hold the peak of every size at once, outside the budget. Here a frame takes the
// smallest spare that fits, and all that frames do not need stays within a limit.
type shelf struct {
	limit int64
	// slack is the bytes on the shelf, and those by which buffers in use exceed their frames' size classes.
	slack    atomic.Int64
	slots    [64]atomic.Pointer[buffer]
	sweeping atomic.Bool // a sweep is due
}

// take returns a buffer of at least a capacity, or nil.
func (s *shelf) take(capacity int) *buffer {
	for {
		var best *buffer
		at := 0
		for i := range s.slots {
			if b := s.slots[i].Load(); b != nil && b.capacity >= capacity && (best == nil || b.capacity < best.capacity) {
				best, at = b, i
			}
		}
		if best == nil {
			return nil
		}
		if s.slots[at].CompareAndSwap(best, nil) {
			s.slack.Add(-int64(capacity))
			best.needed = capacity
			return best
		}
	}
}

// put keeps a buffer if there is room. Smaller spares make way, since it can stand in for them.
func (s *shelf) put(b *buffer) {
	b.stale.Store(false)
	s.slack.Add(int64(b.needed))
	for i := 0; i < len(s.slots) && s.slack.Load() > s.limit && int64(b.capacity) <= s.limit; i++ {
		if spare := s.slots[i].Load(); spare != nil && spare.capacity < b.capacity {
			s.drop(i, spare)
		}
	}
	for i := 0; i < len(s.slots) && s.slack.Load() <= s.limit; i++ {
		if s.slots[i].Load() == nil && s.slots[i].CompareAndSwap(nil, b) {
			s.sweepLater()
			return
		}
	}
	s.slack.Add(-int64(b.capacity))
}

func (s *shelf) drop(slot int, b *buffer) {
	if s.slots[slot].CompareAndSwap(b, nil) {
		s.slack.Add(-int64(b.capacity))
	}
}

func (s *shelf) sweepLater() {
	if !s.sweeping.Load() && !s.sweeping.Swap(true) {
		time.AfterFunc(shelfLife, s.sweep)
	}
}

// sweep drops the spares that have not been used since the last sweep.
func (s *shelf) sweep() {
	s.sweeping.Store(false)
	for i := range s.slots {
		if b := s.slots[i].Load(); b != nil && b.stale.Swap(true) {
			s.drop(i, b)
		} else if b != nil {
			s.sweepLater()
		}
	}
}
