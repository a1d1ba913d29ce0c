package coordinator

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/replica"
)

// noSequence exempts a batch from the checks for gaps and retries. Its producer did not make it.
const noSequence = -1

// Participant is a Machine whose partition takes part in transactions.
type Participant interface {
	// ReplayPending is Replay for a record of a producer's transaction.
	ReplayPending(producerID int64, record Record) error
	// ReplayMarker ends a producer's transaction, of which no record may be left.
	ReplayMarker(batch.Marker)
}

// Guard is a producer's claim to write in a transaction. It lapses when a marker ends that.
type Guard struct {
	producerID int64
	epoch      int16
	claim      replica.Guard
}

// Guard begins a write in a transaction. Unless that is already open in this partition, its
// coordinator must vouch for it before Transact, which is then a later step of the same machine.
func (s *Step) Guard(producerID int64, epoch int16) (g Guard, open bool) {
	claim, open := s.log.Guard(producerID, epoch)
	return Guard{producerID, epoch, claim}, open
}

// Transact appends what the step has written as a batch of the guard's transaction. If it
// returns an error, those records are discarded. So the machine must not have applied them yet.
func (s *Step) Transact(g Guard) error {
	if len(s.Records) == 0 {
		return nil
	}
	b, _ := s.build(batch.BuildOptions{Transactional: true, ProducerID: g.producerID, ProducerEpoch: g.epoch, BaseSequence: noSequence}, nil)
	s.End, s.Records = s.Records[0].Offset, nil
	return s.try(func() (logstore.Offset, error) { return s.log.AppendGuarded(b, g.claim, s.Now) })
}

// Mark appends a marker, which the machine applies only if there is no error.
func (s *Step) Mark(m batch.Marker, transactionVersion int16) error {
	s.Flush()
	return s.try(func() (logstore.Offset, error) { return s.log.AppendMarker(m, transactionVersion, s.Now) })
}

// try tells a refusal, which leaves the log as it was, from a failure, which ends the machine.
func (s *Step) try(write func() (logstore.Offset, error)) error {
	if s.failure != nil {
		return kerr.NotCoordinator
	}
	next, err := write()
	switch wire.Code(err) {
	case 0:
		s.End = max(s.End, int64(next))
	case kerr.NotLeaderForPartition.Code, kerr.KafkaStorageError.Code, kerr.UnknownServerError.Code:
		s.failure = err
		return kerr.NotCoordinator
	}
	return err
}
