package replica

import (
	"slices"
	"time"

	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/logstore"
)

// Reports are repeated because a new controller has none of them.
const reportInterval = 250 * time.Millisecond

// reportLeaderlessLogs tells the controller how far this broker's logs reach,
// for each partition that no replica is known to hold in full.
func (m *Manager) reportLeaderlessLogs() {
	for m.await(m.leaderless) {
		for reports := m.leaderlessLogs(); len(reports) > 0; reports = m.leaderlessLogs() {
			if err := m.report(reports); err != nil {
				m.log.Debug("cannot report leaderless logs; will try again", "error", err)
			}
			if !m.pause(reportInterval, m.leaderless) {
				return
			}
		}
	}
}

// report syncs each log first. The winner alone stays eligible, so a power cut must not take from it what won the election.
func (m *Manager) report(reports []wire.LogReport) error {
	var logs []*logstore.Log
	reports = slices.DeleteFunc(reports, func(r wire.LogReport) bool {
		p, err := m.find(TopicPartition{TopicID: r.TopicID, ByID: true, Index: r.Partition})
		if err == nil {
			logs = append(logs, p.log)
		}
		return err != nil
	})
	failures, synced := m.store.SyncLogs(logs), reports[:0]
	for i, r := range reports {
		if failures[i] == nil {
			synced = append(synced, r)
		}
	}
	for _, chunk := range splitReports(synced) {
		body := wire.LogReports{BrokerID: int32(m.self), BrokerEpoch: int64(m.brokerEpoch()), Logs: chunk}
		if err := tellController(m, wire.ReportLogs, body); err != nil {
			return err
		}
	}
	return nil
}

// epochsPerReport keeps a request near 1 MiB. One past the controller's limit
// would be refused at every repeat, and its partitions would never get a leader.
const epochsPerReport = 50_000

// splitReports cuts reports into requests, by partitions and by their epochs.
func splitReports(reports []wire.LogReport) (chunks [][]wire.LogReport) {
	for len(reports) > 0 {
		n, epochs := 1, len(reports[0].Epochs)
		for ; n < min(len(reports), partitionsPerRequest); n++ {
			if epochs += len(reports[n].Epochs); epochs > epochsPerReport {
				break
			}
		}
		chunks, reports = append(chunks, reports[:n]), reports[n:]
	}
	return chunks
}

// leaderlessLogs holds Manager.mu, so that no role changes while a log is measured.
func (m *Manager) leaderlessLogs() []wire.LogReport {
	m.mu.Lock()
	defer m.mu.Unlock()
	img := m.image.Load()
	var reports []wire.LogReport
	for id := range img.Leaderless() {
		state, p := img.Partition(id), m.hostedAs(id)
		if p == nil || len(state.ISR) > 0 || len(state.ELR) > 0 {
			continue
		}
		report := wire.LogReport{
			TopicID: id.Topic, Partition: id.Index, LeaderEpoch: int32(state.LeaderEpoch),
			StartOffset: int64(p.log.Start()), EndOffset: int64(p.log.End()), Damaged: p.log.MayLackEnd(), Unreadable: unreadable(p.log.Damage()),
		}
		for _, start := range p.log.Epochs() {
			report.Epochs = append(report.Epochs, wire.EpochStart{Epoch: int32(start.Epoch), Offset: int64(start.Offset)})
		}
		reports = append(reports, report)
	}
	return reports
}

func unreadable(damage []logstore.Damage) (offsets int64) {
	for _, d := range damage {
		offsets += int64(d.To - d.From)
	}
	return offsets
}
