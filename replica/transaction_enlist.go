package replica

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// Transaction lets a request's batches belong to a transaction.
type Transaction struct {
	// Enlist asks the producer's coordinator whether the partitions, on which it has
	// nothing open, are in its transaction. It must not wait, and must call done once
	// and with no lock held, with an error or nil for each partition.
	Enlist func(producerID int64, epoch int16, partitions []metadata.PartitionID, done func(errs []error))
	// Version is the transaction version that the request speaks.
	Version int16
}

// A heldWrite is a transaction's first batch on a partition, while the coordinator is asked.
type heldWrite struct {
	write     *pendingWrite
	partition *partition
	leader    *leadership
	batch     batch.Batch
	guard     Guard
}

// checkProducers refuses a request whose transactional batches could not all be
// verified by one question to one coordinator.
func (t Transaction) checkProducers(writes []Write) error {
	var first batch.Batch
	for i := range writes {
		b := batch.Batch(writes[i].Records)
		switch {
		case len(b) < batch.HeaderBytes || !b.IsTransactional() || b.Magic() != 2:
		case t.Enlist == nil:
			return wire.Errorf(kerr.TransactionalIDAuthorizationFailed, "the request has a transactional batch, but no transactional ID")
		case first == nil:
			first = b
		case b.ProducerID() != first.ProducerID() || b.ProducerEpoch() != first.ProducerEpoch():
			return wire.Errorf(kerr.InvalidProducerIDMapping, "the request has transactional batches of producer %d, epoch %d, and of producer %d, epoch %d",
				first.ProducerID(), first.ProducerEpoch(), b.ProducerID(), b.ProducerEpoch())
		}
	}
	return nil
}

// hold puts a transactional batch aside, unless it continues a transaction in the log.
func (p *partition) hold(write *pendingWrite, b batch.Batch, now time.Time) (held bool, err error) {
	if open, err := p.continues(b); open || err != nil {
		return false, err
	}
	p.stir()
	guard := p.leader.guard(b.ProducerID(), b.ProducerEpoch(), b.BaseSequence(), now)
	write.request.held = append(write.request.held, heldWrite{write, p, p.leader, b, guard})
	return true, nil
}

// enlist appends the held batches once the coordinator has answered. Only then has
// the request taken effect, so the next on its connection cannot overtake them.
func (r *produce) enlist() {
	partitions := make([]metadata.PartitionID, len(r.held))
	for i := range r.held {
		partitions[i] = r.held[i].partition.log.ID().Partition
	}
	first := r.held[0].batch
	r.Transaction.Enlist(first.ProducerID(), first.ProducerEpoch(), partitions, func(errs []error) {
		w, now := newWakeups(), time.Now()
		for i := range r.held {
			err := errs[i]
			if err == nil {
				err = translate(r.held[i].store(w, now))
			}
			if err != nil {
				w.finish(r.held[i].write, err)
			}
		}
		r.held = nil
		r.await(w)
		w.run()
	})
}

func (h *heldWrite) store(w *wakeups, now time.Time) error {
	p, b := h.partition, h.batch
	p.mu.Lock()
	defer p.mu.Unlock()
	// A marker may have come through another leader.
	if p.leader != h.leader {
		return p.notLeader()
	}
	if err := p.checkGuard(b, h.guard); err != nil {
		return err
	}
	// The log lets a producer that it does not know start anywhere.
	if first := h.guard.opening.lowestSequence; b.BaseSequence() > first && !p.log.Producer(b.ProducerID()).Known {
		return wire.Errorf(kerr.OutOfOrderSequenceNumber, "producer %d must start at sequence %d on %v, not at %d", b.ProducerID(), first, p, b.BaseSequence())
	}
	err := p.store(w, h.write, b, now)
	// A copy of an earlier transaction's batch begins nothing, and the real first one may be waiting.
	if p.isOpen(b.ProducerID(), b.ProducerEpoch()) {
		p.leader.closeOpenings(b.ProducerID(), int(b.ProducerEpoch()))
	}
	return err
}
