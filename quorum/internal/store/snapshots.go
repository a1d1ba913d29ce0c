package store

import "github.com/hashicorp/raft"

// snapshots reports the write errors of a snapshot store.
type snapshots struct {
	raft.SnapshotStore
	check func(action string, err error) error
	room  func() error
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
