package logstore

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/pause"
	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/internal/vfs/ballast"
	"github.com/kontiki-log/kontiki/logstore/internal/checkpoint"
	"github.com/kontiki-log/kontiki/logstore/internal/fdcache"
	"github.com/kontiki-log/kontiki/logstore/internal/segment"
	"github.com/kontiki-log/kontiki/metadata"
)

const (
	// A directory is measured again when it has written a quarter of its headroom, within these bounds.
	leastBudgetBytes, mostBudgetBytes = 16 << 10, 64 << 20
	// mostMarginBytes bounds how far past its limit the space must rise for writes to resume.
	mostMarginBytes = 16 << 20
	// mostCleanerFloorBytes bounds what compaction leaves free. It may use the rest of the reserve, since it gives back more.
	mostCleanerFloorBytes = 32 << 20
)

// writer is a class of appends. A filling disk refuses the lowest first.
type writer int

const (
	nobody writer = iota
	// Producers stop at the reserve.
	producing
	// Followers stop at half of it, so that on disks that fill evenly all that a leader has accepted is committed.
	following
	// Committed offsets and markers go on until the disk itself refuses them.
	coordinating
)

// refusal is why a directory takes no appends from writers up to a class.
type refusal struct {
	upTo writer
	err  error
}

// space is what a directory knows of the room on its disk.
type space struct {
	ballast *ballast.Ballast
	filled  pause.Signal // Tells the directory's goroutine that a refusal has begun.

	budget  atomic.Int64 // What may be written before the next measurement.
	refusal atomic.Pointer[refusal]
	// checkpointOwed says that the outcome of recovery found no room. It must be durable before any append.
	checkpointOwed atomic.Bool

	mu              sync.Mutex
	disk            vfs.Space // As last measured.
	reserve         int64
	ranOut          error // A write has failed, and no probe has succeeded since.
	announced       bool
	announcements   *rate.Limiter
	cleanerWarnings rate.Sometimes

	relievedAt time.Time // The goroutine's own.
}

// claimOn keeps the ballast for checkpoints, indexes and the like, without which nothing can be deleted.
func claimOn(path string) ballast.Claim {
	endsWith := func(ending string) bool { return strings.HasSuffix(path, ending) }
	switch {
	case slices.ContainsFunc([]string{segment.LogSuffix, cleanedEnding, cutSuffix, probeFile}, endsWith):
		return ballast.None
	case endsWith(checkpoint.PartitionMetadataFile):
		return ballast.Half
	}
	return ballast.All
}

// openDisk returns the file system that the directory is to use.
func (d *directory) openDisk() vfs.FS {
	o, s := &d.store.options, &d.space
	s.filled = pause.NewSignal()
	s.announcements, s.cleanerWarnings.Interval = rate.NewLimiter(rate.Every(time.Minute), 5), setAsideFor
	if !o.Ballast {
		return o.FS
	}
	s.ballast = ballast.Open(o.FS, d.path)
	return s.ballast.FS(claimOn)
}

// setReserve changes Options.ReserveBytes, with effect from the next append.
func (s *Store) setReserve(bytes int64) {
	if s.reserve.Swap(bytes) == bytes {
		return
	}
	for _, d := range s.dirs {
		d.measure()
	}
}

// Full returns ErrDiskFull while AppendReplicated would refuse batches for lack of space.
func (l *Log) Full() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.admit(following)
}

// admit needs mu.
func (l *Log) admit(w writer) error {
	r := l.dir.space.refusal.Load()
	if r == nil || w > r.upTo || r.upTo < coordinating && metadata.IsInternalTopic(l.id.Name) {
		return nil
	}
	return r.err
}

// full reports whether the directory refuses producers.
func (d *directory) full() bool { return d.space.refusal.Load() != nil }

// isRoomierThan orders directories for a new log. A full one is the last resort: the log works once there is space.
func (d *directory) isRoomierThan(other *directory) bool {
	if full := other.full(); full != d.full() {
		return full
	}
	return d.count() < other.count()
}

// charge notes bytes that have been written.
func (d *directory) charge(bytes int64) {
	if d.space.budget.Add(-bytes) < 0 {
		d.measure()
	}
}

// measure asks the file system how much is left, and decides who may write.
func (d *directory) measure() {
	s := &d.space
	s.mu.Lock()
	defer s.mu.Unlock()
	if d.failure() != nil {
		return
	}
	disk, err := d.disk.Space(d.path)
	if err != nil || disk.TotalBytes <= 0 {
		disk = vfs.Space{UsableBytes: math.MaxInt64} // It does not tell, so only a failed write will.
	}
	s.disk, s.reserve = disk, config.DiskReserve(d.store.reserve.Load(), disk.TotalBytes)
	refused := s.judge()
	headroom := disk.UsableBytes - s.reserve
	if refused != nobody {
		headroom = disk.UsableBytes - s.reserve/2
	}
	s.budget.Store(min(max(headroom/4, leastBudgetBytes), mostBudgetBytes))
	if refused == nobody {
		d.reopen()
	} else {
		d.refuse(refused)
	}
}

// judge returns the highest class that must not write. It needs space.mu.
func (s *space) judge() writer {
	below := func(w writer, limit int64) bool {
		var margin int64
		if r := s.refusal.Load(); r != nil && r.upTo >= w {
			margin = min(s.reserve/8, mostMarginBytes)
		}
		return s.disk.UsableBytes-margin < limit
	}
	switch {
	case s.checkpointOwed.Load():
		return coordinating
	case s.ranOut != nil, below(following, s.reserve/2):
		return following
	case below(producing, s.reserve):
		return producing
	}
	return nobody
}

// refuse needs space.mu.
func (d *directory) refuse(upTo writer) {
	s := &d.space
	err := d.fullError()
	if s.refusal.Swap(&refusal{upTo, err}) != nil {
		return
	}
	s.filled.Raise()
	if s.announced = s.announcements.Allow(); s.announced {
		d.logger.Error("refusing writes until there is space; reads, deletions and retention go on", "directory", d.path, "error", err)
	}
}

// reopen needs space.mu.
func (d *directory) reopen() {
	if s := &d.space; s.refusal.Swap(nil) != nil && s.announced {
		d.logger.Info("accepting writes again", "directory", d.path, "usable", vfs.Bytes(s.disk.UsableBytes).String())
	}
}

// fullError needs space.mu.
func (d *directory) fullError() error {
	s := &d.space
	figures := fmt.Sprintf("log directory %s has %v left of %v, and %s keeps %v", d.path,
		vfs.Bytes(s.disk.UsableBytes), vfs.Bytes(s.disk.TotalBytes), config.DiskReserveBytes.Name, vfs.Bytes(s.reserve))
	if s.ranOut != nil {
		return fmt.Errorf("%w: %s; %w", ErrDiskFull, figures, s.ranOut)
	}
	return fmt.Errorf("%w: %s", ErrDiskFull, figures)
}

// runOut closes the directory to appends after a call has found no room, and returns ErrDiskFull.
func (d *directory) runOut(cause error) error {
	s := &d.space
	s.mu.Lock()
	s.ranOut = cause
	s.mu.Unlock()
	d.measure()
	s.mu.Lock()
	defer s.mu.Unlock()
	return d.fullError()
}

// transient reports whether a call lacked only descriptors or space, and may be made again.
func transient(err error) bool {
	return fdcache.Exhausted(err) || errors.Is(err, ErrDiskFull) || vfs.NoSpace(err)
}

// canSpare reports whether so many bytes can go and leave twice the reserve.
func (d *directory) canSpare(bytes int64) bool { return d.spareBytes() >= bytes }

// spareBytes measures what is left beyond twice the reserve, or returns -1.
func (d *directory) spareBytes() int64 {
	d.measure()
	s := &d.space
	s.mu.Lock()
	defer s.mu.Unlock()
	if d.full() || s.disk.UsableBytes/2 < s.reserve {
		return -1
	}
	return s.disk.UsableBytes - 2*s.reserve
}

// admitCopy refuses bytes of a compacted copy that would leave too little for checkpoints and offsets.
func (d *directory) admitCopy(bytes int64) error {
	d.measure()
	s := &d.space
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.disk.UsableBytes-bytes < min(s.reserve/4, mostCleanerFloorBytes) {
		return d.fullError()
	}
	return nil
}
