package reactor

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"
)

// borrow is newBuffer on a shelf of the test's own, without the memory.
func (s *shelf) borrow(capacity int) (b *buffer, made bool) {
	if b = s.take(capacity); b != nil {
		return b, false
	}
	return &buffer{capacity: capacity, needed: capacity}, true
}

func (s *shelf) spareBytes() (bytes int) {
	for i := range s.slots {
		if b := s.slots[i].Load(); b != nil {
			bytes += b.capacity
		}
	}
	return bytes
}

func TestMemoryBeyondWhatFramesNeedStaysWithinTheLimit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := &shelf{limit: 100}
		s.sweeping.Store(true) // No timer.
		var held []*buffer
		t.Repeat(map[string]func(*rapid.T){
			"take": func(t *rapid.T) {
				size := rapid.IntRange(1, 120).Draw(t, "size")
				b, _ := s.borrow(size)
				if b.capacity < size || slices.Contains(held, b) {
					t.Fatalf("got a buffer of %d bytes that is too small or in use", b.capacity)
				}
				held = append(held, b)
			},
			"put": func(t *rapid.T) {
				if len(held) == 0 {
					t.Skip()
				}
				i := rapid.IntRange(0, len(held)-1).Draw(t, "which")
				s.put(held[i])
				held = slices.Delete(held, i, i+1)
			},
			"": func(t *rapid.T) {
				slack := int64(s.spareBytes())
				for _, b := range held {
					slack += int64(b.capacity - b.needed)
				}
				if slack > s.limit || slack != s.slack.Load() {
					t.Fatalf("%d bytes are not needed, and %d counted", slack, s.slack.Load())
				}
			},
		})
	})
}

func TestFramesOfManySizesShareAFewBuffersUntilTheLoadEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &shelf{limit: 32}
		for round := range 100 {
			for size := 1; size <= 12; size++ {
				first, madeFirst := s.borrow(size)
				second, madeSecond := s.borrow(size)
				if round > 0 && (madeFirst || madeSecond) {
					t.Fatalf("round %d made a buffer of %d bytes", round, size)
				}
				s.put(first)
				s.put(second)
			}
			time.Sleep(shelfLife / 2)
		}
		time.Sleep(2 * shelfLife)
		synctest.Wait()
		if s.spareBytes() != 0 || s.sweeping.Load() {
			t.Errorf("at rest it keeps %d bytes; sweeping: %v", s.spareBytes(), s.sweeping.Load())
		}
	})
}
