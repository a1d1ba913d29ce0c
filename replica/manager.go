package replica

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/pause"
	"github.com/kontiki-log/kontiki/internal/peer"
	"github.com/kontiki-log/kontiki/internal/reactor"
	"github.com/kontiki-log/kontiki/internal/tier"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
)

// Options is what a Manager needs. Only Network and Tiers may be left out.
type Options struct {
	// Config is the broker's own settings, without those that the metadata overrides.
	Config *config.Config
	// Store holds the logs. It is closed after the Manager.
	Store *logstore.Store
	// Controller reaches the active controller.
	Controller peer.Doer
	// Dialer reaches other brokers.
	Dialer peer.Dialer
	// Network, if set, has the fetchers as its guests.
	Network *reactor.Server
	// Tiers, if set, uploads and reads back the segments of tiered topics.
	Tiers *tier.Service
	// Logger gets all that the Manager logs.
	Logger hclog.Logger
}

// Manager holds a broker's partitions. It is a metadata.Publisher, and serves
// nothing before its first image, which must hold the broker's registration.
type Manager struct {
	self             metadata.BrokerID
	config           *config.Config
	store            *logstore.Store
	controller       peer.Doer
	dialer           peer.Dialer
	network          *reactor.Server
	tiers            *tier.Service
	log              hclog.Logger
	maxLag           time.Duration
	maxFetchBytes    int
	maxExpandedBytes int
	rackAware        bool // consumers are sent to followers in their rack

	tally      *tally
	image      atomic.Pointer[metadata.Image]
	partitions sync.Map // metadata.PartitionID to *partition
	sessions   sessionCache
	proposer   proposer
	starts     startSyncer
	leaderless pause.Signal // wakes reportLeaderlessLogs
	repairs    repairer

	offline     sync.Map // the metadata.PartitionIDs that are assigned here, and in a failed directory
	offlineDirs atomic.Pointer[[]string]
	offlineNews pause.Signal // wakes reportFailures

	started     time.Time
	trust       time.Duration // the age of the image at which a leader is in doubt
	sureness    time.Duration // that at which it tells no client of lost records
	informed    atomic.Int64  // by clock
	doubted     sync.Map      // metadata.PartitionID to *partition, where a write may wait for Informed
	unreachable atomic.Int32  // how many brokers

	leaderThrottle, followerThrottle throttle

	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup

	mu        sync.Mutex
	published bool
	fetchers  map[fetcherID]*fetcher
	led       map[metadata.PartitionID]*partition // so that a walk of the leaders costs nothing for a follower
	unopened  map[metadata.PartitionID]struct{}   // assigned here, but creating or restarting the log failed
}

// NewManager starts a Manager without partitions.
func NewManager(o Options) *Manager {
	m := &Manager{
		self:             metadata.BrokerID(o.Config.NodeID),
		config:           o.Config,
		store:            o.Store,
		controller:       o.Controller,
		dialer:           o.Dialer,
		network:          o.Network,
		tiers:            o.Tiers,
		log:              o.Logger,
		maxLag:           config.ReplicaLagTimeMax.Get(o.Config),
		maxFetchBytes:    config.FetchMaxBytes.Get(o.Config),
		maxExpandedBytes: config.MaxBatchExpandedBytes.Get(o.Config),
		rackAware:        config.ReplicaSelectorClass.Get(o.Config) == config.RackAwareReplicaSelector,
		started:          time.Now(),
		trust:            trustIn(o.Config, leastTrust),
		sureness:         trustIn(o.Config, leastSureness),
		leaderless:       pause.NewSignal(),
		offlineNews:      pause.NewSignal(),
		fetchers:         map[fetcherID]*fetcher{},
		led:              map[metadata.PartitionID]*partition{},
		unopened:         map[metadata.PartitionID]struct{}{},
	}
	m.image.Store(metadata.Empty())
	m.offlineDirs.Store(new(o.Store.OfflineDirs()))
	m.tally = newTally(config.HTTPListener.Get(o.Config) != "")
	m.sessions.slots = config.MaxIncrementalFetchSessionCacheSlots.Get(o.Config)
	m.proposer.queued, m.starts.queued = pause.NewSignal(), pause.NewSignal()
	m.repairs.news = pause.NewSignal()
	m.ctx, m.cancel = context.WithCancel(context.Background())
	m.workers.Go(m.proposeChanges)
	m.workers.Go(m.reportLeaderlessLogs)
	m.workers.Go(m.reportFailures)
	m.workers.Go(m.syncStarts)
	m.workers.Go(m.tick)
	m.workers.Go(m.watchLinks)
	return m
}

// Close fails whatever waits on a partition and stops all writing to the logs,
// which stay open. No Publish may follow.
func (m *Manager) Close() {
	m.cancel()
	m.repairs.settle()
	m.mu.Lock()
	for p := range m.hosted {
		m.withdraw(p)
	}
	m.mu.Unlock()
	m.workers.Wait()
	m.leaderThrottle.takeWaiting()
	m.followerThrottle.takeWaiting()
}

// brokerEpoch is this process's: a superseded broker publishes no more images.
func (m *Manager) brokerEpoch() metadata.BrokerEpoch {
	return m.image.Load().Broker(m.self).Epoch
}

// addressOf is where other brokers find b.
func (m *Manager) addressOf(b *metadata.Broker) (string, error) {
	endpoint, ok := b.Endpoint(m.config.InterBrokerListener)
	if !ok {
		return "", fmt.Errorf("it has no listener %s, which inter.broker.listener.name asks for", m.config.InterBrokerListener)
	}
	return endpoint.Address(), nil
}

// tellController sends one of the reports that are repeated until they have had their effect.
func tellController[Q any](m *Manager, own wire.Own[Q, struct{}], report Q) error {
	ctx, cancel := context.WithTimeout(m.ctx, controllerTimeout)
	defer cancel()
	_, err := peer.Ask(ctx, m.controller, own, report)
	return err
}

// clock is a monotonic time that fits in an atomic integer, and is never zero.
func (m *Manager) clock() time.Duration { return m.clockAt(time.Now()) }

func (m *Manager) clockAt(t time.Time) time.Duration { return max(t.Sub(m.started), 0) + 1 }

// pause waits for d or early, and returns false once the Manager is closing.
func (m *Manager) pause(d time.Duration, early pause.Signal) bool { return pause.For(m.ctx, d, early) }

// await is pause without a time limit.
func (m *Manager) await(s pause.Signal) bool { return pause.Until(m.ctx, s) }
