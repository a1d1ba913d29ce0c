package consensus

import (
	"context"

	"github.com/kontiki-log/kontiki/internal/feature"
)

// LevelsInForce asks the active controller for the cluster's feature levels. It
// is nil if there is none, if that is this voter, or if it does not answer.
func (n *Node) LevelsInForce(ctx context.Context) map[string]int16 {
	if leader := n.Leader(); leader == NoLeader || leader == n.options.NodeID {
		return nil
	}
	status, _ := n.askLeader(ctx)
	return status.Levels.InForce
}

func (n *Node) levels() feature.Voter {
	if n.options.Levels == nil {
		return feature.Voter{}
	}
	return n.options.Levels()
}
