package replica

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
)

// MarkerWrite is the end of a transaction on one partition and, once it is settled, what became of it.
type MarkerWrite struct {
	TopicPartition
	Marker batch.Marker
	// Version is the transaction's.
	Version int16

	// Err is the refusal. After a timeout or a change of leader, the marker may
	// have been stored all the same.
	Err error
}

// WriteMarkers appends each marker to the partition that this broker leads, before
// it returns. It calls done once, from any goroutine, when each is on every
// in-sync replica or has failed.
func (m *Manager) WriteMarkers(markers []MarkerWrite, timeout time.Duration, done func()) {
	results := make([]Write, len(markers))
	request := newProduce(results, ProduceOptions{Replicated: true, Timeout: timeout, Appended: func() {}, Done: func() {
		for i := range markers {
			markers[i].Err = results[i].Err
		}
		done()
	}})
	w, now := newWakeups(), time.Now()
	for i := range markers {
		if err := m.writeMarker(w, &request.writes[i], &markers[i], now); err != nil {
			w.finish(&request.writes[i], translate(err))
		}
	}
	request.await(w)
	w.run()
}

func (m *Manager) writeMarker(w *wakeups, write *pendingWrite, marker *MarkerWrite, now time.Time) error {
	p, err := m.find(marker.TopicPartition)
	if err != nil {
		// Kafka says so even of a partition that exists on other brokers.
		return wire.Errorf(kerr.UnknownTopicOrPartition, "%v", err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.acceptsWrites(true); err != nil {
		return err
	}
	if metadata.IsInternalTopic(p.log.ID().Name) {
		// Only its coordinator writes there. A producer may have named it, but has nothing in it to end.
		w.finish(write, nil)
		return nil
	}
	next, err := p.appendMarker(marker.Marker, marker.Version, now)
	if err != nil {
		return err
	}
	p.awaitReplicas(w, write, next, now)
	return nil
}

// appendMarker needs the lock, and the leadership.
func (p *partition) appendMarker(m batch.Marker, version int16, now time.Time) (next logstore.Offset, err error) {
	appended, err := p.log.AppendMarker(m, version, p.epoch, now)
	if err != nil {
		return 0, err
	}
	ended := int(m.ProducerEpoch)
	if version >= bumpingVersion {
		// The marker has the epoch of the next transaction, whose first batch may be waiting for it.
		ended--
	}
	p.leader.closeOpenings(m.ProducerID, ended)
	return appended.Next, nil
}
