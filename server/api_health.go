package server

import (
	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/health"
)

func (b *Broker) describeHealth(call *api.Call, q health.Question) (health.Report, error) {
	return health.Answer(q, health.Node{
		Role: config.RoleBroker, File: b.config, Image: b.image.Load(), Status: b.status(), Listener: call.Listener, Space: b.space(),
		Transactions: b.openTransactions(), Damage: b.replicas.Damage(), Tiers: health.SumTiers(b.tiers.Statuses(), b.tiers.StoreFailure()),
	}), nil
}

func (b *Broker) openTransactions() (open []health.OpenTransaction) {
	for _, t := range b.replicas.OpenTransactions() {
		open = append(open, health.OpenTransaction{
			Topic: t.Topic, Partition: t.Partition, ProducerID: t.ProducerID, ProducerEpoch: t.ProducerEpoch,
			FirstOffset: int64(t.First), Lag: t.Lag, AgeMillis: t.Age.Milliseconds(), Late: t.Late,
		})
	}
	return open
}

func (b *Broker) space() (all []health.Space) {
	for _, dir := range b.store.Space() {
		all = append(all, health.Space(dir))
	}
	return all
}
