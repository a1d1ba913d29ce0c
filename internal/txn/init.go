package txn

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/internal/wire"
)

var errNoProducerID = wire.Errorf(kerr.CoordinatorLoadInProgress, "this broker has no producer ID to give out, and waits for the controller to grant more")

// initProducer makes the caller the one producer of an ID. A caller that has been that
// before says who it was (KIP-360), and a new one claims to be nobody.
func (m *machine) initProducer(step *coordinator.Step, e *entry, claim producer, timeoutMillis int32) (producer, error) {
	if !e.exists() {
		claim = nobody
	}
	switch {
	case e.isEnding():
		return nobody, errEnding
	case claim != nobody && claim != e.producer && !e.wasLast(claim):
		return nobody, kerr.ProducerFenced
	case step.Stalled != nil:
		return nobody, step.Stalled
	case e.state == ongoing:
		if m.fence(step, e, fenced, claim != nobody || m.level >= bumping); e.isEnding() {
			return nobody, errEnding
		}
	}

	r := e.next()
	switch {
	case e.wasLast(claim) && e.epoch <= lastUsableEpoch:
		r.previousID = e.previousID
	case !e.exists() || e.epoch >= lastUsableEpoch:
		id, ok := m.newProducerID()
		if !ok {
			return nobody, errNoProducerID
		}
		if r.producer, r.lastEpoch = (producer{id, 0}), claim.epoch; !e.exists() {
			r.previousID = id
		}
	default:
		r.epoch, r.lastEpoch = e.epoch+1, claim.epoch
	}
	r.state, r.timeoutMillis, r.started = empty, timeoutMillis, none
	m.store(step, e, r)
	return e.producer, nil
}

// wasLast reports whether p held the ID before the last bump, and may have missed the
// news of it. Once a transaction has begun in the new epoch, the news has arrived.
func (e *entry) wasLast(p producer) bool {
	if e.state == ongoing || e.lastEpoch == none || p.epoch != e.lastEpoch {
		return false
	}
	if p.epoch >= lastUsableEpoch {
		return p.id == e.previousID
	}
	return p.id == e.id
}
