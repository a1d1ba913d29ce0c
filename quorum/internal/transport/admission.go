package transport

import (
	"errors"
	"fmt"
	"net"

	"github.com/kontiki-log/kontiki/metadata"
)

// maxAddressBytes has room for the longest host name, and keeps a greeting within its frame.
const maxAddressBytes = 262

// ErrNotFounder says that a controller was formatted as one of the first voters of a quorum that
// has gone on without it, and holds no entry. It can join as an observer.
var ErrNotFounder = errors.New("the quorum exists, and this directory is not one of its voters")

// errSelf is a call to an address that turns out to be the caller's own.
var errSelf = errors.New("this controller itself answers there")

// refusal is the reason why a peer may not take part in this quorum.
type refusal string

func (r refusal) Error() string { return string(r) }

func refusalf(format string, args ...any) error { return refusal(fmt.Sprintf(format, args...)) }

// admit decides whether the sender of g may talk raft with the sender of peer. A stranger may: it
// could be a leader that joined while this one was away, and raft counts only the votes of voters.
func (g *greeting) admit(peer *greeting) error {
	id := peer.Self.ID()
	_, _, badAddress := net.SplitHostPort(peer.Self.Address)
	switch {
	case peer.ClusterID != g.ClusterID:
		return refusalf("node %d belongs to cluster %.64q and this is cluster %q: format all controllers with one cluster ID",
			id, peer.ClusterID, g.ClusterID)
	case id == NoLeader || !peer.Self.IsFounder() && peer.Self.Name != JoinerName(id, peer.Self.Log) ||
		badAddress != nil || len(peer.Self.Address) > maxAddressBytes:
		return refusalf("its greeting has the malformed name %.64q or address %.64q", peer.Self.Name, peer.Self.Address)
	case peer.Self.Name == g.Self.Name && peer.Self.Log == g.Self.Log:
		return errSelf
	case peer.Self.Name == g.Self.Name:
		return refusalf("it has this node's own ID %d: check node.id", id)
	case peer.Founders != g.Founders && peer.Founders != "" && g.Founders != "":
		return refusalf("node %d began with the voters %.200q and this node with %.200q: give the first controllers the same voters, "+
			"and format later ones with --no-initial-controllers", id, peer.Founders, g.Founders)
	case g.isSecondHistory(peer):
		return refusalf("node %d is not a member, and its log is not this quorum's: empty its directory and format it with --no-initial-controllers", id)
	}
	return g.checkRecord(peer.Self)
}

// isSecondHistory finds a founder that was removed, wiped, and founded the quorum again. The real
// one would have this member on record, if it lists it at all.
func (g *greeting) isSecondHistory(peer *greeting) bool {
	_, member := Find(g.Members, peer.Self.Name)
	record, listed := Find(peer.Members, g.Self.Name)
	return peer.Self.IsFounder() && !member && len(g.Members) > 0 && listed && record.Log == metadata.UUID{}
}

// checkRecord compares the storage that a controller runs on with g's record.
func (g *greeting) checkRecord(actual Member) error {
	if record, ok := Find(g.Members, actual.Name); ok && record.Log != (metadata.UUID{}) && record.Log != actual.Log {
		return replaced(record, actual)
	}
	return nil
}

func replaced(record, actual Member) error {
	return refusalf("controller %d has directory ID %v and another log than is on record for directory %v: its storage was wiped or replaced, so it may "+
		"have forgotten votes and entries; start it on its original directory, or run `kctl quorum remove %[1]d` and `kctl quorum add %[1]d`",
		actual.ID(), actual.Directory, record.Directory)
}

// isEmptyImpostor reports whether g's sender holds only the entry that it founded the quorum
// with, while peer's quorum has gone on with another in its place, or none.
func (g *greeting) isEmptyImpostor(peer *greeting) bool {
	if peer.ClusterID != g.ClusterID || !g.Self.IsFounder() || g.Status.LastIndex > 1 || peer.Status.LastIndex <= 1 {
		return false
	}
	// A joiner that installs a snapshot has its index a moment before its members.
	_, member := Find(peer.Members, g.Self.Name)
	return !member && len(peer.Members) > 0 || peer.checkRecord(g.Self) != nil
}
