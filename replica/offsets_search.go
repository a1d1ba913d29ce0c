package replica

import (
	"context"

	"github.com/kontiki-log/kontiki/internal/tier"
	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
)

// A search is a lookup by time in the remote store and the log together.
type search struct {
	*partition
	ctx  context.Context
	tier *tier.Partition // nil if there is only the log
}

// across runs find again if segments have left the log meanwhile, since it may then have missed them in both places.
func (s search) across(find func() (logstore.Found, bool, error)) (logstore.Found, bool, error) {
	for {
		start := s.log.Start()
		if found, ok, err := find(); err != nil || s.tier == nil || s.log.Start() == start || ok && found.Offset < start {
			return found, ok, err
		}
	}
}

func (s search) offsetForTime(timestamp int64, upTo logstore.Offset) (logstore.Found, bool, error) {
	return s.across(func() (logstore.Found, bool, error) {
		if s.tier != nil && s.hasRemotePast() {
			if found, ok, err := s.tier.OffsetForTime(s.ctx, timestamp, s.log.Start()); ok || err != nil {
				return found, ok, err
			}
		}
		return s.log.OffsetForTime(timestamp, upTo)
	})
}

func (s search) maxTimestamp(upTo logstore.Offset) (logstore.Found, bool, error) {
	return s.across(func() (logstore.Found, bool, error) {
		local, ok, err := s.log.MaxTimestamp(upTo)
		if err == nil && s.tier != nil && s.hasRemotePast() {
			if remote, found, err := s.tier.MaxTimestamp(s.ctx, max(local.Timestamp, 0), s.log.Start()); found || err != nil {
				return remote, found, err
			}
		}
		return local, ok, err
	})
}

// specialOffset answers the times that stand for the ends of a partition's two parts.
func (p *partition) specialOffset(which int64) (logstore.Found, bool) {
	tiering, offset := p.tiering.Load(), p.first()
	switch which {
	case earliestLocalOffset:
		offset = max(offset, p.log.Start())
	case latestTieredOffset:
		if !tiering.InUse() || !tiering.Holds() {
			return notFound, false
		}
		return logstore.Found{Offset: logstore.Offset(tiering.End - 1), Timestamp: -1, Epoch: tiering.LastEpoch}, true
	case earliestPendingOffset:
		if !tiering.InUse() {
			return notFound, false
		}
		offset = max(offset, logstore.Offset(tiering.Next()))
	}
	epoch := p.log.EpochAt(offset)
	if offset < p.log.Start() {
		if epoch = metadata.NoLeaderEpoch; tiering != nil && tiering.Holds() && int64(offset) == tiering.Start {
			epoch = tiering.FirstEpoch
		}
	}
	return logstore.Found{Offset: offset, Timestamp: -1, Epoch: epoch}, true
}
