package isr

import (
	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
)

// StartMoved notes the new start of the leader's log.
func (l *Leader) StartMoved(start logstore.Offset) { l.start = start }

// LowWatermark is the offset below which no replica that is live, or that the
// controller could elect without an unclean election, has a record to show.
func (l *Leader) LowWatermark() logstore.Offset {
	lowest := l.start
	for i := range l.followers {
		if f := &l.followers[i]; f.live || f.mayLead() {
			lowest = min(lowest, f.start)
		}
	}
	return lowest
}

// Holder returns the most advanced follower that is in sync, is not on its way
// out, can serve an offset and is near, or else NoBroker (KIP-392).
func (l *Leader) Holder(offset logstore.Offset, near func(metadata.BrokerID) bool) metadata.BrokerID {
	best, bestEnd := metadata.NoBroker, unknownOffset
	for i := range l.followers {
		f := &l.followers[i]
		if f.inSync && f.mayJoin() && f.start <= offset && offset <= f.end && f.end > bestEnd && near(f.id) {
			best, bestEnd = f.id, f.end
		}
	}
	return best
}
