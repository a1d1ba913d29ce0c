package coordinatortest

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/replica"
)

// A producer is what the log knows of one. Its guards are not told apart: a marker ends them all.
type producer struct {
	epoch            int16
	coordinatorEpoch int32
	open, guarded    bool
}

func (l *Log) producer(id int64) *producer {
	if l.producers == nil {
		l.producers = map[int64]*producer{}
	}
	if l.producers[id] == nil {
		l.producers[id] = &producer{}
	}
	return l.producers[id]
}

// Guard implements coordinator.Log.
func (l *Log) Guard(producerID int64, epoch int16) (_ replica.Guard, open bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := l.producer(producerID)
	p.guarded = true
	return replica.Guard{}, p.open && p.epoch == epoch
}

// AppendGuarded implements coordinator.Log.
func (l *Log) AppendGuarded(b batch.Batch, _ replica.Guard, _ time.Time) (logstore.Offset, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := l.producer(b.ProducerID())
	switch {
	case b.ProducerEpoch() < p.epoch:
		return 0, kerr.InvalidProducerEpoch
	case !p.guarded:
		return 0, kerr.InvalidTxnState
	}
	next, err := l.append(b)
	if err == nil {
		p.epoch, p.open = b.ProducerEpoch(), true
	}
	return next, err
}

// AppendMarker implements coordinator.Log.
func (l *Log) AppendMarker(m batch.Marker, _ int16, now time.Time) (logstore.Offset, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := l.producer(m.ProducerID)
	switch {
	case m.ProducerEpoch < p.epoch:
		return 0, kerr.InvalidProducerEpoch
	case m.CoordinatorEpoch < p.coordinatorEpoch:
		return 0, kerr.TransactionCoordinatorFenced
	}
	next, err := l.append(m.Build(now))
	if err == nil {
		*p = producer{epoch: m.ProducerEpoch, coordinatorEpoch: m.CoordinatorEpoch}
	}
	return next, err
}
