package replica

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/wire"
)

const (
	// bumpingVersion is the transaction version from which every marker raises its producer's epoch.
	bumpingVersion = 2

	// An opening outlasts a refusal by the coordinator, for the sake of its lowest
	// sequence. These bound what producers that never come back leave behind.
	maxOpenings     = 4096
	openingLifetime = 10 * time.Minute
)

// Guard is taken before a transaction's coordinator is asked about a partition, and
// shown at the append. It proves that the transaction has not ended there in
// between, which would leave the batch open for ever (KIP-890). It needs no release.
type Guard struct{ opening *opening }

// An opening is a producer's attempt to begin a transaction on a partition. The
// partition's lock guards it.
type opening struct {
	producerID int64
	epoch      int16
	// lowestSequence keeps a producer's second batch from overtaking a first that was turned back.
	lowestSequence int32
	askedAt        time.Time
	closed         bool // by a marker, or by the transaction's first batch
	lapsed         bool // forgotten, so that a marker would have gone unnoticed
}

// isOpen reports whether the producer has a transaction in the log at that epoch.
func (p *partition) isOpen(producerID int64, epoch int16) bool {
	state := p.log.Producer(producerID)
	return state.Open && state.Epoch == epoch
}

// guard returns the producer's opening, which concurrent requests share.
func (l *leadership) guard(producerID int64, epoch int16, sequence int32, now time.Time) Guard {
	for _, o := range l.openings {
		if o.producerID == producerID && o.epoch == epoch {
			o.lowestSequence, o.askedAt = min(o.lowestSequence, sequence), now
			return Guard{o}
		}
	}
	if len(l.openings) == maxOpenings {
		l.openings[0].lapsed = true
		l.openings = slices.Delete(l.openings, 0, 1)
	}
	o := &opening{producerID: producerID, epoch: epoch, lowestSequence: sequence, askedAt: now}
	l.openings = append(l.openings, o)
	return Guard{o}
}

// closeOpenings ends a producer's openings up to an epoch.
func (l *leadership) closeOpenings(producerID int64, epoch int) {
	l.openings = slices.DeleteFunc(l.openings, func(o *opening) bool {
		o.closed = o.producerID == producerID && int(o.epoch) <= epoch
		return o.closed
	})
}

func (l *leadership) expireOpenings(now time.Time) {
	l.openings = slices.DeleteFunc(l.openings, func(o *opening) bool {
		o.lapsed = now.Sub(o.askedAt) > openingLifetime
		return o.lapsed
	})
	if len(l.openings) == 0 {
		l.openings = nil
	}
}

// checkGuard refuses a transactional batch that neither continues a transaction nor may begin one.
func (p *partition) checkGuard(b batch.Batch, g Guard) error {
	if open, err := p.continues(b); open || err != nil {
		return err
	}
	switch id, epoch, o := b.ProducerID(), b.ProducerEpoch(), g.opening; {
	case o == nil || o.closed || o.producerID != id || o.epoch != epoch:
		return wire.Errorf(kerr.InvalidTxnState, "the transaction of producer %d ended on %v before this batch could join it", id, p)
	case o.lapsed:
		return wire.Errorf(kerr.NotEnoughReplicas, "%v gave up waiting for the coordinator of producer %d; send the batch again", p, id)
	}
	return nil
}

// continues reports whether a batch belongs to a transaction that is open in the log, and refuses one of a fenced producer.
func (p *partition) continues(b batch.Batch) (bool, error) {
	state := p.log.Producer(b.ProducerID())
	if state.Known && b.ProducerEpoch() < state.Epoch {
		return false, p.staleProducer(b, state.Epoch)
	}
	return state.Open && b.ProducerEpoch() == state.Epoch, nil
}

func (p *partition) staleProducer(b batch.Batch, current int16) error {
	return wire.Errorf(kerr.InvalidProducerEpoch, "producer %d has epoch %d on %v, and the batch has %d", b.ProducerID(), current, p, b.ProducerEpoch())
}
