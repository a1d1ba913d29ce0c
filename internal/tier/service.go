package tier

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/time/rate"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/objects"
	"github.com/kontiki-log/kontiki/internal/pause"
	"github.com/kontiki-log/kontiki/internal/peer"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

const (
	// closePatience is how long Close waits for calls that a hung file system may never end.
	closePatience = 5 * time.Second
	warnInterval  = 10 * time.Second
)

// Options is what a Service needs.
type Options struct {
	Config    *config.Config
	ClusterID string
	// Store is nil on a broker without tiered storage. Tiered partitions then keep all that they have locally.
	Store      objects.Store
	Controller peer.Doer
	Logger     hclog.Logger
}

// Service does a broker's share of tiered storage. It is a metadata.Publisher, ahead of the replicas.
type Service struct {
	self       metadata.BrokerID
	config     *config.Config
	clusterID  string
	store      *store // nil without one
	controller peer.Doer
	log        hclog.Logger

	image           atomic.Pointer[metadata.Image]
	cache           *cache
	uploads, upkeep *queue
	sweepDue        pause.Signal
	storeFailure    atomic.Pointer[string]

	uploadErrors, readErrors, deleteErrors atomic.Int64
	// A store that is down fails every partition alike.
	uploadWarnings, workWarnings, readWarnings rate.Sometimes

	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup

	mu  sync.Mutex
	led map[*Partition]struct{}
}

// New starts a Service that leads nothing.
func New(o Options) *Service {
	s := &Service{
		self: metadata.BrokerID(o.Config.NodeID), config: o.Config, clusterID: o.ClusterID, controller: o.Controller, log: o.Logger,
		uploads: newQueue(), upkeep: newQueue(), sweepDue: pause.NewSignal(), led: map[*Partition]struct{}{},
		uploadWarnings: rate.Sometimes{Interval: warnInterval}, workWarnings: rate.Sometimes{Interval: warnInterval}, readWarnings: rate.Sometimes{Interval: warnInterval},
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.image.Store(metadata.Empty())
	s.cache = newCache(config.RemoteCacheBytes.Get(o.Config), config.RemoteReaderThreads.Get(o.Config), config.RemoteReaderMaxPending.Get(o.Config))
	if o.Store == nil {
		return s
	}
	s.store = newStore(o.Store, config.RemoteTimeout.Get(o.Config))
	for range config.RemoteCopierThreads.Get(o.Config) {
		s.workers.Go(func() { s.uploads.serve(s.ctx, (*Partition).uploadPass) })
	}
	for range config.RemoteExpirationThreads.Get(o.Config) {
		s.workers.Go(func() { s.upkeep.serve(s.ctx, (*Partition).upkeepPass) })
	}
	s.workers.Go(s.tick)
	s.workers.Go(s.sweepDeletedTopics)
	s.workers.Go(s.checkUntilSound)
	return s
}

// Close ends all transfers. What they leave behind is for a later leader to collect.
func (s *Service) Close() {
	s.cancel()
	ended := make(chan struct{})
	go func() {
		s.workers.Wait()
		s.cache.close()
		close(ended)
	}()
	select {
	case <-ended:
	case <-time.After(closePatience):
		s.log.Warn("stopping without waiting for the remote store, which hangs")
	}
}

// Publish takes in the rates, and notices deleted topics.
func (s *Service) Publish(img *metadata.Image, d metadata.Delta) {
	if s.image.Store(img); s.store == nil {
		return
	}
	if d.Reset || d.NodeConfigs {
		c := s.config.WithDynamic(img.ClusterConfig(), img.BrokerConfig(s.self))
		setRate(s.store.uploads, config.RemoteCopyRate.Get(c))
		setRate(s.store.downloads, config.RemoteFetchRate.Get(c))
	}
	if len(d.DeletedTopics) > 0 {
		s.sweepDue.Raise()
	}
}

func (s *Service) tick() {
	for pause.For(s.ctx, config.RemoteTaskInterval.Get(s.config), nil) {
		for _, p := range s.partitions() {
			s.upkeep.push(p)
		}
		s.sweepDue.Raise()
	}
}

func (s *Service) nextBackoff(backoff time.Duration) time.Duration {
	return min(max(2*backoff, config.RemoteRetryBackoff.Get(s.config)), config.RemoteRetryBackoffMax.Get(s.config))
}

func (s *Service) partitions() []*Partition {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.led))
}

// Statuses describes the tiered partitions that this broker leads, by topic and index.
func (s *Service) Statuses() (all []wire.TierStatus) {
	for _, p := range s.partitions() {
		if status, tiered := p.status(); tiered {
			all = append(all, status)
		}
	}
	slices.SortFunc(all, func(a, b wire.TierStatus) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	return all
}

// Counts is what a Service has done since it started, and what its cache holds now.
type Counts struct {
	UploadedBytes, DownloadedBytes, DeletedObjects int64
	UploadErrors, ReadErrors, DeleteErrors         int64
	CacheBytes                                     int64
}

// Counts reads the counters.
func (s *Service) Counts() Counts {
	if s.store == nil {
		return Counts{}
	}
	return Counts{
		s.store.uploaded.Load(), s.store.downloaded.Load(), s.store.deleted.Load(),
		s.uploadErrors.Load(), s.readErrors.Load(), s.deleteErrors.Load(), s.cache.bytes(),
	}
}
