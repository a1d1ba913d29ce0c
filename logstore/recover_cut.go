package logstore

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/logstore/internal/segment"
)

// cutSuffix ends the names of the files in which recovery keeps the bytes that it has cut.
const cutSuffix = ".cut"

// cut ends the log at a bad spot in its i'th segment. A torn tail is dropped;
// anything that may be worse is kept for the operator.
func (r *recovery) cut(i int, bad *segment.CorruptionError) error {
	s, later := r.segments[i], r.segments[i+1:]
	if err := s.file.Pin(); err != nil {
		return err
	}
	defer s.file.Unpin()
	rot, err := r.mayBeRot(s, bad.Position, later)
	if err != nil {
		return err
	}
	if rot {
		r.dir.logger.Error("setting aside the rest of a damaged log", "error", bad, "end", s.index.Next, "kept", r.path("*"+cutSuffix))
		if err := r.setAside(s, bad.Position, later); err != nil {
			return err
		}
	} else {
		r.dir.logger.Info("dropping the torn tail of a log", "file", bad.File, "position", bad.Position, "end", s.index.Next)
	}
	return r.endAt(i, bad.Position)
}

// endAt durably ends the log at a position of its i'th segment, which is pinned.
func (r *recovery) endAt(i int, position int64) error {
	s := r.segments[i]
	for _, dropped := range slices.Backward(r.segments[i+1:]) {
		dropped.retire()
		if err := errors.Join(r.removeFiles(dropped.base, segmentSuffixes...), vfs.Sync(r.dir.disk, r.folder())); err != nil {
			return err
		}
	}
	r.segments, s.size, r.altered = r.segments[:i+1], position, true
	return errors.Join(s.file.Truncate(s.size), s.file.Sync())
}

// mayBeRot reports whether the damage is below the recovery point or has valid batches after it.
func (r *recovery) mayBeRot(s *logSegment, position int64, later []*logSegment) (bool, error) {
	if s.index.Next < r.saved.RecoveryPoint {
		return true, nil
	}
	found, err := r.view(s).HasBatchFrom(position)
	for _, s := range later {
		if found || err != nil {
			break
		}
		if err = s.file.Pin(); err == nil {
			found, err = r.view(s).HasBatchFrom(0)
			s.file.Unpin()
		}
	}
	return found, err
}

func (r *recovery) setAside(s *logSegment, position int64, later []*logSegment) error {
	if err := r.markLostEnd(); err != nil {
		return err
	}
	return r.keepBytes(s, position, later)
}

func (r *recovery) keepBytes(s *logSegment, position int64, later []*logSegment) error {
	stamp := time.Now().UnixNano()
	name := func(s *logSegment, position int64) string {
		return r.pathAt(s.base, fmt.Sprintf("%s.%d.%d%s", segment.LogSuffix, position, stamp, cutSuffix))
	}
	if position < s.size {
		kept, err := r.dir.disk.OpenFile(name(s, position), os.O_WRONLY|os.O_CREATE|os.O_EXCL)
		for errors.Is(err, os.ErrExist) { // An interrupted recovery read the same time from the clock.
			stamp++
			kept, err = r.dir.disk.OpenFile(name(s, position), os.O_WRONLY|os.O_CREATE|os.O_EXCL)
		}
		if err != nil {
			return err
		}
		_, err = io.Copy(io.NewOffsetWriter(kept, 0), io.NewSectionReader(s.file, position, s.size-position))
		if err := errors.Join(err, kept.Sync(), kept.Close()); err != nil {
			_ = r.dir.disk.Remove(name(s, position)) // It may have taken the last of the disk.
			return err
		}
	}
	// One by one from the end, so that a crash meanwhile leaves no hole.
	for _, s := range slices.Backward(later) {
		if err := errors.Join(r.dir.disk.Rename(s.file.Path(), name(s, 0)), vfs.Sync(r.dir.disk, r.folder())); err != nil {
			return err
		}
	}
	return vfs.Sync(r.dir.disk, r.folder())
}
