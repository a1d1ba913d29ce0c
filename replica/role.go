package replica

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/replica/internal/isr"
)

// takeRole ends the present role if the leader or its epoch has changed, and begins the next. A leader is
// then told of the ISR and the brokers. It needs both Manager.mu and the partition's lock.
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

// lead begins an epoch, in which nothing commits until takeRole has given the ISR.
func (p *partition) lead(w *wakeups, now time.Time) {
	p.log.BeginEpoch(p.epoch)
	p.leader = &leadership{Leader: isr.New(isr.Election{
		Self: p.m.self, Epoch: p.epoch, Start: p.log.Start(), End: p.log.End(), HighWatermark: p.log.HighWatermark(), MaxLag: p.m.maxLag,
	})}
	p.noteAppend(w, now)
}

// cannotLead has the next tick try the role again. It needs Manager.mu.
func (p *partition) cannotLead(err error) {
	p.m.log.Error("cannot restart a log at the end of what is tiered; will try again", "partition", p, "error", err)
	p.leaderID = metadata.NoBroker
	p.m.unopened[p.log.ID().Partition] = struct{}{}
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
