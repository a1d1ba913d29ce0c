package store

import (
	"errors"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/internal/vfs/ballast"
	"github.com/kontiki-log/kontiki/internal/vfs/faultfs"
)

// onFullDisk gives a store's ballast and measurements a disk with nothing left.
func onFullDisk(t *testing.T, s *Store) *faultfs.FS {
	disk, err := faultfs.New(t.TempDir())
	check(t, err)
	disk.SetCapacity(4 << 20)
	s.fs, s.ballast = disk, ballast.Open(disk, disk.Dir())
	s.ballast.Refill()
	disk.Crowd(0)
	return disk
}

func TestAFullDiskUsesUpTheBallastAndThenStopsTheVoter(t *testing.T) {
	s := open(t, t.TempDir())
	disk := onFullDisk(t, s)
	var reported error
	s.fail = func(err error) { reported = err }
	grow := func(bytes int) error {
		return s.write("append", func() error { return vfs.WriteFile(disk, filepath.Join(disk.Dir(), "log"), make([]byte, bytes)) })
	}
	check(t, errors.Join(grow(100<<10), reported))
	disk.Crowd(1 << 20)
	check(t, grow(100<<10))
	disk.Crowd(0)
	check(t, errors.Join(grow(200<<10), reported))
	if err := grow(300 << 10); !errors.Is(reported, syscall.ENOSPC) || !strings.Contains(err.Error(), "free some space and start the controller again") {
		t.Fatalf("returned %v and reported %v", err, reported)
	}
}

func TestASnapshotWithoutRoomIsPutOff(t *testing.T) {
	s := open(t, t.TempDir())
	disk := onFullDisk(t, s)
	_, transport := raft.NewInmemTransport("")
	if _, err := s.Snapshots.Create(raft.SnapshotVersionMax, 10, 3, raft.Configuration{}, 1, transport); !errors.Is(err, errNoRoom) {
		t.Fatalf("got %v", err)
	}
	disk.Crowd(1 << 20)
	sink, err := s.Snapshots.Create(raft.SnapshotVersionMax, 10, 3, raft.Configuration{}, 1, transport)
	check(t, err)
	check(t, sink.Close())
}
