package replica

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/tier"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
)

// The times that ListOffsets gives a meaning of their own.
const (
	latestOffset          = -1
	earliestOffset        = -2
	largestTimestamp      = -3
	earliestLocalOffset   = -4
	latestTieredOffset    = -5
	earliestPendingOffset = -6
)

// OffsetQuery is one partition of a ListOffsets request.
type OffsetQuery struct {
	TopicPartition
	// Replica is the asker's replica ID: -1 for a consumer.
	Replica metadata.BrokerID
	// LeaderEpoch is the one that the asker believes current, or NoLeaderEpoch.
	LeaderEpoch metadata.LeaderEpoch
	// Timestamp is a time in milliseconds, or one of Kafka's negative values.
	Timestamp int64
	// ReadCommitted hides from a consumer what lies beyond the last stable offset.
	ReadCommitted bool
	// Deadline ends a search of the remote store.
	Deadline time.Time
}

var notFound = logstore.Found{Offset: -1, Timestamp: -1, Epoch: metadata.NoLeaderEpoch}

// ListOffset finds an offset by time or position. Without one, every field is -1.
func (m *Manager) ListOffset(q OffsetQuery) (logstore.Found, error) {
	p, err := m.find(q.TopicPartition)
	if err != nil {
		return notFound, err
	}
	p.mu.Lock()
	err = p.checkRole(q.LeaderEpoch, q.Replica != debuggingReplica)
	epoch, visible, settled := p.epoch, p.log.End(), true
	if err == nil && q.Replica == metadata.NoBroker {
		visible, settled = p.log.HighWatermark(), p.leader.Settled()
		if q.ReadCommitted {
			visible = p.log.LastStable(visible)
		}
		if q.Timestamp != earliestOffset && q.Timestamp != earliestLocalOffset {
			err = p.doubt(time.Now())
		}
	}
	s := search{partition: p}
	if p.leader != nil {
		s.tier = p.leader.tier
	}
	p.mu.Unlock()
	if err != nil {
		return notFound, err
	}
	if s.tier != nil {
		var cancel context.CancelFunc
		s.ctx, cancel = context.WithDeadline(m.ctx, q.Deadline)
		defer cancel()
	}

	var found logstore.Found
	var ok bool
	switch {
	case q.Timestamp >= 0:
		found, ok, err = s.offsetForTime(q.Timestamp, visible)
	case q.Timestamp == earliestOffset, q.Timestamp <= earliestLocalOffset && q.Timestamp >= earliestPendingOffset:
		found, ok = p.specialOffset(q.Timestamp)
	case q.Timestamp == latestOffset:
		found, ok = logstore.Found{Offset: visible, Timestamp: -1, Epoch: epoch}, settled
	case q.Timestamp == largestTimestamp && settled:
		found, ok, err = s.maxTimestamp(visible)
	}
	switch {
	case err != nil:
		return notFound, translate(err)
	case ok:
		return found, nil
	case !settled:
		return notFound, wire.Errorf(kerr.OffsetNotAvailable, "%v has a new leader, whose high watermark has yet to catch up", p)
	}
	return notFound, nil
}

// EndOfEpoch returns the latest epoch not after asked, and the offset at which it
// ends in the leader's log (KIP-101). current is the epoch that the asker thinks it is.
// An epoch that has left the log is sought in the remote store, for as long as ctx lasts.
func (m *Manager) EndOfEpoch(ctx context.Context, tp TopicPartition, current, asked metadata.LeaderEpoch) (metadata.LeaderEpoch, logstore.Offset, error) {
	p, err := m.find(tp)
	if err != nil {
		return metadata.NoLeaderEpoch, -1, err
	}
	p.mu.Lock()
	epoch, end, err := p.endOfEpoch(current, asked)
	var remote *tier.Partition
	if err == nil && end == p.log.Start() && p.hasRemotePast() {
		remote = p.leader.tier
	}
	p.mu.Unlock()
	if remote != nil {
		if epoch, end, ok := remote.EndOfEpoch(ctx, asked); ok {
			return epoch, end, nil
		}
	}
	return epoch, end, err
}

// endOfEpoch needs the partition's lock.
func (p *partition) endOfEpoch(current, asked metadata.LeaderEpoch) (metadata.LeaderEpoch, logstore.Offset, error) {
	if err := p.checkRole(current, true); err != nil {
		return metadata.NoLeaderEpoch, -1, err
	}
	if err := p.doubtLoss(time.Now()); err != nil && asked > p.epoch {
		return metadata.NoLeaderEpoch, -1, err
	}
	if err := p.log.ConfirmEpoch(asked, p.log.End()); err != nil {
		return metadata.NoLeaderEpoch, -1, translate(err)
	}
	epoch, end := p.log.EndOfEpoch(asked)
	return epoch, end, nil
}
