package isr

import (
	"slices"
	"time"

	"github.com/kontiki-log/kontiki/metadata"
)

// Proposal is an ISR for the controller to commit. It can take effect only on
// the partition epoch that it names, so it is safe to send many times.
type Proposal struct {
	LeaderEpoch    metadata.LeaderEpoch
	PartitionEpoch int32
	// Followers are the members beside the leader.
	Followers []Member
}

// Member is a follower as it was seen in its latest fetch.
type Member struct {
	ID    metadata.BrokerID
	Epoch metadata.BrokerEpoch
}

// Tick proposes to drop the followers that have trailed for too long.
func (l *Leader) Tick(now time.Time) Effects {
	keep := func(f *follower) bool { return f.inSync && (f.end >= l.end || now.Sub(f.caughtUpAt) <= l.maxLag) }
	for i := range l.followers {
		if f := &l.followers[i]; l.inFlight == nil && f.inSync && !keep(f) {
			return Effects{Propose: l.propose(keep), Advanced: l.advance(now)}
		}
	}
	return l.reconsider(now)
}

// AtRest reports whether time alone can change nothing, so that no Tick is needed before the next event.
func (l *Leader) AtRest() bool {
	unsettled := func(f follower) bool { return f.inSync && f.end < l.end || !f.inSync && f.active }
	return l.inFlight == nil && !l.AwaitsSync() && !slices.ContainsFunc(l.followers, unsettled)
}

// Accepted takes the controller's word that p is committed.
func (l *Leader) Accepted(now time.Time, p *Proposal, isr []metadata.BrokerID, partitionEpoch int32) Effects {
	if p != l.inFlight {
		return Effects{}
	}
	l.commit(now, isr, partitionEpoch)
	return l.reconsider(now)
}

// Ineligible takes the controller's word that a member of p may not join. An
// earlier copy of p may still be on its way, and find the member eligible again.
// So the leader goes on waiting for p's members, and proposes the present ISR:
// once that has moved the partition epoch, no copy of p can land.
func (l *Leader) Ineligible(p *Proposal) Effects {
	if p != l.inFlight {
		return Effects{}
	}
	return Effects{Propose: l.propose(func(f *follower) bool { return f.inSync })}
}

// Awaits reports whether p still needs an answer.
func (l *Leader) Awaits(p *Proposal) bool { return p == l.inFlight }

// commit ends whatever was in flight: it named an older partition epoch.
func (l *Leader) commit(now time.Time, isr []metadata.BrokerID, partitionEpoch int32) {
	l.committed, l.partitionEpoch, l.inFlight = isr, partitionEpoch, nil
	for i := range l.followers {
		f := &l.followers[i]
		inSync := slices.Contains(isr, f.id)
		switch {
		case inSync && !f.inSync:
			f.caughtUpAt = now
		case !inSync && f.inSync:
			f.caughtUpAt, f.eligible = time.Time{}, l.UnderMinISR() // As the controller has it (KIP-966).
		}
		f.inSync, f.proposed = inSync, false
	}
}

// reconsider lets in the followers that wait at the end of an idle log, as they
// have no reason to name the partition in a fetch again.
func (l *Leader) reconsider(now time.Time) Effects {
	joins := func(f *follower) bool {
		return l.canJoin(f) && f.end >= l.end && now.Sub(f.session.LastFetch()) <= l.maxLag
	}
	var effects Effects
	for i := range l.followers {
		if l.inFlight == nil && joins(&l.followers[i]) {
			effects.Propose = l.propose(func(f *follower) bool { return f.inSync || joins(f) })
		}
	}
	effects.Advanced = l.advance(now)
	return effects
}

func (l *Leader) propose(member func(*follower) bool) *Proposal {
	l.inFlight = &Proposal{LeaderEpoch: l.epoch, PartitionEpoch: l.partitionEpoch}
	for i := range l.followers {
		if f := &l.followers[i]; member(f) {
			f.proposed = true
			l.inFlight.Followers = append(l.inFlight.Followers, Member{ID: f.id, Epoch: f.fetchedAs})
		}
	}
	return l.inFlight
}
