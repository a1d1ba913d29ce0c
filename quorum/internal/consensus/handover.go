package consensus

import (
	"context"
	"time"

	"github.com/hashicorp/raft"

	"github.com/kontiki-log/kontiki/quorum/internal/transport"
)

// handoverTimeout can be short, since the others notice this voter's exit at once.
const handoverTimeout = time.Second

// Leave tells peers that this voter is about to stop. If it leads, it hands over
// to the voter with the most complete log, and waits until that one has won.
func (n *Node) Leave(ctx context.Context) {
	n.leaving.Store(true)
	if n.Raft.State() != raft.Leader {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, handoverTimeout)
	defer cancel()
	successor := n.survey(ctx).successor(len(n.options.Voters))
	if successor == NoLeader {
		return
	}
	server := transport.Server(successor)
	// The future says no more than that this voter stepped down, so watch for the winner.
	n.Raft.LeadershipTransferToServer(server.ID, server.Address)
	handed := n.Changed.Await(ctx, func() bool {
		leader := n.Leader()
		return leader != NoLeader && leader != n.options.NodeID
	})
	if !handed {
		n.options.Logger.Warn("stopping before the next active controller has taken over", "voter", successor)
	}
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
		if best == NoLeader || compareLogs(status, s.statuses[best]) > 0 {
			best = id
		}
	}
	if staying <= voters/2 {
		return NoLeader
	}
	return best
}
