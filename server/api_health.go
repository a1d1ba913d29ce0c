package server

import (
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/health"
	"github.com/kontiki-log/kontiki/internal/rights"
)

func (b *Broker) describeHealth(call *api.Call, q health.Question) (health.Report, error) {
	report := health.Answer(q, health.Node{
		Role: config.RoleBroker, File: b.config, Image: b.image.Load(), Status: b.status(), Listener: call.Listener, Space: b.space(),
		Transactions: b.openTransactions(), Damage: b.replicas.Damage(), Tiers: health.SumTiers(b.tiers.Statuses(), b.tiers.StoreFailure()),
	})
	if q.Traffic {
		report.Traffic = b.traffic(call)
	}
	return report, nil
}

// traffic leaves out the topics that the caller may not describe.
func (b *Broker) traffic(call *api.Call) *health.Traffic {
	started, topics, others := b.replicas.Traffic()
	t := &health.Traffic{Started: started.UnixNano(), ElapsedMicros: time.Since(started).Microseconds(), Others: health.TopicBytes(others)}
	img := b.image.Load()
	for _, counted := range topics {
		if topic := img.TopicByID(counted.ID); topic != nil && call.May(kmsg.ACLOperationDescribe, rights.Topic(topic.Name)) {
			t.Topics = append(t.Topics, health.TopicBytes(counted))
		}
	}
	return t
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
