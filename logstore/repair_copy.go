package logstore

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"

	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/logstore/internal/segment"
)

// spareFactor times a piece that did not fit is the room left for the rest of its hole.
const spareFactor = 16

// rewrite replaces a closed segment with a copy that has the patch in it, by one rename.
// After a crash just then, a size that is not the checkpoint's has the whole log checked.
func (l *Log) rewrite(p patch) error {
	s, disk := p.segment, l.dir.disk
	// While it is pinned, no reader opens the copy under the old name.
	if err := s.file.Pin(); err == nil {
		defer s.file.Unpin()
	} else if p.hole.End-p.hole.Position < s.size {
		l.Suspect(Offset(p.hole.From))
		return err
	}
	l.mu.Lock()
	l.learnEpochs(p)
	l.mu.Unlock()
	old, _ := l.privateView(s, s.file)
	temp := s.file.Path() + cleanedEnding
	// An aborted cleaning may still be writing to a file of that name.
	if err := ignoreMissing(disk.Remove(temp)); err != nil {
		return l.dir.check(err)
	}
	file, err := disk.OpenFile(temp, os.O_RDWR|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return l.dir.check(err)
	}
	v, err := l.copyPatched(p, old, file)
	if err == nil {
		err = errors.Join(file.Truncate(v.Size), file.Sync())
	}
	if err == nil {
		err = l.examine(v, nil)
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = l.replaceSegment(p, v, temp)
	}
	if err != nil && l.dir.failure() == nil {
		_ = disk.Remove(temp) // What is left goes at the next start.
	}
	return err
}

// copyPatched returns a view of the copy. Bytes that cannot be read are zeros in it.
func (l *Log) copyPatched(p patch, old *segment.View, file vfs.File) (*segment.View, error) {
	n, room := int64(len(p.batches)), p.hole.End-p.hole.Position
	shift := n - room
	if !p.complete() && n < room {
		shift = 0
	} else if !p.complete() {
		shift += max(1, min(spareFactor*n, math.MaxInt32-old.Size-shift))
	}
	v := *old
	v.File, v.Size = file, old.Size+shift
	if v.Size > math.MaxInt32 {
		return nil, fmt.Errorf("%w: segment %d of %v would pass %d bytes", errBadRepair, v.Base, l.id, math.MaxInt32)
	}
	var err error
	if v.Holes, err = p.holesAfter(old.Holes, shift); err != nil {
		return nil, err
	}
	for i := range v.Holes {
		v.Holes[i].Unreadable = false
	}
	if !l.dir.canSpare(v.Size) {
		return nil, fmt.Errorf("%w: the repair of %v needs room for a copy of a segment, %d bytes", ErrDiskFull, l.id, v.Size)
	}
	buffer := make([]byte, copyBufferBytes)
	var from, moved int64
	for _, h := range append(old.Holes[:len(old.Holes):len(old.Holes)], segment.Hole{Position: old.Size, Unreadable: true}) {
		if h != p.hole && !h.Unreadable {
			continue
		}
		copied, err := io.CopyBuffer(io.NewOffsetWriter(file, from+moved), io.NewSectionReader(old.File, from, h.Position-from), buffer)
		if copied < h.Position-from {
			l.Suspect(Offset(p.hole.From))
			return nil, fmt.Errorf("copying %s: %w", p.segment.file.Path(), errors.Join(err, io.ErrUnexpectedEOF))
		}
		if from = h.End; h == p.hole {
			moved = shift
		}
	}
	_, err = file.WriteAt(p.batches, p.hole.Position)
	return &v, err
}

// replaceSegment needs upkeepMu. Ranges that are out stay valid.
func (l *Log) replaceSegment(p patch, v *segment.View, temp string) error {
	d, old := l.dir, p.segment
	folder, err := d.disk.OpenFile(l.folder(), os.O_RDONLY)
	if err != nil {
		return err
	}
	defer folder.Close()
	d.checkpointMu.Lock()
	defer d.checkpointMu.Unlock()
	l.indexMu.Lock()
	defer l.indexMu.Unlock()
	if err := d.disk.Rename(temp, old.file.Path()); err != nil {
		return d.check(err)
	}
	if err := folder.Sync(); err != nil {
		return d.fail(err)
	}
	v.Index.IndexPeak()

	l.mu.Lock()
	s := &logSegment{base: old.base, size: v.Size, file: d.disk.File(old.file.Path()), index: v.Index, aborts: old.aborts, holes: old.holes}
	l.segments[l.segmentAt(s.base)], l.size = s, l.size+s.size-old.size
	old.retire()
	l.setHoles(s, v.Holes)
	l.compaction.cleanedTo = min(l.compaction.cleanedTo, p.hole.From)
	d.noteChange()
	err = d.check(l.view(s).WriteIndex())
	s.index.DropBuffers()
	l.mu.Unlock()
	if err != nil {
		return err
	}
	return l.syncIndex(v)
}
