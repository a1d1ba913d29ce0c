package logstore

import (
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/logstore/internal/checkpoint"
	"github.com/kontiki-log/kontiki/logstore/internal/segment"
)

// listSettledFiles lists the log's folder, after dealing with what the cleaner and retention left there.
func (r *recovery) listSettledFiles() ([]fs.DirEntry, error) {
	files, err := r.dir.disk.ReadDir(r.folder())
	if err != nil {
		return nil, err
	}
	swapped := false
	for _, file := range files {
		base, suffix, ok := segment.ParseName(file.Name())
		switch {
		case !ok:
			r.moving = r.moving || file.Name() == moveMarker
		case suffix == segment.LogSuffix+deletedEnding:
			r.dir.removeSoon(r.path(file.Name()))
		case suffix == segment.LogSuffix+swapEnding:
			swapped, err = true, r.settleSwap(base, files)
		case strings.HasSuffix(suffix, cleanedEnding) && slices.Contains(segmentSuffixes, strings.TrimSuffix(suffix, cleanedEnding)):
			err = r.removeFiles(base, suffix)
		}
		if err != nil {
			return nil, err
		}
	}
	if !swapped {
		return files, nil
	}
	r.altered = true
	if err := vfs.Sync(r.dir.disk, r.folder()); err != nil {
		return nil, err
	}
	return r.dir.disk.ReadDir(r.folder())
}

// settleSwap finishes or discards a swap that a crash has interrupted.
func (r *recovery) settleSwap(base int64, files []fs.DirEntry) error {
	path := r.pathAt(base, segment.LogSuffix)
	size, next, err := r.measureSwap(base)
	switch {
	case segment.IsCorruption(err):
		// If a source has gone, the check of the whole log finds the hole.
		r.dir.logger.Error("setting aside a damaged copy of compacted segments", "file", path+swapEnding, "error", err)
		r.saved.CleanedTo = 0
		return r.dir.disk.Rename(path+swapEnding, fmt.Sprintf("%s%s.%d%s", path, swapEnding, time.Now().UnixNano(), cutSuffix))
	case err != nil:
		return err
	}
	listed := r.saved.Segments
	i := slices.IndexFunc(listed, func(s checkpoint.Segment) bool { return s.Base == base && s.Size == size })
	if committed := i >= 0 && i+1 < len(listed) && listed[i+1].Base >= next; !committed && len(listed) > 0 {
		return r.dir.disk.Remove(path + swapEnding)
	}
	for _, file := range files {
		if offset, suffix, ok := segment.ParseName(file.Name()); ok && offset >= base && offset < next && slices.Contains(segmentSuffixes, suffix) {
			if err := r.removeFiles(offset, suffix); err != nil {
				return err
			}
		}
	}
	if err := vfs.Sync(r.dir.disk, r.folder()); err != nil {
		return err
	}
	return r.dir.disk.Rename(path+swapEnding, path)
}

// measureSwap checks a copy, and returns its size and the offset after its last batch.
func (r *recovery) measureSwap(base int64) (size, next int64, err error) {
	file, err := r.dir.disk.OpenFile(r.pathAt(base, segment.LogSuffix+swapEnding), os.O_RDONLY)
	if err != nil {
		return 0, 0, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return 0, 0, err
	}
	scan := (&segment.View{Stem: r.pathAt(base, ""), File: file, Base: base, Size: info.Size()}).Scan(0)
	defer scan.Close()
	if info.Size() == 0 {
		return 0, 0, scan.Corrupt("it is empty")
	}
	for scan.CheckCRC = true; scan.Next(); {
		next = scan.Header.NextOffset()
	}
	return info.Size(), next, scan.Err()
}
