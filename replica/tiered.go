package replica

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/tier"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
)

// first is the first offset that a consumer can read, from the log or from the remote store.
func (p *partition) first() logstore.Offset {
	local := p.log.Start() // Before the state, which is what lets it rise.
	return p.tiering.Load().First(local)
}

// hasRemotePast reports whether there are records before the log's own.
func (p *partition) hasRemotePast() bool {
	local := p.log.Start()
	return p.tiering.Load().First(local) < local
}

// configure gives the log its settings, and tells it what it must keep for want of a remote copy. It needs
// the partition's lock, so that no deletion falls between a look at the tiering and the first upload.
func (p *partition) configure(w *wakeups, settings *config.Topic, tiering *tier.State) {
	before := p.first()
	// Readers must know of a remote copy before the log may drop its own.
	old, wasInUse := p.settings.Swap(settings), p.tiering.Swap(tiering).InUse()
	if p.leader != nil && p.leader.tier != nil {
		p.leader.tier.Update(tiering)
	}
	switch {
	case tiering.InUse():
		p.log.SetConfigKeeping(tiering.LocalSettings(), logstore.Offset(tiering.Next()))
	case wasInUse || old == nil || *old != *settings:
		p.log.SetConfig(*settings)
	}
	if tiering == nil {
		return
	}
	if start := logstore.Offset(tiering.Start); start > p.log.Start() || p.first() != before {
		_ = p.log.AdvanceStart(start) // It fails only for a log that serves nothing.
		p.noteStart(w)
	}
}

// joinRemote readies a log to lead. What is tiered was committed and stays, so a log that lacks
// it or contradicts it, as after an unclean election, restarts at its end. It needs the partition's lock.
func (p *partition) joinRemote(w *wakeups) error {
	tiering := p.tiering.Load()
	if tiering == nil {
		return nil
	}
	next := logstore.Offset(tiering.Next())
	if !tier.Continues(p.log, tiering.Remote) {
		p.m.log.Warn("restarting a log at the end of what is tiered, which it lacks, as after an unclean election",
			"partition", p, "end", p.log.End(), "tiered_end", next)
		if err := p.saveTail(p.log.Start()); err != nil {
			return err
		}
		if err := p.log.Reset(next, nil); err != nil {
			return err
		}
	}
	p.log.SetHighWatermark(max(next, p.log.HighWatermark()))
	p.raiseStart(w, logstore.Offset(tiering.Start))
	return nil
}

// followedStart is how far a follower's log may go after its leader's start. A leader that has
// lost its oldest segments must not take with it the only copies of records that await their upload.
func (p *partition) followedStart(leaderStart logstore.Offset) logstore.Offset {
	if tiering := p.tiering.Load(); tiering.InUse() {
		return min(leaderStart, logstore.Offset(tiering.Next()))
	}
	return leaderStart
}

// LocalStart tells a follower where to restart its log, so that it copies nothing that is only remote.
func (m *Manager) LocalStart(wanted wire.WantedStart) (wire.LocalStart, error) {
	p, err := m.find(TopicPartition{TopicID: wanted.TopicID, ByID: true, Index: wanted.Partition})
	if err != nil {
		return wire.LocalStart{}, err
	}
	start, producers, err := p.log.ProducersAtStart()
	p.mu.Lock()
	defer p.mu.Unlock()
	// Only a follower truncates, so if the epoch still holds, so does the snapshot.
	return wire.LocalStart{Offset: int64(start), Producers: producers}, cmp.Or(p.checkRole(metadata.LeaderEpoch(wanted.LeaderEpoch), true), translate(err))
}

// restartAtTail follows a leader that has only remotely what this log needs next. The producers
// come from the leader and not from the store, so that a replica can catch up while that is down.
func (p *partition) restartAtTail(asked position, f *fetcher) error {
	id := p.log.ID().Partition
	start, err := askLeader(f, wire.ReadStart, wire.WantedStart{TopicID: id.Topic, Partition: id.Index, LeaderEpoch: int32(asked.epoch)})
	if err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.fetcher == nil || asked != (position{p.epoch, p.log.End()}) {
		return nil
	}
	defer p.secureStart()
	return p.restartAt(logstore.Offset(start.Offset), start.Producers)
}

// readRemote is read for a consumer whose offset has left the log. It never waits.
func (a *watch) readRemote(v *view, budget int, atLeastOne bool) (resume logstore.Offset) {
	records, err := v.tier.Read(tier.Wanted{
		From: a.offset, UpTo: v.readable, MaxBytes: budget, AtLeastOne: atLeastOne, Aborts: a.session.stableOnly, Waiter: a,
	})
	v.records, v.aborted, v.remote = records.Range, records.Aborted, true
	if err != nil {
		v.err = coded{err, kerr.KafkaStorageError}
	}
	return records.Resume
}

// Wake implements tier.Waiter.
func (a *watch) Wake() {
	w := newWakeups()
	a.tryAgain(w)
	w.run()
}

// A search is a lookup by time in the remote store and the log together.
type search struct {
	*partition
	ctx  context.Context
	tier *tier.Partition // nil if there is only the log
}

// across runs find again if segments have left the log meanwhile, since it may then have missed them in both places.
func (s search) across(find func() (logstore.Found, bool, error)) (logstore.Found, bool, error) {
	for {
		start := s.log.Start()
		if found, ok, err := find(); err != nil || s.tier == nil || s.log.Start() == start || ok && found.Offset < start {
			return found, ok, err
		}
	}
}

func (s search) offsetForTime(timestamp int64, upTo logstore.Offset) (logstore.Found, bool, error) {
	return s.across(func() (logstore.Found, bool, error) {
		if s.tier != nil && s.hasRemotePast() {
			if found, ok, err := s.tier.OffsetForTime(s.ctx, timestamp, s.log.Start()); ok || err != nil {
				return found, ok, err
			}
		}
		return s.log.OffsetForTime(timestamp, upTo)
	})
}

func (s search) maxTimestamp(upTo logstore.Offset) (logstore.Found, bool, error) {
	return s.across(func() (logstore.Found, bool, error) {
		local, ok, err := s.log.MaxTimestamp(upTo)
		if err == nil && s.tier != nil && s.hasRemotePast() {
			if remote, found, err := s.tier.MaxTimestamp(s.ctx, max(local.Timestamp, 0), s.log.Start()); found || err != nil {
				return remote, found, err
			}
		}
		return local, ok, err
	})
}

// position answers the times that stand for the ends of a partition's two parts.
func (p *partition) position(which int64) (logstore.Found, bool) {
	tiering, offset := p.tiering.Load(), p.first()
	switch which {
	case earliestLocalOffset:
		offset = max(offset, p.log.Start())
	case latestTieredOffset:
		if !tiering.InUse() || !tiering.Holds() {
			return notFound, false
		}
		return logstore.Found{Offset: logstore.Offset(tiering.End - 1), Timestamp: -1, Epoch: tiering.LastEpoch}, true
	case earliestPendingOffset:
		if !tiering.InUse() {
			return notFound, false
		}
		offset = max(offset, logstore.Offset(tiering.Next()))
	}
	epoch := p.log.EpochAt(offset)
	if offset < p.log.Start() {
		if epoch = metadata.NoLeaderEpoch; tiering != nil && tiering.Holds() && int64(offset) == tiering.Start {
			epoch = tiering.FirstEpoch
		}
	}
	return logstore.Found{Offset: offset, Timestamp: -1, Epoch: epoch}, true
}

// deleteRemote carries out the part of a deletion that the controller must record, if there is one.
func (m *Manager) deleteRemote(ctx context.Context, d *Deletion) (before logstore.Offset, err error) {
	p, _ := m.find(d.TopicPartition) // What follows gives the refusal.
	if p == nil || p.tiering.Load() == nil {
		return d.Before, nil
	}
	p.mu.Lock()
	before, err = p.deletableBefore(d.Before)
	var remote *tier.Partition
	if err == nil && p.awaitsRemoteDeletion(before) {
		remote = p.leader.tier
	}
	p.mu.Unlock()
	if remote != nil {
		err = remote.DeleteBefore(ctx, before)
	}
	return before, err
}

// awaitsRemoteDeletion holds even with uploads off, since one may be under way.
func (p *partition) awaitsRemoteDeletion(before logstore.Offset) bool {
	tiering := p.tiering.Load()
	return tiering != nil && logstore.Offset(tiering.Start) < before
}

func (p *partition) cannotLead(err error) {
	p.m.log.Error("cannot restart a log at the end of what is tiered; will try again", "partition", p, "error", err)
	p.leaderID = metadata.NoBroker
	p.m.unopened[p.log.ID().Partition] = struct{}{}
}
