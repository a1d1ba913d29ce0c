package server

import (
	"context"
	"errors"

	"github.com/kontiki-log/kontiki/internal/api"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/health"
	"github.com/kontiki-log/kontiki/internal/metrics"
	"github.com/kontiki-log/kontiki/metadata"
)

func (b *Broker) listenForHTTP() (err error) {
	b.http, err = metrics.Listen(metrics.Options{Config: b.config, Role: config.RoleBroker, ClusterID: b.dirs.ClusterID, Logger: b.log})
	return err
}

func (b *Broker) serveMetrics() {
	b.http.Watch(b.readiness, b.network.Collect, b.store.Collect, b.collectSpace, b.replicas.Collect, b.collectGroupLag, b.transactions.Collect,
		func(s *metrics.Scrape) { s.Add(metrics.MetadataOffset, float64(b.image.Load().Offset())) })
}

// readiness does not depend on reaching the quorum: without one, brokers go on
// serving, and taking them all out of a load balancer would end that.
func (b *Broker) readiness() error {
	switch {
	case errors.Is(context.Cause(b.ctx), ErrRestored):
		return errors.New("restoring: the controllers were restored from a backup, and wait for kctl metadata recover")
	case b.ctx.Err() != nil, b.member.leaving.Load():
		return errors.New("shutting down")
	case b.member.epoch.Load() == int64(metadata.NoBrokerEpoch):
		return errors.New("not registered: no active controller has accepted this broker yet")
	case !b.isReady():
		return errors.New("fenced: catching up with the cluster's metadata")
	case b.image.Load().Broker(b.id).Fenced:
		return errors.New("fenced: the controller has missed this broker's heartbeats")
	}
	return nil
}

func (b *Broker) describeHealth(call *api.Call, q health.Question) (health.Report, error) {
	return health.Answer(q, health.Node{
		Role: config.RoleBroker, File: b.config, Image: b.image.Load(), Status: b.status(), Listener: call.Listener, Space: b.space(),
		Transactions: b.openTransactions(), Damage: b.replicas.Damage(),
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
