package consensus

import (
	"maps"
	"time"

	"github.com/kontiki-log/kontiki/metadata"
)

// Progress is what a leader knows of a voter's log.
type Progress struct {
	// End is the offset after the last entry known to match the leader's, or -1.
	End int64
	// LastContact and LastCaughtUp are zero if there was none in this term.
	LastContact, LastCaughtUp time.Time

	term uint64
}

// Progress reports on a voter. It means something only while this one leads.
func (n *Node) Progress(id int32) Progress {
	if id == n.options.NodeID {
		now := time.Now()
		return Progress{End: n.LogEnd(), LastContact: now, LastCaughtUp: now}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if p := n.followers[id]; p.term == n.Raft.CurrentTerm() {
		return p
	}
	return Progress{End: -1}
}

// LogEnd is the offset after this voter's last entry, committed or not.
func (n *Node) LogEnd() int64 { return int64(n.Raft.LastIndex()) + 1 }

// Met returns the directory IDs of the voters that this one has talked to since
// it started, and its own.
func (n *Node) Met() map[int32]metadata.UUID {
	n.mu.Lock()
	defer n.mu.Unlock()
	return maps.Clone(n.met)
}

// OnRecord returns the directory IDs that peers are checked against, read-only.
func (n *Node) OnRecord() map[int32]metadata.UUID {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.onRecord
}

// Record adds committed directory IDs to those that peers are checked against.
// It is not safe for concurrent use.
func (n *Node) Record(directories map[int32]metadata.UUID) error {
	known := n.OnRecord()
	merged := maps.Clone(known)
	maps.Copy(merged, directories)
	if maps.Equal(merged, known) {
		return nil
	}
	n.mu.Lock()
	n.onRecord = merged
	n.mu.Unlock()
	return n.store.SaveVoterDirectories(merged)
}
