package replica

import (
	"slices"
	"sync"
	"time"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/peer"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// linkChecksPerTimeout sets the pace of the search for leaders that do not answer.
const linkChecksPerTimeout = 5

// watchLinks tells the controller of leaders that this broker cannot reach, which their heartbeats
// do not show. Half of the timeout is for a fetch to go unanswered, and half for a new connection,
// which a leader that is merely slow accepts. One stays on the list until it accepts, whether it leads or not.
func (m *Manager) watchLinks() {
	timeout := config.LeaderUnreachableTimeout.Get(m.config)
	patience := timeout/2 + config.ReplicaFetchWaitMax.Get(m.config)
	var unreachable []metadata.BrokerID
	for m.pause(timeout/linkChecksPerTimeout, nil) {
		suspects := append(m.silentLeaders(patience), unreachable...)
		if len(suspects) == 0 {
			continue
		}
		before, report := unreachable, wire.LinkReport{TimeoutMillis: int32(timeout.Milliseconds())}
		unreachable = nil
		for _, probe := range m.probeBrokers(timeout / 2) {
			switch id := probe.broker.ID; {
			case m.ctx.Err() != nil:
				return
			case probe.err == nil:
				report.Reached = append(report.Reached, registrationOf(probe.broker))
				if slices.Contains(before, id) {
					m.log.Info("can reach a broker again", "broker", id)
				}
			case slices.Contains(suspects, id):
				unreachable, report.Unreachable = append(unreachable, id), append(report.Unreachable, registrationOf(probe.broker))
				if !slices.Contains(before, id) {
					m.log.Warn("cannot reach a leader that is not fenced; telling the controller", "leader", id, "error", probe.err)
				}
			}
		}
		m.unreachable.Store(int32(len(unreachable)))
		if len(unreachable)+len(before) > 0 {
			m.reportLinks(report)
		}
	}
}

// silentLeaders lists the active brokers that have left a fetcher without an answer for so long.
func (m *Manager) silentLeaders(patience time.Duration) (silent []metadata.BrokerID) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for id, f := range m.fetchers {
		if since := f.unanswered.Load(); since != 0 && m.clock()-time.Duration(since) > patience && m.image.Load().Broker(id.source).Active() {
			silent = append(silent, id.source)
		}
	}
	return silent
}

type probe struct {
	broker *metadata.Broker
	err    error
}

// probeBrokers connects to every other active broker. The controller needs to know who could follow whom.
func (m *Manager) probeBrokers(timeout time.Duration) (probes []*probe) {
	dialer := m.dialer
	dialer.Timeout = timeout
	var dials sync.WaitGroup
	for b := range m.image.Load().Brokers() {
		if b.ID == m.self || !b.Active() {
			continue
		}
		p := &probe{broker: b}
		probes = append(probes, p)
		dials.Go(func() { p.err = m.probe(dialer, b) })
	}
	dials.Wait()
	return probes
}

func (m *Manager) probe(dialer peer.Dialer, b *metadata.Broker) error {
	address, err := m.addressOf(b)
	if err != nil {
		return err
	}
	conn, err := dialer.Dial(m.ctx, address)
	if err == nil {
		conn.Close()
	}
	return err
}

func (m *Manager) reportLinks(report wire.LinkReport) {
	report.From = registrationOf(m.image.Load().Broker(m.self))
	if err := tellController(m, wire.ReportLinks, report); err != nil {
		m.log.Debug("cannot report which leaders are out of reach", "error", err)
	}
}

func registrationOf(b *metadata.Broker) wire.Registration {
	return wire.Registration{ID: int32(b.ID), Epoch: int64(b.Epoch)}
}
