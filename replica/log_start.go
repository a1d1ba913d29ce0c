package replica

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/kontiki-log/kontiki/internal/pause"
	"github.com/kontiki-log/kontiki/logstore"
)

// syncRetryInterval is the wait after a checkpoint has found no descriptor.
const syncRetryInterval = 100 * time.Millisecond

// The start that a follower reports is its acknowledgement of a deletion, so it
// must be on disk. startSyncer sees to that without holding up the fetchers.
type startSyncer struct {
	queued pause.Signal

	mu      sync.Mutex
	waiting map[*partition]struct{}
}

// StartMoved tells readers that retention has moved a log's start.
func (m *Manager) StartMoved(log *logstore.Log) {
	if p := m.hostedAs(log.ID().Partition); p != nil {
		p.locked(p.noteStart)
	}
}

// noteStart tells whoever depends on the log's start that it has moved.
func (p *partition) noteStart(w *wakeups) {
	p.notify(w, startMoved)
	if p.leader != nil {
		p.leader.StartMoved(p.log.Start())
		p.leader.releaseDeletions()
	} else {
		p.secureStart()
	}
}

// raiseStart carries out a deletion that this log may have slept through. What was deleted had been committed.
func (p *partition) raiseStart(w *wakeups, to logstore.Offset) {
	if to > p.log.Start() {
		p.log.SetHighWatermark(max(to, p.log.HighWatermark()))
		_ = p.log.AdvanceStart(to) // It fails only for a log that serves nothing.
		p.notify(w, startMoved)
	}
}

// secureStart has a follower's start synced and reported, if it needs that.
func (p *partition) secureStart() {
	start := int64(p.log.Start())
	if synced := p.syncedStart.Load(); start > synced {
		p.m.starts.enqueue(p)
	} else if start < synced {
		p.syncedStart.Store(start) // A truncation has lowered it.
	}
}

func (s *startSyncer) enqueue(p *partition) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting == nil {
		s.waiting = map[*partition]struct{}{}
	}
	s.waiting[p] = struct{}{}
	s.queued.Raise()
}

func (s *startSyncer) take() []*partition {
	s.mu.Lock()
	defer s.mu.Unlock()
	taken := slices.Collect(maps.Keys(s.waiting))
	s.waiting = nil
	return taken
}

// syncStarts lets all the starts that move during one checkpoint share the next.
func (m *Manager) syncStarts() {
	for m.await(m.starts.queued) {
		partitions := m.starts.take()
		logs, starts := make([]*logstore.Log, len(partitions)), make([]logstore.Offset, len(partitions))
		for i, p := range partitions {
			logs[i], starts[i] = p.log, p.log.Start()
		}
		if err := m.store.SyncStarts(logs...); err != nil {
			m.log.Debug("cannot sync the starts of logs; will try again", "error", err)
			for _, p := range partitions {
				if !p.log.Offline() {
					m.starts.enqueue(p)
				}
			}
			m.pause(syncRetryInterval, nil)
			continue
		}
		for i, p := range partitions {
			p.reportStart(starts[i])
		}
	}
}

func (p *partition) reportStart(synced logstore.Offset) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.syncedStart.Store(int64(min(synced, p.log.Start())))
	if p.fetcher != nil {
		p.fetcher.askAgain(p, p.epoch)
	}
}
