package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"

	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"github.com/kontiki-log/kontiki/metadata"
)

// Our own keys, beside raft's term and vote.
const (
	versionKey     = "KontikiVersion"
	directoriesKey = "KontikiVoterDirectories"

	formatVersion  = 1
	directoryBytes = 4 + len(metadata.UUID{})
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

// VoterDirectories returns what SaveVoterDirectories last saved.
func (s *Store) VoterDirectories() (map[int32]metadata.UUID, error) {
	data, err := s.Get([]byte(directoriesKey))
	if err != nil && !errors.Is(err, raftboltdb.ErrKeyNotFound) {
		return nil, err
	}
	if len(data)%directoryBytes != 0 {
		return nil, fmt.Errorf("%s in %s is damaged: %d bytes are not a multiple of %d", directoriesKey, s.dir, len(data), directoryBytes)
	}
	directories := map[int32]metadata.UUID{}
	for voter := range slices.Chunk(data, directoryBytes) {
		directories[int32(binary.BigEndian.Uint32(voter))] = metadata.UUID(voter[4:])
	}
	return directories, nil
}

// SaveVoterDirectories keeps a copy of the image's record of the voters. After
// a restart the log is applied only once there is a leader, which is too late to
// keep a wiped voter out of that election.
func (s *Store) SaveVoterDirectories(directories map[int32]metadata.UUID) error {
	var data []byte
	for _, id := range slices.Sorted(maps.Keys(directories)) {
		directory := directories[id]
		data = append(binary.BigEndian.AppendUint32(data, uint32(id)), directory[:]...)
	}
	return s.Set([]byte(directoriesKey), data)
}
