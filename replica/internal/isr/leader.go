// Package isr is what a partition's leader knows and decides: where each
// follower is, how far the high watermark may go, and which change of the
// in-sync replica set to ask the controller for.
//
// It has no I/O, clock or lock. Events and the time go in, Effects come out.
package isr

import (
	"slices"
	"time"

	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
)

// Leader is the state of one partition's leader for one leader epoch.
type Leader struct {
	self       metadata.BrokerID
	epoch      metadata.LeaderEpoch
	epochStart logstore.Offset
	maxLag     time.Duration

	committed      []metadata.BrokerID
	partitionEpoch int32
	minISR         int
	inFlight       *Proposal
	followers      []follower

	start, end    logstore.Offset
	stored        logstore.Offset // how much of its own log the leader may count as a copy
	mustSyncTo    logstore.Offset
	highWatermark logstore.Offset
}

// Election describes the leader at the moment it takes over.
type Election struct {
	Self          metadata.BrokerID
	Epoch         metadata.LeaderEpoch
	Start, End    logstore.Offset
	HighWatermark logstore.Offset
	// MaxLag is how long a follower may trail before it leaves the ISR.
	MaxLag time.Duration
}

// Assignment is what the metadata says of the partition and its brokers.
type Assignment struct {
	Partition *metadata.Partition
	MinISR    int
	// Broker returns a registration, or nil.
	Broker func(metadata.BrokerID) *metadata.Broker
}

// Effects is what an event asks of the caller.
type Effects struct {
	// Advanced says that the high watermark has moved.
	Advanced bool
	// Propose is to be sent to the controller until it is answered.
	Propose *Proposal
}

// New starts an epoch knowing nothing of the followers' positions: what they
// held under an earlier leader may since have been cut. Nothing commits until Update
// has given the ISR.
func New(e Election) *Leader {
	return &Leader{
		self: e.Self, epoch: e.Epoch, epochStart: e.End, maxLag: e.MaxLag, partitionEpoch: -1, minISR: 1,
		start: e.Start, end: e.End, stored: e.HighWatermark, highWatermark: e.HighWatermark,
	}
}

// HighWatermark is the offset below which every record is committed.
func (l *Leader) HighWatermark() logstore.Offset { return l.highWatermark }

// Stored is the offset below which the leader's own copy is as durable as the
// topic's flush settings ask.
func (l *Leader) Stored() logstore.Offset { return l.stored }

// Settled reports whether the high watermark has reached this epoch's start.
// Until then it may be lower than one that an earlier leader showed (KIP-207).
func (l *Leader) Settled() bool { return l.highWatermark >= l.epochStart }

// InSync returns the size of the committed ISR and the least that it may be.
func (l *Leader) InSync() (size, minimum int) { return len(l.committed), l.minISR }

// UnderMinISR reports whether too few replicas are in sync to commit anything.
func (l *Leader) UnderMinISR() bool { return len(l.committed) < l.minISR }

// Update takes in the latest metadata.
func (l *Leader) Update(now time.Time, a Assignment) Effects {
	l.minISR = a.MinISR
	if a.Partition.Epoch > l.partitionEpoch {
		l.assign(a.Partition.Replicas)
		l.commit(now, a.Partition.ISR, a.Partition.Epoch)
	}
	for i := range l.followers {
		f := &l.followers[i]
		f.register(a.Broker(f.id), a.Partition.IsOffline(f.id))
		// An image from before an accepted proposal does not know whom that has made eligible.
		f.eligible = slices.Contains(a.Partition.ELR, f.id) || f.eligible && a.Partition.Epoch < l.partitionEpoch
		f.lastEligible = slices.Contains(a.Partition.LastKnownELR, f.id)
	}
	return l.reconsider(now)
}

// Appended notes the new end of the leader's log. With mustSync, the leader's
// copy counts only after Synced.
func (l *Leader) Appended(now time.Time, end logstore.Offset, mustSync bool) Effects {
	for i := range l.followers {
		l.followers[i].creditIdleTime(l.end)
	}
	l.end = end
	if mustSync {
		l.mustSyncTo = end
	}
	return l.Synced(now, l.stored)
}

// Synced notes that the leader's log is on disk below upTo.
func (l *Leader) Synced(now time.Time, upTo logstore.Offset) Effects {
	l.stored = min(max(l.stored, upTo), l.end)
	if !l.AwaitsSync() {
		l.stored = l.end
	}
	return Effects{Advanced: l.advance(now)}
}

// AwaitsSync reports whether an append is still waiting for Synced.
func (l *Leader) AwaitsSync() bool { return l.stored < l.mustSyncTo }

func (l *Leader) assign(replicas []metadata.BrokerID) {
	l.followers = slices.DeleteFunc(l.followers, func(f follower) bool { return !slices.Contains(replicas, f.id) })
	for _, id := range replicas {
		if id != l.self && l.follower(id) == nil {
			l.followers = append(l.followers, newFollower(id))
		}
	}
}

func (l *Leader) follower(id metadata.BrokerID) *follower {
	for i := range l.followers {
		if l.followers[i].id == id {
			return &l.followers[i]
		}
	}
	return nil
}

// advance moves the high watermark to what every replica that the controller
// could elect is known to hold. Below the minimum ISR it stands still, which is
// what keeps replicas dropped from then on eligible to lead (KIP-966).
func (l *Leader) advance(now time.Time) bool {
	if l.UnderMinISR() {
		return false
	}
	reached := l.stored
	for i := range l.followers {
		if f := &l.followers[i]; f.end < reached && l.waitsFor(now, f) {
			reached = f.end
		}
	}
	if reached <= l.highWatermark {
		return false
	}
	l.highWatermark = reached
	return true
}

// WaitsFor reports whether an admitted follower can hold the high watermark back.
func (l *Leader) WaitsFor(now time.Time, id metadata.BrokerID) bool {
	return l.waitsFor(now, l.follower(id))
}

func (l *Leader) waitsFor(now time.Time, f *follower) bool {
	// A follower that is about to join would never reach a high watermark that
	// kept running ahead of it.
	return f.inSync || f.proposed || f.mayJoin() && now.Sub(f.caughtUpAt) <= l.maxLag
}
