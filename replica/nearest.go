package replica

import (
	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
)

// nearest returns the follower to which this leader should send a consumer, or
// NoBroker if none is nearer to it than the leader is (KIP-392).
func (p *partition) nearest(f *fetch, offset logstore.Offset) metadata.BrokerID {
	img := p.m.image.Load()
	if img.Broker(p.m.self).Rack == f.rack {
		return metadata.NoBroker
	}
	return p.leader.Holder(offset, func(id metadata.BrokerID) bool {
		broker := img.Broker(id)
		if !broker.Active() || broker.Rack != f.rack {
			return false
		}
		_, reachable := broker.Endpoint(f.reader.ListenerName())
		return reachable
	})
}
