package server

import (
	"slices"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/wire"
)

func (b *Broker) describeTiers(_ *api.Call, topics []string) (wanted []wire.TierStatus, _ error) {
	slices.Sort(topics)
	for _, status := range b.tiers.Statuses() {
		if _, named := slices.BinarySearch(topics, status.Topic); named {
			wanted = append(wanted, status)
		}
	}
	return wanted, nil
}

func (b *Broker) readStart(_ *api.Call, wanted wire.WantedStart) (wire.LocalStart, error) {
	return b.replicas.LocalStart(wanted)
}
