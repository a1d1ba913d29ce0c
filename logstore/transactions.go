package logstore

import (
	"cmp"
	"fmt"
	"time"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/metadata"
)

// ProducerState is what a log remembers of a producer. A number that it lacks is -1.
type ProducerState struct {
	ProducerID int64
	// Known is false for a producer that has not written here, or has been forgotten.
	Known bool
	// Epoch is the producer's own, not a leader's.
	Epoch int16
	// LastSequence is of its last batch at that epoch.
	LastSequence int32
	// LastTimestamp is of its last batch or marker, in Unix milliseconds.
	LastTimestamp int64
	// CoordinatorEpoch is of its last marker.
	CoordinatorEpoch int32
	// Open says that it has written a transaction's records here, and no marker has followed.
	Open bool
	// First is the offset of the first of those records.
	First Offset
	// BeganMillis is when they came, by the broker's clock; after a restart or a truncation, by their timestamps.
	BeganMillis int64
}

// AppendMarker writes a marker, which ends its producer's transaction if one is open.
// version is the transaction version of the coordinator's request. A marker may use
// the disk's reserve, since readers and compaction wait for it.
func (l *Log) AppendMarker(m batch.Marker, version int16, epoch metadata.LeaderEpoch, now time.Time) (Appended, error) {
	if m.ProducerID < 0 || m.ProducerEpoch < 0 {
		return Appended{}, fmt.Errorf("%w: a marker cannot be of producer %d at epoch %d", ErrStaleProducerEpoch, m.ProducerID, m.ProducerEpoch)
	}
	if err := l.syncReset(); err != nil {
		return Appended{}, err
	}
	b := m.Build(now)
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := cmp.Or(l.usable(), l.producers.CheckMarker(m, version), l.admit(coordinating)); err != nil {
		return Appended{}, err
	}
	return l.appendAsLeader(b, epoch, now)
}

// LastStable is where a read_committed reader must stop: at the high watermark, or at the
// start of the oldest transaction whose marker is not below it. It is not below Start.
func (l *Log) LastStable(highWatermark Offset) Offset {
	if !l.unsettled.Load() {
		return highWatermark
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return Offset(l.lastStable(int64(highWatermark)))
}

// lastStable needs mu.
func (l *Log) lastStable(highWatermark int64) int64 {
	return min(highWatermark, max(l.producers.FirstUnstable(highWatermark), l.start.Load()))
}

// settle follows a change to the producers or the high watermark. It needs mu.
func (l *Log) settle() {
	l.producers.Settle(l.highWatermark.Load())
	if unsettled := !l.producers.Settled(); unsettled != l.unsettled.Load() {
		l.unsettled.Store(unsettled)
	}
}

// Producer describes one producer, which the log need not know.
func (l *Log) Producer(producerID int64) ProducerState {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.producerState(producerID)
}

// Producers describes every producer that the log remembers, by ID.
func (l *Log) Producers() []ProducerState {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.producerStates(l.producers.IDs())
}

// OpenTransactions describes the producers that have a transaction open, oldest first.
func (l *Log) OpenTransactions() []ProducerState {
	if !l.unsettled.Load() {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.producerStates(l.producers.Open())
}

func (l *Log) producerStates(ids []int64) (states []ProducerState) {
	for _, id := range ids {
		states = append(states, l.producerState(id))
	}
	return states
}

func (l *Log) producerState(id int64) ProducerState {
	s, known := l.producers.State(id)
	return ProducerState{
		ProducerID: id, Known: known, Epoch: s.Epoch, LastSequence: s.LastSequence, LastTimestamp: s.LastTimestamp,
		CoordinatorEpoch: s.CoordinatorEpoch, Open: s.First >= 0, First: Offset(s.First), BeganMillis: s.BeganMillis,
	}
}
