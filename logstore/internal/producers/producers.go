// Package producers remembers the last batches of each idempotent producer of
// one partition (KIP-98), so that a retry is recognised and a gap refused.
// It does no I/O and has no locks.
package producers

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/kontiki-log/kontiki/internal/batch"
)

// remembered is the most batches that a producer may have in flight.
const remembered = 5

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
	id int64
	// seenMillis is by the broker's clock: a record's timestamp may be old or absent.
	seenMillis int64
	epoch      int16
	count      uint8
	batches    [remembered]Stored // Oldest first.
}

// Table is the producers of a partition. The zero Table is empty.
type Table struct {
	byID []*producer // Sorted: smaller than a map, and new IDs mostly go at the end.
}

// Len is the number of producers.
func (t *Table) Len() int { return len(t.byID) }

func (t *Table) find(id int64) (int, bool) {
	return slices.BinarySearchFunc(t.byID, id, func(p *producer, id int64) int { return cmp.Compare(p.id, id) })
}

// Check decides whether a client's batch is new, a retry of a stored one, or refused.
func (t *Table) Check(b batch.Batch) (original Stored, duplicate bool, err error) {
	i, known := t.find(b.ProducerID())
	if !known {
		return Stored{}, false, nil // Its state may have expired, so it may start anywhere.
	}
	p := t.byID[i]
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
	if !b.IsControl() {
		p.push(describe(b))
	}
}

func (t *Table) at(id int64, epoch int16, seenMillis int64) *producer {
	i, known := t.find(id)
	if !known {
		t.byID = slices.Insert(t.byID, i, &producer{id: id})
	}
	p := t.byID[i]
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
	t.byID = slices.DeleteFunc(t.byID, func(p *producer) bool { return p.seenMillis < beforeMillis })
	if len(t.byID) == 0 {
		t.byID = nil
	}
}
