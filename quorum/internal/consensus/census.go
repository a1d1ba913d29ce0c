package consensus

import (
	"context"
	"time"

	"github.com/kontiki-log/kontiki/internal/feature"
	"github.com/kontiki-log/kontiki/metadata"
)

const (
	// censusTimeout is longer than an election's survey may take, since a voter that is wrongly missed refuses a stop.
	censusTimeout = time.Second
	// lagTolerance lets a voter trail a busy log by the entries that are under way.
	lagTolerance = time.Second
)

// Presence is how a voter has just answered its leader.
type Presence struct {
	Incarnation       metadata.UUID
	CaughtUp, Leaving bool
	Levels            feature.Voter
}

// Census asks every voter, and leaves out those that do not answer. It means
// something only while this one leads.
func (n *Node) Census(ctx context.Context) map[int32]Presence {
	term, committed := n.Raft.CurrentTerm(), n.Raft.CommitIndex()
	found := map[int32]Presence{n.options.NodeID: {Incarnation: n.incarnation, CaughtUp: true, Levels: n.levels()}}
	for id, status := range n.surveyWithin(ctx, censusTimeout).statuses {
		complete := status.LastTerm == term && status.LastIndex >= committed || time.Since(n.Progress(id).LastCaughtUp) < lagTolerance
		found[id] = Presence{Incarnation: status.Incarnation, CaughtUp: complete && status.Leader == n.options.NodeID, Leaving: status.Leaving, Levels: status.Levels}
	}
	return found
}
