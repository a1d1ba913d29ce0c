package producers

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/logstore/internal/aborts"
)

// bumpingVersion is the transaction version from which every marker raises its producer's epoch (KIP-890).
const bumpingVersion = 2

// noMarker is the marker of a transaction that is open.
const noMarker = math.MaxInt64

// span is a transaction's first offset, and its marker's.
type span struct{ producerID, first, marker int64 }

// unsettled is the transactions that hold readers back: those that are open, and
// those whose markers a failover could still take away.
type unsettled struct {
	spans []span // By first offset.
	open  int
}

// CheckMarker decides whether a coordinator's marker may be written.
func (t *Table) CheckMarker(m batch.Marker, version int16) error {
	p := t.byID[m.ProducerID]
	switch {
	case p == nil:
		return nil
	case m.ProducerEpoch < p.epoch:
		return p.staleEpoch(m.ProducerEpoch)
	// It is a retry of the marker that began this epoch, and must not end the next
	// transaction (KAFKA-19999). Only the last epoch of all cannot be raised.
	case version >= bumpingVersion && m.ProducerEpoch == p.epoch && p.first != none && p.epoch != math.MaxInt16:
		return fmt.Errorf("%w: producer %d has a transaction open at epoch %d, which only a later epoch may end", ErrStaleEpoch, p.id, p.epoch)
	case m.CoordinatorEpoch < p.coordinatorEpoch:
		return fmt.Errorf("%w: the marker of producer %d comes from epoch %d, but its coordinator has reached %d",
			ErrStaleCoordinator, p.id, m.CoordinatorEpoch, p.coordinatorEpoch)
	}
	return nil
}

func (t *Table) begin(p *producer, first, beganMillis int64) {
	p.first, p.beganMillis = first, beganMillis
	t.insert(span{p.id, first, noMarker})
	t.unsettled.open++
}

func (t *Table) insert(s span) {
	if t.unsettled == nil {
		t.unsettled = &unsettled{}
	}
	u := t.unsettled
	u.spans = slices.Insert(u.spans, u.search(s.first), s)
}

func (u *unsettled) search(first int64) int {
	i, _ := slices.BinarySearchFunc(u.spans, first, func(s span, first int64) int { return cmp.Compare(s.first, first) })
	return i
}

// end notes a control batch.
func (t *Table) end(p *producer, b batch.Batch) (abort aborts.Entry, aborted bool) {
	m, isMarker := b.Marker()
	if !isMarker {
		return aborts.Entry{}, false
	}
	p.coordinatorEpoch = m.CoordinatorEpoch
	if p.first == none {
		return aborts.Entry{}, false
	}
	abort = aborts.Entry{ProducerID: p.id, First: p.first, Marker: b.LastOffset(), Stable: b.NextOffset()}
	u := t.unsettled
	i := u.search(p.first)
	for u.spans[i].producerID != p.id || u.spans[i].marker != noMarker {
		i++
	}
	u.spans[i].marker, u.open, p.first = b.LastOffset(), u.open-1, none
	if !m.Commit {
		abort.Stable = min(abort.Stable, t.FirstUnstable(noMarker))
	}
	return abort, !m.Commit
}

// Settled reports whether no transaction holds readers back.
func (t *Table) Settled() bool { return t.unsettled == nil }

// OpenCount is the number of open transactions.
func (t *Table) OpenCount() int {
	if t.Settled() {
		return 0
	}
	return t.unsettled.open
}

// HasEnding reports whether a marker has ended a transaction that Settle has not forgotten.
func (t *Table) HasEnding() bool { return !t.Settled() && len(t.unsettled.spans) > t.unsettled.open }

// FirstUnstable is the start of the oldest transaction whose marker is not below
// the high watermark, or math.MaxInt64 if there is none.
func (t *Table) FirstUnstable(highWatermark int64) int64 {
	if !t.Settled() {
		for _, s := range t.unsettled.spans {
			if s.marker >= highWatermark {
				return s.first
			}
		}
	}
	return math.MaxInt64
}

// Settle forgets the transactions whose markers are below the high watermark.
func (t *Table) Settle(highWatermark int64) {
	if !t.HasEnding() {
		return
	}
	u := t.unsettled
	if u.spans = slices.DeleteFunc(u.spans, func(s span) bool { return s.marker < highWatermark }); len(u.spans) == 0 {
		t.unsettled = nil
	}
}

// AdoptEnding replaces the transactions that have ended, but not settled, with
// those of another table whose markers are below an offset. No snapshot holds them.
func (t *Table) AdoptEnding(other *Table, below int64) {
	t.Settle(noMarker)
	if other.Settled() {
		return
	}
	for _, s := range other.unsettled.spans {
		if s.marker < below {
			t.insert(s)
		}
	}
}

// Open lists the producers that have a transaction open, oldest first.
func (t *Table) Open() (ids []int64) {
	if t.Settled() {
		return nil
	}
	for _, s := range t.unsettled.spans {
		if s.marker == noMarker {
			ids = append(ids, s.producerID)
		}
	}
	return ids
}
