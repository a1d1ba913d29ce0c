package store

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/internal/vfs/ballast"
)

// errNoRoom refuses a snapshot that would fill the disk. The log still holds everything.
var errNoRoom = errors.New("the disk has no room for a snapshot")

// snapshotSlackBytes allows for a snapshot's other files, and for a first one.
const snapshotSlackBytes = 256 << 10

// write makes a change to the database, which must not hang.
func (s *Store) write(action string, change func() error) error {
	attempt := func() error { return s.writeWithBallast(change) }
	if s.Watchdog == nil {
		return s.check(action, attempt())
	}
	return s.check(action, s.Watchdog.Do(action+" in", s.dir, attempt))
}

// writeWithBallast draws on the ballast if the disk is full.
// A transaction that fails before its sync has left the last one intact.
func (s *Store) writeWithBallast(change func() error) error {
	attempts := 0
	err := s.ballast.Retry(ballast.All, func() error {
		attempts++
		return change()
	})
	if err != nil {
		return err
	}
	if attempts > 1 {
		s.shortages.Do(func() {
			s.Log.Error("the disk is full: the controller is using up its ballast, and will then stop; free some space", "directory", s.dir)
		})
	}
	s.ballast.Refill()
	return nil
}

// roomForSnapshot allows for one of twice the size of the last.
func (s *Store) roomForSnapshot() error {
	needed := int64(snapshotSlackBytes)
	if list, err := s.Snapshots.List(); err == nil && len(list) > 0 {
		needed += 2 * list[0].Size
	}
	if disk, err := s.fs.Space(s.dir); err == nil && disk.TotalBytes > 0 && disk.UsableBytes < needed {
		return fmt.Errorf("%w: %s has %v left, and it needs %v", errNoRoom, s.dir, vfs.Bytes(disk.UsableBytes), vfs.Bytes(needed))
	}
	return nil
}

// explainFull adds the remedy to an error that a full disk has caused.
func explainFull(err error) error {
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return fmt.Errorf("%w; the disk is full, and nothing committed is lost: free some space and start the controller again", err)
	}
	return err
}
