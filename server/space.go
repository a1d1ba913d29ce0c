package server

import (
	"fmt"

	"github.com/kontiki-log/kontiki/internal/health"
	"github.com/kontiki-log/kontiki/internal/metrics"
)

// watchRecovery has the HTTP listener tell of the store while it is being opened.
func (b *Broker) watchRecovery() {
	b.http.Watch(func() error {
		return fmt.Errorf("starting: the logs are being opened, and recovered if the last run crashed: %v", &b.recovery)
	}, b.recovery.Collect)
}

func (b *Broker) space() (all []health.Space) {
	for _, dir := range b.store.Space() {
		all = append(all, health.Space(dir))
	}
	return all
}

func (b *Broker) collectSpace(s *metrics.Scrape) {
	b.recovery.Collect(s)
	s.Add(metrics.DiskStall, b.watchdog.Longest().Seconds())
	for _, dir := range b.store.Space() {
		s.Add(metrics.DiskReserve, float64(dir.ReserveBytes), dir.Path)
		s.AddFlag(metrics.DiskFull, dir.Full, dir.Path)
	}
}
