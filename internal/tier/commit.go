package tier

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/peer"
	"github.com/kontiki-log/kontiki/internal/tierapi"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/logstore"
	"github.com/kontiki-log/kontiki/metadata"
)

// replace stores a catalog and has it committed.
func (p *Partition) replace(state *State, next *catalog, version int64, dropped []segment) error {
	summary := next.summary(version, p.epoch)
	if len(next.Segments) > 0 {
		if err := p.s.store.putBytes(p.ctx, p.name(catalogStem(summary), catalogSuffix), seal(catalogMagic, next)); err != nil {
			p.suspectOrphans()
			return err
		}
		p.remember(next)
	}
	if state.Segments > 0 {
		p.litter = append(p.litter, p.name(catalogStem(state.Remote), catalogSuffix))
	}
	for i := range dropped {
		for _, suffix := range segmentSuffixes {
			p.litter = append(p.litter, p.name(dropped[i].stem(), suffix))
		}
	}
	p.unsettled = new(p.newCommit())
	p.unsettled.Next, p.unsettled.Base = &summary, state.Version
	return p.settle()
}

// settle repeats a commit until an image shows it. No error proves that an earlier copy of it will not still arrive.
func (p *Partition) settle() error {
	c := p.unsettled
	if c == nil {
		return nil
	}
	if _, err := peer.Ask(p.ctx, p.s.controller, tierapi.CommitRemote, *c); err != nil {
		return err
	}
	if err := p.awaitState(p.ctx, func(s *State) bool { return s.Version >= c.Next.Version }); err != nil {
		return err
	}
	p.unsettled = nil
	return nil
}

// newCommit is a request that says who sends it, and asks for nothing yet.
func (p *Partition) newCommit() tierapi.Commit {
	id, epoch := p.log.ID().Partition, metadata.NoBrokerEpoch
	if self := p.s.image.Load().Broker(p.s.self); self != nil {
		epoch = self.Epoch
	}
	return tierapi.Commit{Leader: wire.Registration{ID: int32(p.s.self), Epoch: int64(epoch)}, Topic: id.Topic, Index: id.Index, LeaderEpoch: p.epoch}
}

// DeleteBefore has the controller raise the partition's start, and returns once this broker's image shows it.
// The objects go later, so the store need not be up.
func (p *Partition) DeleteBefore(ctx context.Context, offset logstore.Offset) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.ctx, cancel)()
	c := p.newCommit()
	c.Start = int64(offset)
	_, err := peer.Ask(ctx, p.s.controller, tierapi.CommitRemote, c)
	if err == nil {
		err = p.awaitState(ctx, func(s *State) bool { return s.Start >= c.Start })
	}
	switch {
	case err == nil:
		return nil
	case p.ctx.Err() != nil, errors.Is(err, kerr.FencedLeaderEpoch), errors.Is(err, kerr.StaleBrokerEpoch):
		return p.notLeader()
	}
	return wire.Errorf(kerr.RequestTimedOut, "%v is tiered, and the controller has not confirmed the deletion: %v", p.log.ID(), err)
}

func (p *Partition) notLeader() error {
	return wire.Errorf(kerr.NotLeaderForPartition, "broker %d no longer leads %v", p.s.self, p.log.ID())
}
