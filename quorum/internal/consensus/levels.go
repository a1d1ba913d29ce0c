package consensus

import (
	"context"

	"github.com/kontiki-log/kontiki/internal/feature"
	"github.com/kontiki-log/kontiki/quorum/internal/transport"
)

// LevelsInForce asks the active controller for the cluster's feature levels. It
// is nil if there is none, if that is this voter, or if it does not answer.
func (n *Node) LevelsInForce(ctx context.Context) map[string]int16 {
	leader := n.Leader()
	if leader == NoLeader || leader == n.options.NodeID {
		return nil
	}
	_, name := n.Raft.LeaderWithID()
	m, known := transport.Find(n.Members(), name)
	if !known {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, censusTimeout)
	defer cancel()
	status, err := n.transport.Survey(ctx, m)
	if err != nil {
		return nil
	}
	return status.Levels.InForce
}

func (n *Node) levels() feature.Voter {
	if n.options.Levels == nil {
		return feature.Voter{}
	}
	return n.options.Levels()
}
