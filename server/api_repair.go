package server

import (
	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/wire"
)

// repairRequestBytes is ample for requests that name one partition.
const repairRequestBytes = 4 << 10

func (b *Broker) readVerified(_ *api.Call, wanted wire.WantedBatches) (wire.VerifiedBatches, error) {
	return b.replicas.ReadVerified(wanted)
}

func (b *Broker) abandonDamage(_ *api.Call, a wire.Abandonment) ([]wire.DamagedRange, error) {
	return b.replicas.AbandonDamage(a)
}
