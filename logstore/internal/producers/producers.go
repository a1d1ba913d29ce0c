// Package producers remembers the last batches of each idempotent producer of
// one partition (KIP-98), so that a retry is recognised and a gap refused.
// It does no I/O and has no locks.
package producers

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"

	"github.com/kontiki-log/kontiki/internal/batch"
)

const (
	// remembered is the most batches that a producer may have in flight.
	remembered = 5
	// maxProducers bounds a table, at about 10 MB.
	maxProducers = 50_000
)

// Why a batch is refused.
var (
	ErrOutOfOrderSequence = errors.New("out of order sequence number")
	ErrStaleEpoch         = errors.New("stale producer epoch")
)

// Stored is a batch that the log holds, or held.
type Stored struct {
	LastOffset   int64
	Timestamp    int64
	LastSequence int32
	OffsetDelta  int32
}

type producer struct {
	id, lastOffset int64
	// seenMillis is by the broker's clock: a record's timestamp may be old or absent.
	seenMillis int64
	epoch      int16
	count      uint8
	batches    [remembered]Stored // Oldest first.
}

// Table is the producers of a partition. The zero Table is empty.
type Table struct {
	byID map[int64]*producer
}

// Len is the number of producers.
func (t *Table) Len() int { return len(t.byID) }

// Knows reports whether the table has a producer.
func (t *Table) Knows(id int64) bool { return t.byID[id] != nil }

// LastOffsets yields each producer's ID, and the last offset that it wrote.
func (t *Table) LastOffsets() iter.Seq2[int64, int64] {
	return func(yield func(id, offset int64) bool) {
		for id, p := range t.byID {
			if !yield(id, p.lastOffset) {
				return
			}
		}
	}
}

// Check decides whether a client's batch is new, a retry of a stored one, or refused.
func (t *Table) Check(b batch.Batch) (original Stored, duplicate bool, err error) {
	p := t.byID[b.ProducerID()]
	if p == nil {
		return Stored{}, false, nil // Its state may have expired, so it may start anywhere.
	}
	if b.ProducerEpoch() < p.epoch {
		return Stored{}, false, fmt.Errorf("%w: producer %d sent epoch %d, but has reached %d",
			ErrStaleEpoch, p.id, b.ProducerEpoch(), p.epoch)
	}
	if b.IsControl() {
		return Stored{}, false, nil
	}
	var expected int32
	if b.ProducerEpoch() == p.epoch {
		sent := describe(b)
		for _, s := range p.batches[:p.count] {
			if s.LastSequence == sent.LastSequence && s.OffsetDelta == sent.OffsetDelta {
				return s, true, nil
			}
			expected = (s.LastSequence + 1) & math.MaxInt32
		}
	}
	if b.BaseSequence() != expected {
		return Stored{}, false, fmt.Errorf("%w: producer %d at epoch %d sent sequence %d, but %d is next",
			ErrOutOfOrderSequence, p.id, b.ProducerEpoch(), b.BaseSequence(), expected)
	}
	return Stored{}, false, nil
}

func describe(b batch.Batch) Stored {
	return Stored{b.LastOffset(), b.MaxTimestamp(), b.LastSequence(), int32(b.LastOffset() - b.BaseOffset())}
}

// Record notes a batch that the log now holds.
func (t *Table) Record(b batch.Batch, seenMillis int64) {
	if b.ProducerID() < 0 {
		return
	}
	p := t.at(b.ProducerID(), b.ProducerEpoch(), seenMillis)
	if p.lastOffset = b.LastOffset(); !b.IsControl() {
		p.push(describe(b))
	}
}

func (t *Table) at(id int64, epoch int16, seenMillis int64) *producer {
	p := t.byID[id]
	if p == nil {
		if t.byID == nil {
			t.byID = map[int64]*producer{}
		} else if len(t.byID) >= maxProducers {
			t.makeRoom()
		}
		p = &producer{id: id}
		t.byID[id] = p
	}
	if p.epoch != epoch {
		p.epoch, p.count = epoch, 0
	}
	p.seenMillis = max(p.seenMillis, seenMillis)
	return p
}

func (p *producer) push(s Stored) {
	if p.count == remembered {
		copy(p.batches[:], p.batches[1:])
		p.count--
	}
	p.batches[p.count] = s
	p.count++
}

// Expire forgets the producers last seen before a time.
func (t *Table) Expire(beforeMillis int64) {
	maps.DeleteFunc(t.byID, func(_ int64, p *producer) bool { return p.seenMillis < beforeMillis })
	if len(t.byID) == 0 {
		t.byID = nil
	}
}

// makeRoom forgets the tenth of the producers that have been idle longest, so that
// many newcomers share one sort. It goes by offsets, on which all replicas agree.
func (t *Table) makeRoom() {
	idlest := slices.SortedFunc(maps.Values(t.byID), func(a, b *producer) int { return cmp.Compare(a.lastOffset, b.lastOffset) })
	for _, p := range idlest[:len(idlest)/10] {
		delete(t.byID, p.id)
	}
}
