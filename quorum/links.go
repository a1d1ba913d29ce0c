package quorum

import (
	"sync"
	"time"

	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/quorum/internal/decide"
)

// links is what the active controller has heard of the network between brokers. Its mutex is a leaf.
type links struct {
	mu      sync.Mutex
	reports map[metadata.BrokerID]heardLinks
	deposed map[metadata.BrokerID]deposition
}

type heardLinks struct {
	report wire.LinkReport
	expiry time.Time
}

type deposition struct {
	epoch metadata.BrokerEpoch
	until time.Time
}

func (l *links) hear(report wire.LinkReport, life time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.reports == nil {
		l.reports = map[metadata.BrokerID]heardLinks{}
	}
	l.reports[metadata.BrokerID(report.From.ID)] = heardLinks{report, time.Now().Add(life)}
}

func (l *links) current() decide.Links {
	l.mu.Lock()
	defer l.mu.Unlock()
	current, now := decide.Links{}, time.Now()
	for id, heard := range l.reports {
		if now.Before(heard.expiry) {
			current[id] = heard.report
		}
	}
	return current
}

func (l *links) putOnProbation(b *metadata.Broker, d time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.deposed == nil {
		l.deposed = map[metadata.BrokerID]deposition{}
	}
	l.deposed[b.ID] = deposition{b.Epoch, time.Now().Add(d)}
}

func (l *links) onProbation(b *metadata.Broker) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	d, ok := l.deposed[b.ID]
	return ok && d.epoch == b.Epoch && time.Now().Before(d.until)
}
