package replica

import (
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/tier"
	"github.com/kontiki-log/kontiki/internal/wire"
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

// takeRole needs both Manager.mu and the partition's lock.
func (p *partition) takeRole(w *wakeups, now time.Time, a isr.Assignment) {
	state := a.Partition
	if slices.Contains(state.ISR, p.m.self) && p.log.MayLackEnd() {
		p.log.TrustEnd()
	}
	if state.LeaderEpoch != p.epoch || state.Leader != p.leaderID {
		p.epoch, p.leaderID = state.LeaderEpoch, state.Leader
		p.resign(w)
		switch state.Leader {
		case p.m.self:
			if err := p.joinRemote(w); err != nil {
				p.cannotLead(err)
				return
			}
			p.raiseStart(w, logstore.Offset(state.LeastStart))
			p.lead(w, now)
		case metadata.NoBroker:
		default:
			p.fetcher = p.m.fetcherFor(state.Leader, p.log.ID().Partition)
			p.fetcher.follow(p, p.epoch)
		}
	}
	if p.leader != nil {
		if tiering := p.tiering.Load(); tiering != nil && p.leader.tier == nil && p.m.tiers != nil {
			p.leader.tier = p.m.tiers.Lead(p.log, p.epoch, tiering)
		}
		p.carryOut(w, p.leader.Update(now, a))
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

func (p *partition) lead(w *wakeups, now time.Time) {
	p.log.BeginEpoch(p.epoch)
	p.leader = &leadership{Leader: isr.New(isr.Election{
		Self: p.m.self, Epoch: p.epoch, Start: p.log.Start(), End: p.log.End(), HighWatermark: p.log.HighWatermark(), MaxLag: p.m.maxLag,
	})}
	p.noteAppend(w, now)
}

// resign ends the present role. Writes fail here, before a truncation could give
// their offsets to other records.
func (p *partition) resign(w *wakeups) {
	if p.leader != nil {
		for _, write := range p.leader.waiters {
			w.finish(write, p.notLeader())
		}
		for _, d := range p.leader.deletions {
			d.settle(-1, p.notLeader())
		}
		if p.leader.tier != nil {
			p.leader.tier.Resign()
		}
		p.leader = nil
	}
	if p.fetcher != nil {
		p.fetcher.unfollow(p)
		p.fetcher = nil
	}
	p.notify(w, roleChanged)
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

// checkRole refuses a request that is not for this replica as it is now. The
// request's epoch is NoLeaderEpoch if the client does not track one.
func (p *partition) checkRole(epoch metadata.LeaderEpoch, mustLead bool) error {
	switch {
	case p.withdrawn:
		return p.notLeader()
	case epoch != metadata.NoLeaderEpoch && epoch < p.epoch:
		return kerr.FencedLeaderEpoch
	case epoch > p.epoch:
		return kerr.UnknownLeaderEpoch
	case mustLead && p.leader == nil:
		return p.notLeader()
	}
	return nil
}

func (p *partition) notLeader() error {
	return wire.Errorf(kerr.NotLeaderForPartition, "broker %d does not lead %v", p.m.self, p)
}
