package replica

import (
	"cmp"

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
	if !p.followsAt(asked) {
		return nil
	}
	defer p.secureStart()
	return p.restartAt(logstore.Offset(start.Offset), start.Producers)
}
