package tier

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kontiki-log/kontiki/internal/tierapi"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
)

var errNoStore = errors.New("this broker has no remote store: set remote.log.storage.system.enable and kontiki.remote.url in its file")

// Partition is the tiering of one partition for one leader epoch.
type Partition struct {
	s      *Service
	log    *logstore.Log
	epoch  metadata.LeaderEpoch
	folder string
	ctx    context.Context // It ends with the epoch.
	cancel context.CancelFunc

	state atomic.Pointer[State]
	// due says that an upload is queued, under way, or waiting to be tried again.
	due atomic.Bool

	// working is held for a pass, and guards what follows.
	working   sync.Mutex
	unsettled *tierapi.Commit // sent, and not known to have taken effect
	litter    []string        // objects that the last commit drops, to delete once it is settled
	collectAt time.Time       // when to look for orphans
	backoff   time.Duration
	// A failed upkeep has a timer of its own, since an idle partition has no upload to repeat it.
	upkeepBackoff time.Duration
	upkeepRetry   *time.Timer

	mu      sync.Mutex
	changed chan struct{} // closed at the next Update, if anyone waits
	// known has the catalog in force and the one that is to follow it, as far as they have been read or written.
	known                        [2]*catalog
	uploadFailure, upkeepFailure error
	loss                         loss
}

// A loss is an object that could not be read for what seems a fault of its own.
type loss struct {
	err error
	key key
	end int64 // It matters no more once the partition starts here.
}

// Lead begins a partition's tiering, for a leader whose log Continues what is tiered.
func (s *Service) Lead(log *logstore.Log, epoch metadata.LeaderEpoch, state *State) *Partition {
	p := &Partition{s: s, log: log, epoch: epoch, folder: s.folderOf(log.ID().Partition)}
	p.ctx, p.cancel = context.WithCancel(s.ctx)
	if p.state.Store(state); s.store == nil && state.InUse() {
		p.uploadFailure = errNoStore
		s.workWarnings.Do(func() { s.log.Error("cannot tier a partition", "partition", log.ID(), "error", errNoStore) })
	}
	s.mu.Lock()
	s.led[p] = struct{}{}
	s.mu.Unlock()
	p.Stir()
	return p
}

// Resign ends it.
func (p *Partition) Resign() {
	p.cancel()
	p.s.mu.Lock()
	defer p.s.mu.Unlock()
	delete(p.s.led, p)
}

// Update gives the partition the state in a later image.
func (p *Partition) Update(state *State) {
	old := p.state.Swap(state)
	p.mu.Lock()
	if p.changed != nil {
		close(p.changed)
		p.changed = nil
	}
	p.mu.Unlock()
	if p.s.store != nil && (old.Start != state.Start || *old.settings != *state.settings) {
		p.s.upkeep.push(p)
	}
	p.Stir()
}

// Stir starts an upload if a segment has become final. It follows each rise of the high watermark, and never waits.
func (p *Partition) Stir() {
	if p.due.Load() || p.s.store == nil {
		return
	}
	state := p.state.Load()
	if (state.undiscovered || state.uploads() && p.log.HasFinal(logstore.Offset(state.Next()))) && !p.due.Swap(true) {
		p.s.uploads.push(p)
	}
}

// awaitState returns once an image has brought a state that is wanted.
func (p *Partition) awaitState(ctx context.Context, wanted func(*State) bool) error {
	for {
		p.mu.Lock()
		if p.changed == nil {
			p.changed = make(chan struct{})
		}
		changed := p.changed
		p.mu.Unlock()
		if wanted(p.state.Load()) {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// knownCatalog returns nil if the catalog has yet to be read.
func (p *Partition) knownCatalog(r metadata.Remote) *catalog {
	if r.Catalog == (metadata.UUID{}) {
		return &catalog{Start: r.Start}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.known {
		if c != nil && c.ID == r.Catalog {
			return c
		}
	}
	return nil
}

func (p *Partition) remember(c *catalog) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if first := p.known[0]; first == nil || first.ID != p.state.Load().Catalog {
		p.known[0], p.known[1] = p.known[1], first
	}
	if p.known[1] = c; p.loss.key.part == catalogPart {
		p.loss = loss{}
	}
}

func (p *Partition) readCatalog(ctx context.Context, of stem) (*catalog, error) {
	return load(ctx, p.s.store, p.name(of, catalogSuffix), mostSealedBytes, func(data []byte) (*catalog, error) { return decodeCatalog(data, of.id) })
}

func (p *Partition) status() (status wire.TierStatus, tiered bool) {
	state, id := p.state.Load(), p.log.ID()
	status = wire.TierStatus{
		Topic: id.Name, Partition: id.Partition.Index, LocalStart: int64(p.log.Start()), RemoteEnd: state.Next(),
		LocalBytes: p.log.Size(), RemoteBytes: state.Bytes,
	}
	if state.uploads() {
		backlog := p.log.Backlog(logstore.Offset(state.Next()))
		status.LagSegments, status.LagBytes = backlog.Segments, backlog.Bytes
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := cmp.Or(p.uploadFailure, p.upkeepFailure); err != nil {
		status.Failure = err.Error()
	}
	if p.loss.err != nil && state.needs(p.loss.end) {
		status.Unreadable = p.loss.err.Error()
	}
	return status, state.enabled || state.Segments > 0
}
