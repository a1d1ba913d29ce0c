package replica

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/metrics"
	"github.com/kontiki-log/kontiki/logstore"
)

const (
	// Only a transaction that outlasts the clients' default transaction.timeout.ms is worth a series of its own.
	longTransaction       = time.Minute
	maxListedTransactions = 100
	// lateMargin is the time that Kafka gives a coordinator to abort a transaction that has timed out.
	lateMargin = 5 * time.Minute
)

// Producers lists the producers that the local replica knows, whether it leads or follows (KIP-664).
func (m *Manager) Producers(tp TopicPartition) ([]logstore.ProducerState, error) {
	p, err := m.find(tp)
	if err != nil {
		return nil, err
	}
	return p.log.Producers(), nil
}

// OpenTransaction keeps a partition's read_committed readers waiting.
type OpenTransaction struct {
	Topic         string
	Partition     int32
	ProducerID    int64
	ProducerEpoch int16
	// First is the offset of its first record on the partition.
	First logstore.Offset
	// Lag is how many offsets lie between First and the high watermark.
	Lag int64
	// Age is the time since that record.
	Age time.Duration
	// Late says that no coordinator would have left it open for so long: it hangs.
	Late bool
}

// OpenTransactions lists the oldest hundred on the partitions that this broker leads, oldest first.
func (m *Manager) OpenTransactions() []OpenTransaction { return oldest(m.openTransactions()) }

func oldest(all []OpenTransaction) []OpenTransaction {
	return all[:min(len(all), maxListedTransactions)]
}

func (m *Manager) openTransactions() (all []OpenTransaction) {
	img, now := m.image.Load(), time.Now()
	lateAfter := config.TransactionMaxTimeout.Get(m.config) + lateMargin
	for p := range m.hosted {
		id := p.log.ID()
		if state := img.Partition(id.Partition); state == nil || state.Leader != m.self {
			continue
		}
		for _, open := range p.log.OpenTransactions() {
			age := max(now.Sub(time.UnixMilli(open.BeganMillis)), 0)
			all = append(all, OpenTransaction{
				Topic: id.Name, Partition: id.Partition.Index, ProducerID: open.ProducerID, ProducerEpoch: open.Epoch,
				First: open.First, Lag: int64(max(p.log.HighWatermark()-open.First, 0)), Age: age, Late: age > lateAfter,
			})
		}
	}
	slices.SortFunc(all, func(a, b OpenTransaction) int {
		return cmp.Or(cmp.Compare(b.Age, a.Age), cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.First, b.First))
	})
	return all
}

func (m *Manager) collectTransactions(s *metrics.Scrape) {
	all := m.openTransactions()
	late := map[TopicPartition]bool{}
	for _, t := range all {
		if t.Late {
			late[TopicPartition{Topic: t.Topic, Index: t.Partition}] = true
		}
	}
	s.Add(metrics.LateTransactionPartitions, float64(len(late)))
	for _, t := range oldest(all) {
		if t.Age > longTransaction {
			s.Add(metrics.OpenTransactionAge, t.Age.Seconds(), t.Topic, strconv.Itoa(int(t.Partition)), strconv.FormatInt(t.ProducerID, 10))
		}
	}
}

// collectStableLag adds a series only while there is a lag, so that most partitions have none.
func (p *partition) collectStableLag(s *metrics.Scrape) {
	highWatermark := p.log.HighWatermark()
	if lag := highWatermark - p.log.LastStable(highWatermark); lag > 0 {
		id := p.log.ID()
		s.Add(metrics.LastStableLag, float64(lag), id.Name, strconv.Itoa(int(id.Partition.Index)))
	}
}
