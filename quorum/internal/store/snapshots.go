package store

import (
	"errors"
	"path/filepath"

	"github.com/hashicorp/raft"

	"github.com/kontiki-log/kontiki/internal/vfs"
)

// Where raft.FileSnapshotStore keeps a snapshot, and what ends its name until it is whole.
const snapshotsFolder, unfinishedEnding = "snapshots", ".tmp"

// snapshots reports the write errors of a snapshot store.
type snapshots struct {
	raft.SnapshotStore
	folder string
	check  func(action string, err error) error
	room   func() error
}

func (s snapshots) Create(version raft.SnapshotVersion, index, term uint64, voters raft.Configuration,
	votersIndex uint64, transport raft.Transport,
) (raft.SnapshotSink, error) {
	if err := s.room(); err != nil {
		return nil, err
	}
	file, err := s.SnapshotStore.Create(version, index, term, voters, votersIndex, transport)
	if err != nil {
		return nil, s.check("create a snapshot", err)
	}
	// Raft syncs the snapshot's files and its name, but not the names of its files.
	if err := vfs.Sync(vfs.OS, filepath.Join(s.folder, file.ID()+unfinishedEnding)); err != nil {
		return nil, s.check("create a snapshot", errors.Join(err, file.Cancel()))
	}
	return sink{SnapshotSink: file, check: s.check}, nil
}

type sink struct {
	raft.SnapshotSink
	check func(action string, err error) error
}

func (s sink) Write(data []byte) (int, error) {
	n, err := s.SnapshotSink.Write(data)
	return n, s.check("write a snapshot", err)
}

func (s sink) Close() error { return s.check("finish a snapshot", s.SnapshotSink.Close()) }
