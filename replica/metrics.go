package replica

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/metrics"
	"github.com/kontiki-log/kontiki/metadata"
)

// otherTopics is the label of those that came after the limit on series. No topic can have this name.
const otherTopics = "(other)"

// tally is what a Manager counts as it happens.
type tally struct {
	// scraped says that there is an HTTP listener. Nothing else asks for counts of records.
	scraped bool

	copiedIn, copiedOut atomic.Int64
	shrinks, expands    atomic.Int64
	others              traffic

	mu     sync.Mutex // A leaf.
	topics map[metadata.UUID]*traffic
}

// traffic is shared by the partitions of a topic.
type traffic struct {
	tally                        *tally
	recordsIn, bytesIn, bytesOut atomic.Int64
}

func newTally(scraped bool) *tally {
	t := &tally{scraped: scraped, topics: map[metadata.UUID]*traffic{}}
	t.others.tally = t
	return t
}

func (t *tally) trafficOf(topic metadata.UUID) *traffic {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.topics[topic] == nil {
		if len(t.topics) == metrics.MaxSeries-1 {
			return &t.others
		}
		t.topics[topic] = &traffic{tally: t}
	}
	return t.topics[topic]
}

func (t *traffic) produced(b batch.Batch) {
	t.bytesIn.Add(int64(len(b)))
	if t.tally.scraped {
		t.recordsIn.Add(int64(b.RecordCount()))
	}
}

func (t *traffic) copied(bytes int) { t.tally.copiedIn.Add(int64(bytes)) }

func (t *traffic) sent(bytes int, toFollower bool) {
	if toFollower {
		t.tally.copiedOut.Add(int64(bytes))
	} else {
		t.bytesOut.Add(int64(bytes))
	}
}

// publish counts changes of ISRs as the metadata shows them, since the controller
// makes some by itself, and forgets deleted topics.
func (t *tally) publish(self metadata.BrokerID, old, img *metadata.Image, d metadata.Delta) {
	for _, id := range d.Partitions {
		was, is := old.Partition(id), img.Partition(id)
		if was == nil || is == nil {
			continue
		}
		// A leader's own departure is for its successor to count, and a join for the leader that proposed it.
		if is.Leader == self {
			t.shrinks.Add(countMissing(was.ISR, is.ISR))
		}
		if was.Leader == self {
			t.expands.Add(countMissing(is.ISR, was.ISR))
		}
	}
	if d.Reset || len(d.DeletedTopics) > 0 {
		t.mu.Lock()
		defer t.mu.Unlock()
		maps.DeleteFunc(t.topics, func(id metadata.UUID, _ *traffic) bool { return img.TopicByID(id) == nil })
	}
}

func countMissing(these, from []metadata.BrokerID) (n int64) {
	for _, id := range these {
		if !slices.Contains(from, id) {
			n++
		}
	}
	return n
}

// TopicBytes is what a topic has had produced to this broker, and fetched from it by consumers.
type TopicBytes struct {
	ID      metadata.UUID
	In, Out int64
}

// Traffic returns the counts since the Manager started. Others has the sums of the topics past the limit on series.
func (m *Manager) Traffic() (started time.Time, topics []TopicBytes, others TopicBytes) {
	t := m.tally
	t.mu.Lock()
	defer t.mu.Unlock()
	topics = make([]TopicBytes, 0, len(t.topics))
	for id, counted := range t.topics {
		topics = append(topics, TopicBytes{id, counted.bytesIn.Load(), counted.bytesOut.Load()})
	}
	return m.started, topics, TopicBytes{In: t.others.bytesIn.Load(), Out: t.others.bytesOut.Load()}
}

// Collect adds the replicas' metrics to a scrape. It needs kontiki.http.listener to be set.
func (m *Manager) Collect(s *metrics.Scrape) {
	img := m.image.Load()
	m.tally.collect(s, img)
	var replicas, leaders, underReplicated, atMin, underMin float64
	for p := range m.hosted {
		replicas++
		id := p.log.ID().Partition
		state := img.Partition(id)
		if state == nil || state.Leader != m.self {
			continue
		}
		leaders++
		p.collectStableLag(s)
		if len(state.ISR) < state.ReplicationFactor() {
			underReplicated++
		}
		if least := img.MinISR(img.TopicByID(id.Topic), state); len(state.ISR) < least {
			underMin++
		} else if len(state.ISR) == least {
			atMin++
		}
	}
	s.Add(metrics.Replicas, replicas)
	s.Add(metrics.Leaders, leaders)
	s.Add(metrics.UnreachableLeaders, float64(m.unreachable.Load()))
	s.Add(metrics.MetadataAge, m.imageAge(time.Now()).Seconds())
	var offline float64
	for range m.offline.Range {
		offline++
	}
	s.Add(metrics.OfflineReplicas, offline)
	s.Add(metrics.UnderReplicated, underReplicated)
	s.Add(metrics.AtMinISR, atMin)
	s.Add(metrics.UnderMinISR, underMin)
	m.collectTransactions(s)
	m.collectDamage(s)
}

func (m *Manager) collectDamage(s *metrics.Scrape) {
	var lost int64
	for _, r := range m.Damage() {
		if r.Lost() {
			lost += r.To - r.From
		}
	}
	s.Add(metrics.LostOffsets, float64(lost))
	s.Add(metrics.RepairedBytes, float64(m.repairs.repaired.Load()))
}

func (t *tally) collect(s *metrics.Scrape, img *metadata.Image) {
	s.Add(metrics.ReplicationBytesIn, float64(t.copiedIn.Load()))
	s.Add(metrics.ReplicationBytesOut, float64(t.copiedOut.Load()))
	s.Add(metrics.ISRShrinks, float64(t.shrinks.Load()))
	s.Add(metrics.ISRExpands, float64(t.expands.Load()))
	t.mu.Lock()
	topics := maps.Clone(t.topics)
	t.mu.Unlock()
	for id, counted := range topics {
		if topic := img.TopicByID(id); topic != nil {
			counted.collect(s, topic.Name)
		}
	}
	if t.others.bytesIn.Load()+t.others.bytesOut.Load() > 0 {
		t.others.collect(s, otherTopics)
	}
}

func (t *traffic) collect(s *metrics.Scrape, topic string) {
	s.Add(metrics.TopicRecordsIn, float64(t.recordsIn.Load()), topic)
	s.Add(metrics.TopicBytesIn, float64(t.bytesIn.Load()), topic)
	s.Add(metrics.TopicBytesOut, float64(t.bytesOut.Load()), topic)
}
