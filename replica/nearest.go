package replica

import (
	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
)

// ListenerReader is a Reader that knows which brokers its client can reach. Any
// other Reader is taken to reach them all.
type ListenerReader interface {
	Reader
	// ListenerName is the listener on which the request arrived.
	ListenerName() string
}

// nearest returns the follower to which this leader should send a consumer, or
// NoBroker if none is nearer to it than the leader is (KIP-392).
func (p *partition) nearest(f *fetch, offset logstore.Offset) metadata.BrokerID {
	img := p.m.image.Load()
	if img.Broker(p.m.self).Rack == f.rack {
		return metadata.NoBroker
	}
	return p.leader.Holder(offset, func(id metadata.BrokerID) bool {
		broker := img.Broker(id)
		return broker.Active() && broker.Rack == f.rack && f.reaches(broker)
	})
}

func (f *fetch) reaches(broker *metadata.Broker) bool {
	reader, knows := f.reader.(ListenerReader)
	if !knows {
		return true
	}
	_, listens := broker.Endpoint(reader.ListenerName())
	return listens
}
