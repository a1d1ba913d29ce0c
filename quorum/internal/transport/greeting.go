package transport

import (
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"github.com/fxamacker/cbor/v2"

	"github.com/kontiki-log/kontiki/internal/feature"
	"github.com/kontiki-log/kontiki/metadata"
)

const (
	// marker opens a connection between voters. No Kafka frame starts with a
	// byte above 0x7f, which would make its length negative.
	marker          = 0xCB
	greetingVersion = 1
)

// greeting is the first message in each direction.
type greeting struct {
	ClusterID string        `cbor:"1,keyasint"`
	NodeID    int32         `cbor:"2,keyasint"`
	Directory metadata.UUID `cbor:"3,keyasint"`
	Voters    []int32       `cbor:"4,keyasint"`
	// OnRecord holds the voters' directories as the sender knows them.
	OnRecord map[int32]metadata.UUID `cbor:"5,keyasint,omitempty"`
	Status   Status                  `cbor:"6,keyasint"`
	// Survey says that the connection ends after the greetings.
	Survey bool `cbor:"7,keyasint,omitempty"`
}

// Status is a voter's view of the quorum at one moment.
type Status struct {
	Term      uint64 `cbor:"1,keyasint"`
	LastTerm  uint64 `cbor:"2,keyasint"`
	LastIndex uint64 `cbor:"3,keyasint"`
	// Leader is NoLeader if the voter knows of none, or has found it gone.
	Leader    int32 `cbor:"4,keyasint"`
	Candidate bool  `cbor:"5,keyasint,omitempty"`
	// Leaving says that the voter is shutting down.
	Leaving bool `cbor:"6,keyasint,omitempty"`
	// Beaten says that it stood in this term and lost. It cannot stand again until
	// its election timeout is over.
	Beaten bool `cbor:"7,keyasint,omitempty"`
	// Incarnation is drawn at each start of the voter's process.
	Incarnation metadata.UUID `cbor:"8,keyasint,omitzero"`
	// Levels is what it supports of each feature.
	Levels feature.Voter `cbor:"30,keyasint,omitzero"`
}

// NoLeader is the node ID of nobody.
const NoLeader int32 = -1

func (g *greeting) write(w io.Writer) error {
	body, err := cbor.Marshal(g)
	if err != nil {
		return err
	}
	frame := binary.BigEndian.AppendUint16([]byte{marker, greetingVersion}, uint16(len(body)))
	_, err = w.Write(append(frame, body...))
	return err
}

func readGreeting(r io.Reader) (*greeting, error) {
	var head [4]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return nil, err
	}
	if head[0] != marker {
		return nil, refusalf("its first bytes (%#x) are neither a Kafka request nor a voter's greeting", head)
	}
	if head[1] != greetingVersion {
		return nil, refusalf("its greeting has version %d and this release speaks %d", head[1], greetingVersion)
	}
	body := make([]byte, binary.BigEndian.Uint16(head[2:]))
	if _, err := io.ReadFull(r, body); err != nil {
		return nil, err
	}
	var g greeting
	if err := cbor.Unmarshal(body, &g); err != nil {
		return nil, refusalf("its greeting is malformed: %v", err)
	}
	return &g, nil
}

// refusal is the reason why a peer may not take part in this quorum.
type refusal string

func (r refusal) Error() string { return string(r) }

func refusalf(format string, args ...any) error { return refusal(fmt.Sprintf(format, args...)) }

// admit decides whether the sender of g may talk raft with the sender of peer.
func (g *greeting) admit(peer *greeting) error {
	switch {
	case peer.ClusterID != g.ClusterID:
		return refusalf("node %d belongs to cluster %.64q and this is cluster %q: format all controllers with one cluster ID",
			peer.NodeID, peer.ClusterID, g.ClusterID)
	case !slices.Equal(peer.Voters, g.Voters):
		return refusalf("node %d has the voters %v and this node has %v: give all controllers the same controller.quorum.voters",
			peer.NodeID, peer.Voters, g.Voters)
	case peer.NodeID == g.NodeID:
		return refusalf("it has this node's own ID %d: check node.id and controller.quorum.voters", g.NodeID)
	case !slices.Contains(g.Voters, peer.NodeID):
		return refusalf("node %d is not one of the voters %v", peer.NodeID, g.Voters)
	}
	return g.checkDirectory(peer)
}

// checkDirectory compares the directory that voter runs on with g's record.
func (g *greeting) checkDirectory(voter *greeting) error {
	if recorded, ok := g.OnRecord[voter.NodeID]; ok && recorded != voter.Directory {
		return refusalf("voter %d has directory ID %v but %v is on record: its storage was wiped or replaced, so it may have "+
			"forgotten votes and entries; start it on its original directory", voter.NodeID, voter.Directory, recorded)
	}
	return nil
}
