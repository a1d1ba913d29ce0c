package coordinator

import (
	"container/heap"
	"time"
)

// Timer is the deadline of one Owner. It must not move in memory while it is set.
type Timer[T any] struct {
	Owner T
	due   time.Time
	slot  int
}

// Timers orders a machine's deadlines. The zero value has none.
type Timers[T any] struct{ heap timerHeap[T] }

// Set moves a timer's deadline. The zero time clears it.
func (t *Timers[T]) Set(timer *Timer[T], due time.Time) {
	was := timer.due
	switch timer.due = due; {
	case due.Equal(was):
	case was.IsZero():
		heap.Push(&t.heap, timer)
	case due.IsZero():
		heap.Remove(&t.heap, timer.slot)
	default:
		heap.Fix(&t.heap, timer.slot)
	}
}

// Next is the earliest deadline, or the zero time.
func (t *Timers[T]) Next() time.Time {
	if len(t.heap) == 0 {
		return time.Time{}
	}
	return t.heap[0].due
}

// Due returns the owner of the earliest deadline, if that has come. The timer stays set.
func (t *Timers[T]) Due(now time.Time) (owner T, ok bool) {
	if len(t.heap) == 0 || t.heap[0].due.After(now) {
		return owner, false
	}
	return t.heap[0].Owner, true
}

type timerHeap[T any] []*Timer[T]

func (h timerHeap[T]) Len() int           { return len(h) }
func (h timerHeap[T]) Less(i, j int) bool { return h[i].due.Before(h[j].due) }

func (h timerHeap[T]) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].slot, h[j].slot = i, j
}

func (h *timerHeap[T]) Push(timer any) {
	timer.(*Timer[T]).slot = len(*h)
	*h = append(*h, timer.(*Timer[T]))
}

func (h *timerHeap[T]) Pop() any {
	last := len(*h) - 1
	timer := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return timer
}
