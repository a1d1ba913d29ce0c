package server

import (
	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/logstore"
)

// repairRequestBytes is ample for requests that name one partition.
const repairRequestBytes = 4 << 10

// damageFound may ignore what comes early: a log is looked at when it gets its first role.
func (b *Broker) damageFound(log *logstore.Log) {
	if replicas := b.repairs.Load(); replicas != nil {
		replicas.DamageFound(log)
	}
}

func (b *Broker) readVerified(_ *api.Call, wanted wire.WantedBatches) (wire.VerifiedBatches, error) {
	return b.replicas.ReadVerified(wanted)
}

func (b *Broker) abandonDamage(_ *api.Call, a wire.Abandonment) ([]wire.DamagedRange, error) {
	return b.replicas.AbandonDamage(a)
}
