package store

import (
	"errors"
	"fmt"

	"github.com/fxamacker/cbor/v2"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"github.com/kontiki-log/kontiki/metadata"
)

// Our own keys, beside raft's term and vote.
const (
	versionKey  = "KontikiVersion"
	identityKey = "KontikiIdentity"

	formatVersion = 1
)

func (s *Store) checkVersion() error {
	version, err := s.GetUint64([]byte(versionKey))
	switch {
	case errors.Is(err, raftboltdb.ErrKeyNotFound):
		return s.SetUint64([]byte(versionKey), formatVersion)
	case err == nil && version != formatVersion:
		return fmt.Errorf("it has format version %d and this release reads %d: run the release that wrote it", version, formatVersion)
	}
	return err
}

// Identity is what tells this log from any other of its node.
type Identity struct {
	// Log is drawn when the log is started.
	Log metadata.UUID `cbor:"1,keyasint"`
	// Founder says that the node was one of the quorum's first voters.
	Founder bool `cbor:"2,keyasint,omitempty"`
	// Founders describes those voters, once they are known.
	Founders string `cbor:"3,keyasint,omitempty"`
}

// Identity returns what SaveIdentity last saved, or the zero value.
func (s *Store) Identity() (identity Identity, err error) {
	data, err := s.Get([]byte(identityKey))
	if errors.Is(err, raftboltdb.ErrKeyNotFound) {
		return identity, nil
	} else if err != nil {
		return identity, err
	}
	if err := cbor.Unmarshal(data, &identity); err != nil {
		return identity, fmt.Errorf("%s in %s is damaged: %w", identityKey, s.dir, err)
	}
	return identity, nil
}

// SaveIdentity replaces the identity.
func (s *Store) SaveIdentity(identity Identity) error {
	data, err := cbor.Marshal(identity)
	if err != nil {
		return err
	}
	return s.Set([]byte(identityKey), data)
}
