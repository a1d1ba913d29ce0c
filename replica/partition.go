package replica

import (
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/tier"
	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/replica/internal/isr"
)

// A partition is one local replica: a log, a role, and whoever waits on them.
type partition struct {
	m        *Manager
	log      *logstore.Log
	traffic  *traffic
	settings atomic.Pointer[config.Topic]
	// tiering is nil until the partition is tiered, and never again. It changes under mu.
	tiering atomic.Pointer[tier.State]
	// syncedStart is a start that no crash can undo. It changes under mu.
	syncedStart atomic.Int64
	// throttled says that the follower's throttle applies. It changes under mu.
	throttled atomic.Bool
	// atRest says that a tick would find nothing to do. It changes under mu.
	atRest atomic.Bool

	mu                 sync.Mutex
	withdrawn          bool
	throttlesFollowers bool
	epoch              metadata.LeaderEpoch
	leaderID           metadata.BrokerID
	throttledMove      *metadata.Partition
	leader             *leadership // nil unless this broker leads
	fetcher            *fetcher    // nil unless this broker follows
	watchers           []*watch
}

// leadership is all that ends with a leader's epoch.
type leadership struct {
	*isr.Leader
	waiters   []*pendingWrite
	deletions []*pendingDeletion
	openings  []*opening
	syncing   bool
	onCommit  func() // of a Tenure
	tier      *tier.Partition
}

func newPartition(m *Manager, log *logstore.Log) *partition {
	p := &partition{m: m, log: log, epoch: metadata.NoLeaderEpoch, leaderID: metadata.NoBroker}
	p.syncedStart.Store(int64(log.Start()))
	p.traffic = m.tally.trafficOf(log.ID().Partition.Topic)
	return p
}

func (p *partition) String() string {
	id := p.log.ID()
	return id.Name + "-" + strconv.Itoa(int(id.Partition.Index))
}

// locked runs f under the partition's lock, and then whatever f set off.
func (p *partition) locked(f func(*wakeups)) {
	w := newWakeups()
	p.mu.Lock()
	f(w)
	p.mu.Unlock()
	w.run()
}

// carryOut does what the leader's state machine asks.
func (p *partition) carryOut(w *wakeups, effects isr.Effects) {
	p.stir()
	if effects.Propose != nil {
		p.m.proposer.enqueue(p, effects.Propose)
	}
	if effects.Advanced {
		p.log.SetHighWatermark(p.leader.HighWatermark())
		p.notify(w, committed)
		if p.leader.tier != nil {
			p.leader.tier.Stir()
		}
		if p.leader.onCommit != nil {
			w.calls = append(w.calls, p.leader.onCommit)
		}
	}
	p.releaseWaiters(w)
	p.leader.releaseDeletions()
}
