package transport

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/raft"

	"github.com/kontiki-log/kontiki/metadata"
)

// Member is a controller as raft's configuration holds it: a voter or an observer.
type Member struct {
	// Name is raft's. A founder's is its node ID, since founders must agree on all names before they
	// have met. Any other's is "ID/Log", so that a new disk is a new member.
	Name raft.ServerID `cbor:"1,keyasint"`
	// Log is drawn when the controller starts an empty log, and so changes even if a directory
	// is formatted with its old ID. A founder's is zero until a leader has met it.
	Log       metadata.UUID `cbor:"2,keyasint,omitzero"`
	Directory metadata.UUID `cbor:"3,keyasint,omitzero"`
	Address   string        `cbor:"4,keyasint"`
	Voter     bool          `cbor:"5,keyasint,omitempty"`
}

// FounderName is the name of one of a quorum's first voters.
func FounderName(id int32) raft.ServerID { return raft.ServerID(strconv.Itoa(int(id))) }

// JoinerName is the name of any other member.
func JoinerName(id int32, log metadata.UUID) raft.ServerID {
	return raft.ServerID(fmt.Sprintf("%d/%v", id, log))
}

// NodeID is the node ID in a name. It is NoLeader for raft's empty name.
func NodeID(name raft.ServerID) int32 {
	digits, _, _ := strings.Cut(string(name), "/")
	id, err := strconv.ParseUint(digits, 10, 31)
	if err != nil {
		return NoLeader
	}
	return int32(id)
}

// ID is the member's node.id, which an observer may share with the voter that it is to replace.
func (m Member) ID() int32 { return NodeID(m.Name) }

// IsFounder reports whether the member was one of the first voters.
func (m Member) IsFounder() bool { return m.Name == FounderName(m.ID()) }

// Server puts all that is known of the member in raft's address. It thus takes effect with
// the membership itself, and is there after a restart before any entry is applied.
func (m Member) Server() raft.Server {
	server := raft.Server{ID: m.Name, Address: raft.ServerAddress(fmt.Sprintf("%s,%v,%v,%s", m.Name, m.Log, m.Directory, m.Address))}
	if !m.Voter {
		server.Suffrage = raft.Nonvoter
	}
	return server
}

// MemberOf is the inverse of Server.
func MemberOf(server raft.Server) Member {
	var fields [4]string
	copy(fields[:], strings.SplitN(string(server.Address), ",", len(fields)))
	m := Member{Name: server.ID, Address: fields[3], Voter: server.Suffrage == raft.Voter}
	m.Log, _ = metadata.ParseUUID(fields[1]) // Only Server writes them.
	m.Directory, _ = metadata.ParseUUID(fields[2])
	return m
}

// Find returns the member with a name.
func Find(members []Member, name raft.ServerID) (Member, bool) {
	if i := slices.IndexFunc(members, func(m Member) bool { return m.Name == name }); i >= 0 {
		return members[i], true
	}
	return Member{}, false
}

// byName makes raft pool and dial connections by name, whatever else the address says.
type byName struct{}

func (byName) ServerAddr(name raft.ServerID) (raft.ServerAddress, error) {
	return raft.ServerAddress(name), nil
}
