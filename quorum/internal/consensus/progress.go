package consensus

import (
	"context"
	"slices"
	"time"

	"github.com/hashicorp/raft"
)

// Progress is what a leader knows of a member's log.
type Progress struct {
	// End is the offset after the last entry known to match the leader's, or -1.
	End int64
	// LastContact and LastCaughtUp are zero if there was none in this term.
	LastContact, LastCaughtUp time.Time

	term uint64
	// asked is when the latest request that it accepted was sent.
	asked time.Time
}

// Progress reports on a member. It means something only while this one leads.
func (n *Node) Progress(m Member) Progress {
	if m.Name == n.self.Name {
		now := time.Now()
		return Progress{End: n.LogEnd(), LastContact: now, LastCaughtUp: now, asked: now}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if p, ok := n.followers[m.Name]; ok && p.term == n.Raft.CurrentTerm() {
		return p
	}
	return Progress{End: -1}
}

// LogEnd is the offset after this member's last entry, committed or not.
func (n *Node) LogEnd() int64 { return int64(n.Raft.LastIndex()) + 1 }

// Confirm asks a majority of the voters whether this one still leads. Raft's own
// check takes an observer's word for a voter's, so with observers it is not enough.
func (n *Node) Confirm() error {
	began, members := time.Now(), n.recorded()
	if err := n.Raft.VerifyLeader().Error(); err != nil {
		return err
	}
	if !slices.ContainsFunc(slices.Concat(members, n.recorded()), isObserver) {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*n.options.Silence)
	defer cancel()
	if n.replied.Await(ctx, func() bool { return n.majorityFollowsSince(began) }) {
		return nil
	}
	return raft.ErrLeadershipLost
}

func (n *Node) majorityFollowsSince(then time.Time) bool {
	voters, following := n.VotingMembers(), 0
	for _, m := range voters {
		if !n.Progress(m).asked.Before(then) {
			following++
		}
	}
	return following > len(voters)/2
}
