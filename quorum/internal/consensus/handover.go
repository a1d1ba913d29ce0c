package consensus

import (
	"context"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/kontiki-log/kontiki/quorum/internal/transport"
)

// handoverTimeout can be short, since the others notice this voter's exit at once.
const handoverTimeout = time.Second

// Leave tells peers that this voter is about to stop. If it leads, it hands over
// to the follower with the most complete log, and waits until that one has won.
func (n *Node) Leave(ctx context.Context) {
	n.leaving.Store(true)
	if n.Raft.State() != raft.Leader {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, handoverTimeout)
	defer cancel()
	s := n.survey(ctx)
	if successor := s.successor(len(s.voters)); successor != NoLeader && !n.transfer(ctx, s, successor) {
		n.options.Logger.Warn("stopping before the next active controller has taken over", "voter", successor)
	}
}

// HandOver is for a leader that goes on voting, and reports whether another has taken over.
func (n *Node) HandOver(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, handoverTimeout)
	defer cancel()
	s := n.survey(ctx)
	// Its own vote is one of the majority.
	successor := s.successor(len(s.voters) - 2)
	return successor != NoLeader && n.transfer(ctx, s, successor)
}

func (n *Node) transfer(ctx context.Context, s survey, successor int32) bool {
	server := s.voters[slices.IndexFunc(s.voters, func(m Member) bool { return m.ID() == successor })].Server()
	// The future says no more than that this voter stepped down, so watch for the winner.
	n.Raft.LeadershipTransferToServer(server.ID, server.Address)
	return n.Changed.Await(ctx, func() bool {
		leader := n.Leader()
		return leader != NoLeader && leader != n.options.NodeID
	})
}

// Resign ends this voter's leadership, if any, and so fails all that waits for a
// majority. It is for a voter that is about to stop.
func (n *Node) Resign() {
	n.leaving.Store(true)
	if term := n.Raft.CurrentTerm(); n.Raft.State() == raft.Leader {
		n.transport.Resign(term)
	}
}

// successor is NoLeader if those who stay are no majority.
func (s survey) successor(voters int) int32 {
	best, staying := NoLeader, 0
	for id, status := range s.statuses {
		if status.Leaving {
			continue
		}
		staying++
		if best == NoLeader || fitterToSucceed(status, s.statuses[best]) {
			best = id
		}
	}
	if staying <= voters/2 {
		return NoLeader
	}
	return best
}

// fitterToSucceed puts followers first. Raft brings a successor's log up to date, but one that is
// a candidate already, as the loser of an election stays for seconds, ignores the call to stand.
func fitterToSucceed(a, b transport.Status) bool {
	if follows(a) != follows(b) {
		return follows(a)
	}
	return compareLogs(a, b) > 0
}

func follows(s transport.Status) bool { return !s.Candidate && !s.Beaten }
