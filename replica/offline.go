package replica

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// DirFailed takes the replicas in the store's offline directories out of service,
// and has the controller told. They stay offline for as long as they are assigned here.
func (m *Manager) DirFailed() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for p := range m.hosted {
		if p.log.Offline() {
			m.offline.Store(p.log.ID().Partition, nil)
			m.withdraw(p)
		}
	}
	m.offlineDirs.Store(new(m.store.OfflineDirs()))
	m.offlineNews.Raise()
}

// FailureUnreported reports whether the metadata has yet to show that a directory or replica is offline.
func (m *Manager) FailureUnreported() bool {
	return len(*m.offlineDirs.Load()) < len(m.store.OfflineDirs()) || m.offlineReport() != nil
}

func (m *Manager) isOffline(id metadata.PartitionID) bool {
	_, offline := m.offline.Load(id)
	return offline
}

func (m *Manager) offlineError(topic string, index int32) error {
	return wire.Errorf(kerr.KafkaStorageError, "broker %d has %s-%d in a log directory that is offline", m.self, topic, index)
}

// offlineReport is what the controller does not know yet, or nil.
func (m *Manager) offlineReport() *wire.OfflineReport {
	img, dirs := m.image.Load(), *m.offlineDirs.Load()
	if len(dirs) == 0 {
		return nil
	}
	report := &wire.OfflineReport{BrokerID: int32(m.self), BrokerEpoch: int64(metadata.NoBrokerEpoch), Dirs: dirs}
	self := img.Broker(m.self)
	if self == nil {
		return report
	}
	report.BrokerEpoch = int64(self.Epoch)
	unknown := map[metadata.UUID][]int32{}
	for key := range m.offline.Range {
		id := key.(metadata.PartitionID)
		if state := img.Partition(id); state != nil && slices.Contains(state.Replicas, m.self) && !state.IsOffline(m.self) {
			unknown[id.Topic] = append(unknown[id.Topic], id.Index)
		}
	}
	if len(unknown) == 0 && len(self.OfflineDirs) >= len(dirs) {
		return nil
	}
	for topic, partitions := range unknown {
		report.Topics = append(report.Topics, wire.OfflineTopic{TopicID: topic, Partitions: partitions})
	}
	return report
}

// reportFailures repeats itself until the metadata shows what it has said.
func (m *Manager) reportFailures() {
	for m.await(m.offlineNews) {
		for report := m.settledReport(); report != nil; report = m.settledReport() {
			if err := tellController(m, wire.ReportOffline, *report); err != nil {
				m.log.Debug("cannot report offline replicas; will try again", "error", err)
			}
			if !m.pause(reportInterval, nil) {
				return
			}
		}
	}
}

// settledReport waits for an image that is being applied. There is nothing to say before the first.
func (m *Manager) settledReport() *wire.OfflineReport {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.published {
		return nil
	}
	return m.offlineReport()
}
