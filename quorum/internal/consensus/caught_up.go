package consensus

import (
	"context"

	"github.com/hashicorp/raft"

	"github.com/kontiki-log/kontiki/quorum/internal/transport"
)

// LeadersLastIndex asks the leader where its log ends, which is not before any committed entry. It
// reports false if there is no leader, if that is this voter, or if it does not answer.
func (n *Node) LeadersLastIndex(ctx context.Context) (uint64, bool) {
	status, answered := n.askLeader(ctx)
	return status.LastIndex, answered
}

func (n *Node) askLeader(ctx context.Context) (status transport.Status, answered bool) {
	_, name := n.Raft.LeaderWithID()
	m, known := transport.Find(n.Members(), name)
	if !known || m.Name == n.self.Name {
		return status, false
	}
	ctx, cancel := context.WithTimeout(ctx, censusTimeout)
	defer cancel()
	status, err := n.transport.Survey(ctx, m)
	return status, err == nil
}

// HasApplied reports whether a state machine that has taken all entries below next has the
// effect of all up to index. Raft keeps its own entries from it, so next may never pass index.
func (n *Node) HasApplied(index, next uint64) bool {
	if n.Raft.CommitIndex() < index {
		return index < next
	}
	for ; index >= next; index-- {
		var entry raft.Log
		if n.store.GetLog(index, &entry) != nil || entry.Type == raft.LogCommand {
			return false
		}
	}
	return true
}
