package consensus

import (
	"fmt"
	"strconv"
	"time"

	"github.com/hashicorp/raft"

	"github.com/kontiki-log/kontiki/quorum/internal/transport"
)

// owner is the Node as its transport sees it.
type owner struct{ n *Node }

func (o owner) raft() *raft.Raft {
	<-o.n.built
	return o.n.Raft
}

func (o owner) Status() transport.Status {
	r := o.raft()
	// Raft gives the term of its last entry in no other way.
	stats := r.Stats()
	last := func(what string) uint64 {
		inLog, _ := strconv.ParseUint(stats["last_log_"+what], 10, 64)
		inSnapshot, _ := strconv.ParseUint(stats["last_snapshot_"+what], 10, 64)
		return max(inLog, inSnapshot)
	}
	_, winner := r.LeaderWithID()
	standing := r.State() == raft.Candidate
	return transport.Status{
		Term:        r.CurrentTerm(),
		LastTerm:    last("term"),
		LastIndex:   last("index"),
		Leader:      o.n.Leader(),
		Candidate:   standing && winner == "",
		Beaten:      standing && winner != "",
		Leaving:     o.n.leaving.Load(),
		Incarnation: o.n.incarnation,
		Levels:      o.n.levels(),
	}
}

func (o owner) Members() []Member {
	o.raft()
	return o.n.Members()
}

func (o owner) Founders() string {
	o.n.mu.Lock()
	defer o.n.mu.Unlock()
	return o.n.identity.Founders
}

func (o owner) Adopted(founders string) {
	o.n.mu.Lock()
	o.n.identity.Founders = founders
	identity := o.n.identity
	o.n.mu.Unlock()
	_ = o.n.store.SaveIdentity(identity) // The store reports its own failures.
}

func (o owner) Leads(term uint64) bool {
	return o.raft().State() == raft.Leader && o.raft().CurrentTerm() == term
}

func (o owner) Follows(term uint64) bool {
	return o.raft().State() == raft.Follower && o.raft().CurrentTerm() == term
}

// Campaigns also holds for the next term, which a pre-vote names.
func (o owner) Campaigns(term uint64) bool {
	return o.raft().State() == raft.Candidate && o.raft().CurrentTerm() <= term
}

func (o owner) Met(peer Member, knocked bool) {
	_, member := transport.Find(o.n.recorded(), peer.Name)
	met := acquaintance{Member: peer}
	if term := o.raft().CurrentTerm(); knocked && !member && o.Leads(term) {
		met.knockedIn = term
	} else if !member {
		return
	}
	o.n.mu.Lock()
	known := o.n.met[peer.Name] == met
	o.n.met[peer.Name] = met
	o.n.mu.Unlock()
	if !known {
		o.n.Changed.Notify()
	}
}

func (o owner) Replied(name raft.ServerID, term, matched uint64, asked time.Time) {
	if !o.Leads(term) {
		return
	}
	defer o.n.replied.Notify()
	o.n.mu.Lock()
	defer o.n.mu.Unlock()
	p := o.n.followers[name]
	if p.term != term {
		p = Progress{End: -1, term: term}
	}
	if matched != 0 {
		p.End = max(p.End, int64(matched)+1)
	}
	if asked.After(p.asked) {
		p.asked = asked
	}
	p.LastContact = time.Now()
	if p.End >= o.n.LogEnd() {
		p.LastCaughtUp = p.LastContact
	}
	o.n.followers[name] = p
}

func (o owner) Disconnected(id int32) {
	if _, leader := o.raft().LeaderWithID(); transport.NodeID(leader) == id {
		o.n.suspect()
	}
}

func (o owner) Disowned(err error) {
	o.n.options.Fail(fmt.Errorf("%s: %w", o.n.options.Path, err))
}
