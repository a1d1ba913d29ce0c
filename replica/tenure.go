package replica

import (
	"fmt"
	"time"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
)

// Tenure is this broker's leadership of one partition for one leader epoch, as a
// state machine that is replicated through the partition needs it. Once the epoch
// has ended, its methods answer NOT_LEADER_OR_FOLLOWER.
type Tenure struct {
	partition *partition
	leader    *leadership
}

// Tenure returns the present leadership of a partition, if this broker has it.
// committed is called, with no lock held, when the high watermark has moved.
func (m *Manager) Tenure(id metadata.PartitionID, committed func()) (Tenure, bool) {
	p := m.hostedAs(id)
	if p == nil {
		return Tenure{}, false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.leader == nil {
		return Tenure{}, false
	}
	p.leader.onCommit = committed
	return Tenure{p, p.leader}, true
}

// Progress is how far a led partition has got.
type Progress struct {
	// Start and End are the log's, and Committed is its high watermark.
	Start, Committed, End logstore.Offset
	// Stalled is NOT_ENOUGH_REPLICAS while nothing can commit.
	Stalled error
	// Doubtful says that another broker may lead by now, and have committed more.
	Doubtful bool
}

// Progress reads the partition's offsets.
func (t Tenure) Progress() (Progress, error) {
	p := t.partition
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.leader != t.leader {
		return Progress{}, p.notLeader()
	}
	return Progress{
		Start: p.log.Start(), Committed: t.leader.HighWatermark(), End: p.log.End(),
		Stalled: p.acceptsWrites(true), Doubtful: p.doubt(time.Now()) != nil,
	}, nil
}

// Append writes a batch of the broker's own making, and returns the offset after
// it. It does so below the minimum ISR too, where the batch waits to commit.
func (t Tenure) Append(b batch.Batch, now time.Time) (next logstore.Offset, err error) {
	return t.append(now, func(p *partition) (logstore.Offset, error) { return p.appendOwn(b, now) })
}

// Guard prepares for a batch of a producer's transaction. Unless the transaction is
// already open on the partition, the caller must then ask its coordinator.
func (t Tenure) Guard(producerID int64, epoch int16) (guard Guard, alreadyOpen bool) {
	p := t.partition
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.isOpen(producerID, epoch) {
		return Guard{}, true
	}
	p.stir()
	return t.leader.guard(producerID, epoch, 0, time.Now()), false
}

// AppendGuarded is Append for a transactional batch. It writes nothing, and answers
// INVALID_TXN_STATE or INVALID_PRODUCER_EPOCH, if the transaction has ended since Guard.
func (t Tenure) AppendGuarded(b batch.Batch, guard Guard, now time.Time) (next logstore.Offset, err error) {
	return t.append(now, func(p *partition) (logstore.Offset, error) {
		if err := p.checkGuard(b, guard); err != nil {
			return 0, err
		}
		next, err := p.appendOwn(b, now)
		if err == nil {
			t.leader.closeOpenings(b.ProducerID(), int(b.ProducerEpoch()))
		}
		return next, err
	})
}

// AppendMarker is Append for the end of a transaction of that version. It writes
// nothing, and answers INVALID_PRODUCER_EPOCH or TRANSACTION_COORDINATOR_FENCED, if the marker is stale.
func (t Tenure) AppendMarker(m batch.Marker, version int16, now time.Time) (next logstore.Offset, err error) {
	return t.append(now, func(p *partition) (logstore.Offset, error) { return p.appendMarker(m, version, now) })
}

// append runs write under the partition's lock, if the tenure still holds.
func (t Tenure) append(now time.Time, write func(*partition) (logstore.Offset, error)) (next logstore.Offset, err error) {
	p := t.partition
	p.locked(func(w *wakeups) {
		if p.leader != t.leader {
			err = p.notLeader()
		} else if next, err = write(p); err == nil {
			p.notify(w, grew)
			p.noteAppend(w, now)
		}
	})
	return next, translate(err)
}

func (p *partition) appendOwn(b batch.Batch, now time.Time) (next logstore.Offset, err error) {
	appended, err := p.log.Append(b, 0, p.epoch, now)
	if err == nil {
		p.traffic.produced(b)
	}
	return appended.Next, err
}

// Read appends to dst the checked batches from an offset on, committed or not: at least one,
// and otherwise up to maxBytes. Damage anywhere further on refuses it, as replaying would be in vain.
func (t Tenure) Read(dst []byte, from logstore.Offset, maxBytes int) (_ []byte, err error) {
	log := t.partition.log
	for _, d := range log.Damage() {
		if d.To > from {
			err = fmt.Errorf("offsets %d to %d: %w", d.From, d.To-1, logstore.ErrDamaged)
			break
		}
	}
	for had := len(dst); err == nil && len(dst) == had && from < log.End(); {
		dst, from, err = log.ReadVerified(dst, from, log.End(), maxBytes)
	}
	// Only a follower truncates, so if the epoch still holds, so do the bytes.
	if _, ended := t.Progress(); ended != nil {
		return nil, ended
	}
	return dst, translate(err)
}
