package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/health"
	"github.com/kontiki-log/kontiki/internal/metrics"
	"github.com/kontiki-log/kontiki/metadata"
)

func (b *Broker) listenForHTTP() (err error) {
	b.http, err = metrics.Listen(metrics.Options{Config: b.config, Role: config.RoleBroker, ClusterID: b.dirs.ClusterID, Logger: b.log})
	return err
}

// watchRecovery has the HTTP listener tell of the store while it is being opened.
func (b *Broker) watchRecovery() {
	b.http.Watch(func() error {
		return fmt.Errorf("starting: the logs are being opened, and recovered if the last run crashed: %v", &b.recovery)
	}, b.recovery.Collect)
}

func (b *Broker) serveMetrics() {
	b.http.Watch(b.readiness, b.network.Collect, b.store.Collect, b.collectSpace, b.replicas.Collect, b.collectGroupLag, b.transactions.Collect, b.collectTiers,
		func(s *metrics.Scrape) { s.Add(metrics.MetadataOffset, float64(b.image.Load().Offset())) })
}

func (b *Broker) collectSpace(s *metrics.Scrape) {
	b.recovery.Collect(s)
	s.Add(metrics.DiskStall, b.watchdog.Longest().Seconds())
	for _, dir := range b.store.Space() {
		s.Add(metrics.DiskReserve, float64(dir.ReserveBytes), dir.Path)
		s.AddFlag(metrics.DiskFull, dir.Full, dir.Path)
	}
}

func (b *Broker) collectTiers(s *metrics.Scrape) {
	topics := map[string]health.TierTotals{}
	var failing, unreadable float64
	for _, status := range b.tiers.Statuses() {
		topics[status.Topic] = topics[status.Topic].With(status)
		if status.Failure != "" {
			failing++
		}
		if status.Unreadable != "" {
			unreadable++
		}
	}
	// The largest go first, in case there are more than a scrape holds.
	byTopic := func(m *metrics.Metric, value func(health.TierTotals) int64) {
		for _, name := range slices.SortedFunc(maps.Keys(topics), func(x, y string) int { return cmp.Compare(value(topics[y]), value(topics[x])) }) {
			s.Add(m, float64(value(topics[name])), name)
		}
	}
	byTopic(metrics.TieredLocalBytes, func(t health.TierTotals) int64 { return t.LocalBytes })
	byTopic(metrics.TieredRemoteBytes, func(t health.TierTotals) int64 { return t.RemoteBytes })
	byTopic(metrics.UploadLagBytes, func(t health.TierTotals) int64 { return t.LagBytes })
	byTopic(metrics.UploadLagSegments, func(t health.TierTotals) int64 { return int64(t.LagSegments) })
	s.AddFlag(metrics.RemoteStoreFailing, b.tiers.StoreFailure() != "")
	s.Add(metrics.RemoteFailingPartitions, failing)
	s.Add(metrics.RemoteUnreadablePartitions, unreadable)

	counts := b.tiers.Counts()
	s.Add(metrics.RemoteBytesUp, float64(counts.UploadedBytes))
	s.Add(metrics.RemoteBytesDown, float64(counts.DownloadedBytes))
	s.Add(metrics.RemoteDeletions, float64(counts.DeletedObjects))
	s.Add(metrics.RemoteErrors, float64(counts.UploadErrors), "upload")
	s.Add(metrics.RemoteErrors, float64(counts.ReadErrors), "read")
	s.Add(metrics.RemoteErrors, float64(counts.DeleteErrors), "delete")
	s.Add(metrics.RemoteCacheBytes, float64(counts.CacheBytes))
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
