// Package producers remembers the last batches of each idempotent producer of
// one partition (KIP-98), so that a retry is recognised and a gap refused,
// and the transactions that hold readers back. It does no I/O and has no locks.
package producers

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/logstore/internal/aborts"
)

const (
	// remembered is the most batches that a producer may have in flight.
	remembered = 5
	// maxProducers bounds a table, at about 12 MB, beside those with a transaction open.
	maxProducers = 50_000
)

// Why a batch is refused.
var (
	ErrOutOfOrderSequence = errors.New("out of order sequence number")
	ErrStaleEpoch         = errors.New("stale producer epoch")
	ErrStaleCoordinator   = errors.New("stale coordinator epoch")
	ErrInTransaction      = errors.New("a transaction is open")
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
	timestamp  int64 // Of the last batch or marker.
	// first is the start of the open transaction, or none.
	first, beganMillis int64
	coordinatorEpoch   int32
	epoch              int16
	count              uint8
	batches            [remembered]Stored // Oldest first.
}

// Table is the producers of a partition. The zero Table is empty.
type Table struct {
	byID      map[int64]*producer
	unsettled *unsettled // Nil if there are none.
}

// Len is the number of producers.
func (t *Table) Len() int { return len(t.byID) }

// Knows reports whether the table has a producer.
func (t *Table) Knows(id int64) bool { return t.byID[id] != nil }

// IDs lists the producers, rising.
func (t *Table) IDs() []int64 { return slices.Sorted(maps.Keys(t.byID)) }

// State describes a producer. A number that it lacks is -1.
type State struct {
	Epoch int16
	// LastSequence and LastOffset are of its last batch of data at that epoch.
	LastSequence     int32
	LastOffset       int64
	LastTimestamp    int64
	CoordinatorEpoch int32
	// First and BeganMillis are of its open transaction.
	First, BeganMillis int64
}

// State describes a producer, if the table has it.
func (t *Table) State(id int64) (s State, known bool) {
	s = State{none, none, none, none, none, none, none}
	p := t.byID[id]
	if p == nil {
		return s, false
	}
	s.Epoch, s.LastTimestamp, s.CoordinatorEpoch = p.epoch, p.timestamp, p.coordinatorEpoch
	if p.count > 0 {
		s.LastSequence, s.LastOffset = p.batches[p.count-1].LastSequence, p.batches[p.count-1].LastOffset
	}
	if p.first != none {
		s.First, s.BeganMillis = p.first, p.beganMillis
	}
	return s, true
}

// AppendRetriable appends the last offset of each batch that a known producer may send again.
// If a marker has ended them, that is only its last batch, which holds its sequence.
func (t *Table) AppendRetriable(offsets []int64, id int64) []int64 {
	p := t.byID[id]
	batches := p.batches[:p.count]
	if p.first == none && p.coordinatorEpoch != none {
		batches = batches[max(len(batches)-1, 0):]
	}
	for _, s := range batches {
		offsets = append(offsets, s.LastOffset)
	}
	return offsets
}

// Check decides whether a batch of data is new, a retry of a stored one, or refused.
// version is the transaction version of its request. Only a coordinator's own
// batches have no sequence.
func (t *Table) Check(b batch.Batch, version int16) (original Stored, duplicate bool, err error) {
	p := t.byID[b.ProducerID()]
	switch {
	case p == nil && version >= bumpingVersion && b.IsTransactional() && b.BaseSequence() > 0:
		// Each transaction has its own epoch, so this batch has overtaken the first.
		return Stored{}, false, outOfOrder(b, 0)
	case p == nil:
		return Stored{}, false, nil // Its state may have expired, so it may start anywhere.
	case b.ProducerEpoch() < p.epoch:
		return Stored{}, false, p.staleEpoch(b.ProducerEpoch())
	case b.BaseSequence() >= 0:
		if original, duplicate, err = p.checkSequence(b); duplicate || err != nil {
			return original, duplicate, err
		}
	}
	if p.first != none && !b.IsTransactional() {
		return Stored{}, false, fmt.Errorf("%w: producer %d began it at offset %d, and cannot write outside it", ErrInTransaction, p.id, p.first)
	}
	return Stored{}, false, nil
}

func (p *producer) checkSequence(b batch.Batch) (original Stored, duplicate bool, err error) {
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
		return Stored{}, false, outOfOrder(b, expected)
	}
	return Stored{}, false, nil
}

func outOfOrder(b batch.Batch, expected int32) error {
	return fmt.Errorf("%w: producer %d at epoch %d sent sequence %d, but %d is next",
		ErrOutOfOrderSequence, b.ProducerID(), b.ProducerEpoch(), b.BaseSequence(), expected)
}

func (p *producer) staleEpoch(sent int16) error {
	return fmt.Errorf("%w: producer %d sent epoch %d, but has reached %d", ErrStaleEpoch, p.id, sent, p.epoch)
}

func describe(b batch.Batch) Stored {
	return Stored{b.LastOffset(), b.MaxTimestamp(), b.LastSequence(), int32(b.LastOffset() - b.BaseOffset())}
}

// Record notes a batch that the log now holds, and says if it has aborted a
// transaction. It reads only the header, except of a control batch.
func (t *Table) Record(b batch.Batch, seenMillis int64) (abort aborts.Entry, aborted bool) {
	if b.ProducerID() < 0 {
		return aborts.Entry{}, false
	}
	p := t.at(b.ProducerID(), b.ProducerEpoch(), seenMillis)
	p.lastOffset, p.timestamp = b.LastOffset(), b.MaxTimestamp()
	if b.IsControl() {
		return t.end(p, b)
	}
	p.push(describe(b))
	if b.IsTransactional() && p.first == none {
		t.begin(p, b.BaseOffset(), seenMillis)
	}
	return aborts.Entry{}, false
}

func (t *Table) at(id int64, epoch int16, seenMillis int64) *producer {
	p := t.byID[id]
	if p == nil {
		if t.byID == nil {
			t.byID = map[int64]*producer{}
		} else if len(t.byID)-t.OpenCount() >= maxProducers {
			t.makeRoom()
		}
		p = &producer{id: id, first: none, coordinatorEpoch: none}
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

// Expire forgets the producers last seen before a time, but none in a transaction.
func (t *Table) Expire(beforeMillis int64) {
	maps.DeleteFunc(t.byID, func(_ int64, p *producer) bool { return p.seenMillis < beforeMillis && p.first == none })
	if len(t.byID) == 0 {
		t.byID = nil
	}
}

// makeRoom forgets the tenth of the producers that have been idle longest, so that
// many newcomers share one sort. It goes by offsets, on which all replicas agree.
// A producer in a transaction stays.
func (t *Table) makeRoom() {
	idlest := slices.DeleteFunc(slices.Collect(maps.Values(t.byID)), func(p *producer) bool { return p.first != none })
	slices.SortFunc(idlest, func(a, b *producer) int {
		return cmp.Or(cmp.Compare(a.lastOffset, b.lastOffset), cmp.Compare(a.id, b.id))
	})
	for _, p := range idlest[:len(idlest)/10] {
		delete(t.byID, p.id)
	}
}
