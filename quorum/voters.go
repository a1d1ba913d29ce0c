package quorum

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/quorum/internal/consensus"
	"github.com/kontiki-log/kontiki/quorum/internal/decide"
)

// Every change of membership holds censusMu. So there is one at a time, and no stop is
// granted on a count of voters that is about to change.

// tendMembers records the controllers as they show up, and their addresses as they change.
func (r *reign) tendMembers() {
	ctx := r.pipeline.Context()
	due := func() bool { return r.node.NeedsUpkeep() || len(r.mirrorVoters(r.machine.Image())) > 0 }
	for r.node.Changed.Await(ctx, due) {
		r.censusMu.Lock()
		err := r.changeMembers("news of a controller's directory or address", r.node.Upkeep)
		r.censusMu.Unlock()
		if err != nil {
			r.logFailure("cannot record a controller", err)
			return
		}
	}
}

// changeMembers commits a change in raft, and then tells the brokers.
func (r *reign) changeMembers(cause string, change func() error) error {
	if err := r.pipeline.Err(); err != nil {
		return err
	}
	if err := change(); err != nil {
		return r.pipeline.Abandon(err)
	}
	_, err := r.pipeline.Propose(r.pipeline.Context(), cause, r.mirrorVoters)
	return err
}

func (r *reign) mirrorVoters(img *metadata.Image) []metadata.Record {
	var voters []metadata.Voter
	for _, m := range r.node.VotingMembers() {
		voters = append(voters, metadata.Voter{ID: metadata.BrokerID(m.ID()), Directory: m.Directory, Address: m.Address})
	}
	return decide.MirrorVoters(img, voters)
}

// findMembers returns the voter and the observers that have a node ID.
func (r *reign) findMembers(id int32) (voter *consensus.Member, observers []consensus.Member) {
	for _, m := range r.node.Members() {
		if m.ID() == id && m.Voter {
			voter = &m
		} else if m.ID() == id {
			observers = append(observers, m)
		}
	}
	return voter, observers
}

// findObserver prefers the one that was heard from last. A zero directory matches any.
func (r *reign) findObserver(observers []consensus.Member, directory metadata.UUID) (found *consensus.Member) {
	for _, m := range observers {
		if matches(m, directory) && (found == nil || r.node.Progress(m).LastContact.After(r.node.Progress(*found).LastContact)) {
			found = &m
		}
	}
	return found
}

func matches(m consensus.Member, directory metadata.UUID) bool {
	return directory == m.Directory || directory == metadata.UUID{}
}

// addVoter reports, as WasVoter, that there was nothing to do.
func (r *reign) addVoter(ctx context.Context, change wire.VoterChange) (reply wire.VoterChanged, err error) {
	voter, observers := r.findMembers(change.Node)
	observer := r.findObserver(observers, change.Directory)
	switch {
	case voter != nil && observer == nil && matches(*voter, change.Directory):
		return wire.VoterChanged{Directory: voter.Directory, WasVoter: true, Voters: r.node.Voters()}, r.checkPresent(ctx, *voter)
	case voter != nil && !change.Replace:
		return reply, wire.Errorf(kerr.DuplicateVoter, "node %d is already part of the set of voters, with directory %v: remove that voter first",
			change.Node, voter.Directory)
	case observer == nil:
		return reply, wire.Errorf(kerr.ReplicaNotAvailable, "no observer has node ID %d%s: format the controller with --no-initial-controllers, and start it",
			change.Node, withDirectory(change.Directory))
	}
	p, answered := r.node.Examine(ctx, *observer)
	if !answered || p.Leaving {
		return reply, wire.Errorf(kerr.ReplicaNotAvailable, "observer %d does not answer at %s", change.Node, observer.Address)
	}
	if !p.CaughtUp {
		return reply, wire.Errorf(kerr.ReplicaNotAvailable, "observer %d lags, at offset %d of %d", change.Node, max(r.node.Progress(*observer).End, 0), r.node.LogEnd())
	}
	if err := p.Levels.Supported.Check(r.machine.Image().Features()); err != nil {
		return reply, wire.Errorf(kerr.InvalidRequest, "observer %d cannot become a voter: %v", change.Node, err)
	}
	if voter != nil {
		if _, err := r.removeVoter(ctx, *voter, change.DryRun, true); err != nil {
			return reply, err
		}
	}
	voters := r.facts(ctx).Voters
	voters[metadata.BrokerID(change.Node)] = decide.Voter{Incarnation: p.Incarnation, CaughtUp: true}
	if reply, err = r.checkVoters(voters, *observer); err != nil || change.DryRun {
		return reply, err
	}
	return reply, r.commitVoters(ctx, fmt.Sprintf("addition of voter %d", change.Node), func() error { return r.node.Promote(*observer) })
}

// checkPresent keeps a voter whose successor has yet to show up from passing for that successor.
func (r *reign) checkPresent(ctx context.Context, voter consensus.Member) error {
	if _, answered := r.node.Examine(ctx, voter); !answered {
		return wire.Errorf(kerr.ReplicaNotAvailable, "node %d is a voter already, with directory %v, but does not answer with it: "+
			"if its disk was replaced, remove that voter first", voter.ID(), voter.Directory)
	}
	return r.pipeline.Confirm()
}

func withDirectory(directory metadata.UUID) string {
	if directory == (metadata.UUID{}) {
		return ""
	}
	return " and directory " + directory.String()
}

// removeVoter leaves an observer, unless another has the node's ID, or it is down and forget is set.
func (r *reign) removeVoter(ctx context.Context, voter consensus.Member, dryRun, forget bool) (wire.VoterChanged, error) {
	id, voters := metadata.BrokerID(voter.ID()), r.facts(ctx).Voters
	down := voters[id].Incarnation == metadata.UUID{}
	delete(voters, id)
	reply, err := r.checkVoters(voters, voter)
	if err != nil || dryRun {
		return reply, err
	}
	if voter.ID() == r.cfg.NodeID {
		if !r.node.HandOver(ctx) {
			return reply, wire.Errorf(kerr.ReplicaNotAvailable, "node %d leads, and no other voter has taken over yet", id)
		}
		return reply, wire.Errorf(kerr.NotController, "node %d has handed over, so that the next active controller can remove it", id)
	}
	remove := r.node.Demote
	if _, successors := r.findMembers(voter.ID()); len(successors) > 0 || down && forget {
		remove = r.node.Drop
	}
	return reply, r.commitVoters(ctx, fmt.Sprintf("removal of voter %d", id), func() error { return remove(voter) })
}

func (r *reign) checkVoters(voters map[metadata.BrokerID]decide.Voter, subject consensus.Member) (reply wire.VoterChanged, err error) {
	reply.Directory, reply.WasVoter = subject.Directory, subject.Voter
	for _, id := range slices.Sorted(maps.Keys(voters)) {
		reply.Voters = append(reply.Voters, int32(id))
	}
	reply.Warnings, err = decide.CheckVoters(r.machine.Image(), voters)
	return reply, err
}

// commitVoters lets the brokers learn of the change, since the sender may stop the old voters next.
func (r *reign) commitVoters(ctx context.Context, cause string, change func() error) error {
	if err := ctx.Err(); err != nil { // The sender has given up.
		return err
	}
	if err := r.changeMembers(cause, change); err != nil {
		return err
	}
	r.log.Info("recorded the "+cause, "voters", r.node.Voters())
	r.awaitPublished(r.machine.Image().Offset(), handoverHold)
	return nil
}

func (r *reign) dropObservers(observers ...consensus.Member) error {
	for _, m := range observers {
		if err := r.changeMembers(fmt.Sprintf("removal of observer %d", m.ID()), func() error { return r.node.Drop(m) }); err != nil {
			return err
		}
	}
	return nil
}
