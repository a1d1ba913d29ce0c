package server

import (
	"slices"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/metadata"
)

// clusterView is one image as the clients of one listener see it.
type clusterView struct {
	img      *metadata.Image
	listener string
	self     metadata.BrokerID
	silent   []int32
}

func (b *Broker) viewFor(call *api.Call) clusterView {
	return clusterView{img: b.image.Load(), listener: call.Listener, self: b.id}
}

// routesFor is viewFor without the silent brokers, so that no client waits on one. It is not for
// descriptions, on which operators act. It reads the hint once, so that a reply agrees with itself.
func (b *Broker) routesFor(call *api.Call) clusterView {
	silent := b.silence.Brokers() // Before the image, which has a broker's fencing by the time that the hint drops it.
	view := b.viewFor(call)
	view.silent = silent
	return view
}

func (v clusterView) endpoint(id metadata.BrokerID) (metadata.Endpoint, bool) {
	if id != v.self && slices.Contains(v.silent, int32(id)) {
		return metadata.Endpoint{}, false
	}
	return liveEndpoint(v.img.Broker(id), v.listener)
}

// liveEndpoint is where a client of listener finds a broker, unless it is fenced.
func liveEndpoint(broker *metadata.Broker, listener string) (metadata.Endpoint, bool) {
	if broker == nil || broker.Fenced {
		return metadata.Endpoint{}, false
	}
	return broker.Endpoint(listener)
}

func (v clusterView) isLive(id metadata.BrokerID) bool {
	_, ok := v.endpoint(id)
	return ok
}

// controller is the broker to which clients send admin requests. Any forwards
// them, and the one that has just answered is the likeliest to answer again.
func (v clusterView) controller() metadata.BrokerID {
	if v.img.Broker(v.self).Active() {
		return v.self
	}
	found := metadata.NoBroker
	for broker := range v.img.Brokers() {
		if v.isLive(broker.ID) && (found == metadata.NoBroker || broker.Active()) {
			found = broker.ID
		}
	}
	return found
}

func (v clusterView) leader(state *metadata.Partition) metadata.BrokerID {
	if v.isLive(state.Leader) {
		return state.Leader
	}
	return metadata.NoBroker
}

func (v clusterView) offline(state *metadata.Partition) []int32 { return v.appendOffline(nil, state) }

func (v clusterView) appendOffline(offline []int32, state *metadata.Partition) []int32 {
	for _, id := range state.Replicas {
		if !v.isLive(id) || state.IsOffline(id) {
			offline = append(offline, int32(id))
		}
	}
	return offline
}

// wireIDs is never nil, which some fields would encode as null.
func wireIDs(ids []metadata.BrokerID) []int32 { return appendIDs(make([]int32, 0, len(ids)), ids) }

func appendIDs(out []int32, ids []metadata.BrokerID) []int32 {
	for _, id := range ids {
		out = append(out, int32(id))
	}
	return out
}

func nullIfEmpty(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}
