// Package store keeps a voter's raft log, vote and snapshots on disk.
//
// Raft carries on after most storage errors, as a voter that looks alive and
// keeps nothing. So every failed write, and every failed read of something that
// exists, is also reported to the owner, who stops the process.
package store

import (
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	"golang.org/x/time/rate"

	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/internal/vfs/ballast"
	"github.com/kontiki-log/kontiki/internal/vfs/watchdog"
)

const (
	// LogFile is the name of the database in the controller's directory.
	LogFile = "raft.db"

	// An older snapshot is of no use once the log after it has been truncated.
	retainedSnapshots = 1
	lockTimeout       = time.Second
)

// Store is a raft.LogStore and a raft.StableStore.
type Store struct {
	*raftboltdb.BoltStore
	// Snapshots holds the images that replace the log's older entries.
	Snapshots raft.SnapshotStore
	// Log hears of a full disk. It may be replaced before the first write.
	Log hclog.Logger
	// Watchdog, if set before the first write, times the writes.
	Watchdog *watchdog.Watchdog

	dir  string
	fail func(error)

	fs        vfs.FS
	ballast   *ballast.Ballast
	shortages rate.Sometimes
}

// Open opens or creates the store in dir. Later storage errors go to fail,
// which must not block.
func Open(dir string, log hclog.Logger, fail func(error)) (*Store, error) {
	path := filepath.Join(dir, LogFile)
	db, err := raftboltdb.New(raftboltdb.Options{
		Path:                    path,
		MsgpackUseNewTimeFormat: true,
		BoltOptions: &bbolt.Options{
			Timeout:        lockTimeout,
			NoFreelistSync: true,
			FreelistType:   bbolt.FreelistMapType,
		},
	})
	if err != nil {
		return nil, fmt.Errorf("cannot open the metadata log %s: %w", path, explainFull(err))
	}
	s := &Store{BoltStore: db, dir: dir, fail: fail, fs: vfs.OS, ballast: ballast.Open(vfs.OS, dir), Log: log, shortages: rate.Sometimes{Interval: time.Minute}}
	if err := s.prepare(log); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot open the metadata log in %s: %w", dir, explainFull(err)), db.Close())
	}
	return s, nil
}

func (s *Store) prepare(log hclog.Logger) error {
	files, err := raft.NewFileSnapshotStoreWithLogger(s.dir, retainedSnapshots, log)
	if err != nil {
		return err
	}
	folder := filepath.Join(s.dir, snapshotsFolder)
	s.Snapshots = snapshots{SnapshotStore: files, folder: folder, check: s.check, room: s.roomForSnapshot}
	// A killed process may have left a vote, entries or a snapshot's name in the page cache alone.
	if err := errors.Join(s.Sync(), vfs.Sync(vfs.OS, folder)); err != nil {
		return err
	}
	if err := s.checkVersion(); err != nil {
		return err
	}
	if err := s.joinLogToSnapshot(); err != nil {
		return err
	}
	s.ballast.Refill()
	return vfs.Sync(vfs.OS, s.dir)
}

// joinLogToSnapshot makes sure that the log continues where the snapshot ends.
func (s *Store) joinLogToSnapshot() error {
	list, err := s.Snapshots.List()
	first, firstErr := s.FirstIndex()
	last, lastErr := s.LastIndex()
	if err := errors.Join(err, firstErr, lastErr); err != nil {
		return err
	}
	var covered uint64
	if len(list) > 0 {
		covered = list[0].Index
	}
	switch {
	case first > covered+1:
		return fmt.Errorf("it starts at offset %d and no snapshot holds what came before: restore the snapshots directory", first)
	case last != 0 && last < covered:
		// A crash interrupted the installation of a leader's snapshot. The old log
		// may hold entries that never committed, which must not reach other voters.
		return s.DeleteRange(first, last)
	}
	return nil
}

// IsMonotonic makes raft empty the log when it installs a leader's snapshot,
// and not leave uncommitted entries below it.
func (s *Store) IsMonotonic() bool { return true }

// GetLog implements raft.LogStore.
func (s *Store) GetLog(index uint64, entry *raft.Log) error {
	err := s.BoltStore.GetLog(index, entry)
	if errors.Is(err, raft.ErrLogNotFound) {
		return err
	}
	return s.check("read the metadata log", err)
}

// StoreLog implements raft.LogStore.
func (s *Store) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

// StoreLogs implements raft.LogStore.
func (s *Store) StoreLogs(entries []*raft.Log) error {
	return s.write("append to the metadata log", func() error { return s.BoltStore.StoreLogs(entries) })
}

// DeleteRange implements raft.LogStore.
func (s *Store) DeleteRange(first, last uint64) error {
	return s.write("truncate the metadata log", func() error { return s.BoltStore.DeleteRange(first, last) })
}

// Set implements raft.StableStore.
func (s *Store) Set(key, value []byte) error {
	return s.write("save "+string(key), func() error { return s.BoltStore.Set(key, value) })
}

// SetUint64 implements raft.StableStore.
func (s *Store) SetUint64(key []byte, value uint64) error {
	// Raft saves its term again at start-up and on stepping down.
	if saved, err := s.GetUint64(key); err == nil && saved == value {
		return nil
	}
	return s.write("save "+string(key), func() error { return s.BoltStore.SetUint64(key, value) })
}

func (s *Store) check(action string, err error) error {
	if err == nil {
		return nil
	}
	err = fmt.Errorf("cannot %s in %s: %w", action, s.dir, explainFull(err))
	s.fail(err)
	return err
}
