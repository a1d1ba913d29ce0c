package consensus

import (
	"context"
	"time"

	"github.com/kontiki-log/kontiki/internal/feature"
	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/quorum/internal/transport"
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
	committed := n.Raft.CommitIndex()
	found := map[int32]Presence{n.options.NodeID: n.presence(n.self, owner{n}.Status(), committed)}
	s := n.surveyWithin(ctx, censusTimeout)
	for _, m := range s.voters {
		if status, answered := s.statuses[m.ID()]; answered {
			found[m.ID()] = n.presence(m, status, committed)
		}
	}
	return found
}

// Examine is a census of one member, which may be an observer.
func (n *Node) Examine(ctx context.Context, m Member) (p Presence, answered bool) {
	committed := n.Raft.CommitIndex()
	if m.Name == n.self.Name {
		return n.presence(m, owner{n}.Status(), committed), true
	}
	ctx, cancel := context.WithTimeout(ctx, censusTimeout)
	defer cancel()
	status, err := n.transport.Survey(ctx, m)
	return n.presence(m, status, committed), err == nil
}

func (n *Node) presence(m Member, status transport.Status, committed uint64) Presence {
	complete := status.LastTerm == n.Raft.CurrentTerm() && status.LastIndex >= committed || time.Since(n.Progress(m).LastCaughtUp) < lagTolerance
	return Presence{Incarnation: status.Incarnation, CaughtUp: complete && status.Leader == n.options.NodeID, Leaving: status.Leaving, Levels: status.Levels}
}
