package logstore

import (
	"cmp"
	"errors"
	"time"
)

const (
	// How often a directory looks for what other programs have done to its disk.
	roomyInterval, fullInterval = 10 * time.Second, 500 * time.Millisecond
	// reliefInterval is how often a full directory applies retention.
	reliefInterval = 2 * time.Second
	// cleanerPause is how long a log waits after its compacted copy has found no room.
	cleanerPause = time.Minute
)

// spaceInterval is the wait before the next watchSpace.
func (d *directory) spaceInterval() time.Duration {
	if d.full() {
		return fullInterval
	}
	return roomyInterval
}

// checkpointRecovery makes the outcome of recovery durable. Where there is no room
// for that, the directory serves reads and deletions, and owes the checkpoint.
func (d *directory) checkpointRecovery() error {
	err := d.checkpoint()
	if errors.Is(err, ErrDiskFull) {
		d.space.checkpointOwed.Store(true)
	} else if err != nil {
		return err
	}
	d.space.ballast.Refill()
	d.measure()
	return nil
}

// payCheckpoint writes the checkpoint that recovery could not.
func (d *directory) payCheckpoint() error {
	if !d.space.checkpointOwed.Load() {
		return nil
	}
	err := d.checkpoint()
	if err == nil {
		d.space.checkpointOwed.Store(false)
	}
	return err
}

// watchSpace frees what a full directory can, and reopens it once there is room.
func (d *directory) watchSpace(now time.Time) error {
	s := &d.space
	var err error
	if d.full() {
		err = cmp.Or(d.relieve(now), d.payCheckpoint())
	} else {
		s.relievedAt = time.Time{}
	}
	if d.failure() != nil {
		return d.failure()
	}
	s.mu.Lock()
	ranOut := s.ranOut != nil
	s.mu.Unlock()
	if !ranOut {
		s.ballast.Refill()
	} else if !errors.Is(err, ErrDiskFull) && s.ballast.Probe() {
		s.mu.Lock()
		s.ranOut = nil
		s.mu.Unlock()
	}
	d.measure()
	return err
}

// relieve does not wait for log.retention.check.interval.ms, so that a shorter
// retention helps at once, as do deletions that earlier found no room.
func (d *directory) relieve(now time.Time) error {
	s := &d.space
	if now.Sub(s.relievedAt) < max(reliefInterval, time.Duration(d.count())*checkpointRestPerLog) {
		return nil
	}
	var err error
	if s.relievedAt.IsZero() {
		err = d.releasePreallocated()
	}
	s.relievedAt = now
	return cmp.Or(err, d.emptySomeTrash(), d.enforceRetention(now))
}

func (d *directory) releasePreallocated() error {
	for _, l := range d.list() {
		var err error
		l.mu.Lock()
		if l.usable() == nil && l.active().file != nil {
			err = l.releaseUnused(l.active())
		}
		l.mu.Unlock()
		if err != nil {
			return err
		}
	}
	return nil
}

// DirSpace is the room in a log directory.
type DirSpace struct {
	Path string
	// TotalBytes and UsableBytes are those of its file system, and LogBytes what its own segments take.
	TotalBytes, UsableBytes, ReserveBytes, LogBytes int64
	// Full says that it refuses producers.
	Full bool
}

// Space describes the log directories that are online, as they were last measured.
func (s *Store) Space() (all []DirSpace) {
	for _, d := range s.dirs {
		if d.failure() != nil {
			continue
		}
		d.space.mu.Lock()
		room := DirSpace{
			Path: d.path, TotalBytes: d.space.disk.TotalBytes, UsableBytes: d.space.disk.UsableBytes, ReserveBytes: d.space.reserve, Full: d.full(),
		}
		d.space.mu.Unlock()
		for _, l := range d.list() {
			room.LogBytes += l.Size()
		}
		all = append(all, room)
	}
	return all
}
