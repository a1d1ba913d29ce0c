package transport

import (
	"encoding/binary"
	"io"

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
	ClusterID string `cbor:"1,keyasint"`
	Self      Member `cbor:"2,keyasint"`
	// Founders describes the first voters. It is empty until a joiner has been let in.
	Founders string `cbor:"3,keyasint,omitempty"`
	// Members is the sender's newest configuration.
	Members []Member `cbor:"4,keyasint,omitempty"`
	// Knock asks a leader to send the log, if need be to a new observer.
	Knock  bool   `cbor:"5,keyasint,omitempty"`
	Status Status `cbor:"6,keyasint"`
	// Survey says that the connection ends after the greetings.
	Survey bool `cbor:"7,keyasint,omitempty"`
	// Generation is 0 unless the cluster was restored from a backup.
	Generation int64 `cbor:"20,keyasint,omitempty"`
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
