package server

import (
	"slices"

	"github.com/kontiki-log/kontiki/metadata"
)

// leaderHints are the brokers that a reply's refusals point to. Their addresses go
// with it, so that the client needs no Metadata request to follow (KIP-951).
type leaderHints []metadata.BrokerID

func (h *leaderHints) add(leader metadata.BrokerID) {
	if leader != metadata.NoBroker && !slices.Contains(*h, leader) {
		*h = append(*h, leader)
	}
}

func (h leaderHints) each(img *metadata.Image, listener string, f func(*metadata.Broker, metadata.Endpoint)) {
	for _, id := range h {
		if at, ok := liveEndpoint(img.Broker(id), listener); ok {
			f(img.Broker(id), at)
		}
	}
}
