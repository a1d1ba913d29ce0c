package consensus

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/kontiki-log/kontiki/quorum/internal/transport"
)

// maxMembers bounds voters and observers together, so that their list fits in a greeting.
const maxMembers = 100

// Member is a voter or an observer.
type Member = transport.Member

// acquaintance is a controller as it last described itself.
type acquaintance struct {
	Member
	// knockedIn is the term in which it asked this leader to send it the log, or 0.
	knockedIn uint64
}

func isObserver(m Member) bool { return !m.Voter }

// recorded is raft's newest configuration, committed or not, in order of node ID.
func (n *Node) recorded() []Member {
	servers := n.Raft.GetConfiguration().Configuration().Servers
	members := make([]Member, len(servers))
	for i, server := range servers {
		members[i] = transport.MemberOf(server)
	}
	slices.SortStableFunc(members, func(a, b Member) int { return cmp.Compare(a.ID(), b.ID()) })
	return members
}

// Members lists voters and observers, each with the address at which this node reaches it: for a
// founder the one in controller.quorum.voters, or else the last that it gave, or else the record's.
func (n *Node) Members() []Member {
	members := n.recorded()
	n.mu.Lock()
	defer n.mu.Unlock()
	for i, m := range members {
		if m.IsFounder() && n.options.Static[m.ID()] != "" {
			members[i].Address = n.options.Static[m.ID()]
		} else if met, ok := n.met[m.Name]; ok {
			members[i].Address = met.Address
		}
	}
	return members
}

// VotingMembers is Members without the observers.
func (n *Node) VotingMembers() []Member { return slices.DeleteFunc(n.Members(), isObserver) }

// Voters lists the node IDs of the voters in order.
func (n *Node) Voters() (ids []int32) {
	for _, m := range n.VotingMembers() {
		ids = append(ids, m.ID())
	}
	return ids
}

// IsVoter reports whether this node's own log makes it a voter.
func (n *Node) IsVoter() bool {
	self, _ := transport.Find(n.recorded(), n.self.Name)
	return self.Voter
}

// The methods below change the membership and wait until that has committed. They
// are for the leader, and their callers must take turns.

// Promote makes an observer a voter.
func (n *Node) Promote(m Member) error {
	m, _ = transport.Find(n.recorded(), m.Name)
	return n.changed(n.Raft.AddVoter(m.Name, m.Server().Address, 0, 0))
}

// Demote makes another voter an observer. A leader must HandOver instead: one whose own
// demotion is in its log alone neither stands nor votes for a shorter log, which ends a quorum of two.
func (n *Node) Demote(m Member) error { return n.changed(n.Raft.DemoteVoter(m.Name, 0, 0)) }

// Drop forgets another member. If that runs, it comes back as an observer.
func (n *Node) Drop(m Member) error {
	err := n.changed(n.Raft.RemoveServer(m.Name, 0, 0))
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.met, m.Name)
	delete(n.followers, m.Name)
	return err
}

func (n *Node) changed(change raft.Future) error {
	defer n.Changed.Notify()
	return change.Error()
}

// NeedsUpkeep reports whether Upkeep has something to do.
func (n *Node) NeedsUpkeep() bool {
	_, needed := n.unrecorded()
	return needed
}

// Upkeep records one thing that greetings have shown: a founder's log, a new address, or a new observer.
func (n *Node) Upkeep() error {
	m, needed := n.unrecorded()
	if !needed {
		return nil
	}
	if _, known := transport.Find(n.recorded(), m.Name); known {
		return n.readdress(m)
	}
	if err := n.dropPredecessors(m); err != nil {
		return err
	}
	n.options.Logger.Info("a controller joins as an observer", "node", m.ID(), "directory", m.Directory, "address", m.Address)
	return n.changed(n.Raft.AddNonvoter(m.Name, m.Server().Address, 0, 0))
}

// readdress pauses replication to the member, with which raft's change of address has a data race.
func (n *Node) readdress(m Member) error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*n.options.Silence)
	defer cancel()
	resume := n.transport.Pause(ctx, m.Name, func() { n.Raft.Barrier(n.options.Silence) })
	// Of a voter, this changes the address and nothing else.
	change := n.Raft.AddNonvoter(m.Name, m.Server().Address, 0, 0)
	// Any answer shows that raft's main loop has moved on. The commit may need this very member.
	_ = n.Raft.VerifyLeader().Error()
	resume()
	return n.changed(change)
}

func (n *Node) unrecorded() (Member, bool) {
	members, term := n.recorded(), n.Raft.CurrentTerm()
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, met := range n.met {
		record, known := transport.Find(members, met.Name)
		sameLog := record.Log == met.Log || record.Log == [16]byte{}
		if known && sameLog && record.Server().Address != met.Server().Address || !known && met.knockedIn == term && len(members) < maxMembers {
			return met.Member, true
		}
	}
	return Member{}, false
}

// dropPredecessors forgets the observers that were a newcomer's node before its disk was replaced.
func (n *Node) dropPredecessors(newcomer Member) error {
	for _, m := range n.recorded() {
		gone := m.Address == newcomer.Address || time.Since(n.Progress(m).LastContact) > 2*n.options.Silence
		if !m.Voter && m.ID() == newcomer.ID() && gone {
			if err := n.Drop(m); err != nil {
				return err
			}
		}
	}
	return nil
}
