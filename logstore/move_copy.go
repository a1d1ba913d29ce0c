package logstore

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/logstore/internal/fdcache"
	"github.com/kontiki-log/kontiki/logstore/internal/segment"
)

// modTimeGrain is the coarsest clock that a file system may stamp files with.
const modTimeGrain = time.Second

// fileCopy is what a file was when it was copied.
type fileCopy struct {
	size, end int64
	// segment is set for a file of batches, which only grows unless it is truncated.
	segment *fdcache.File
	// modified is zero for any other file that could change again without showing it.
	modified time.Time
}

// extent is a segment at the start of a round.
type extent struct {
	file            *fdcache.File
	base, end, size int64
	epochs          []segment.EpochStart
}

// round makes the copy what the log was at one moment. It knows segments, and
// copies every other file whole, whatever it is for.
type round struct {
	*move
	segments map[string]extent // By the name of the file.
	// last says that the log is locked, so that nothing may wait, change or be missing.
	last    bool
	history uint32 // The log's, at the start.
	buffer  []byte
	copied  int64
	room    int64 // What may be copied before the target is measured again.
}

// beginRound needs the log's upkeepMu, so that no truncation is half done, and its mu.
func (v *move) beginRound(last bool) *round {
	l := v.log
	r := &round{move: v, segments: make(map[string]extent, len(l.segments)), last: last, history: l.history.Load()}
	for i, s := range l.segments {
		if s.file != nil {
			r.segments[filepath.Base(s.file.Path())] = extent{s.file, s.base, l.endOf(i), s.size, l.epochs.between(s.base, l.endOf(i))}
		}
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.bytes = 0
	for name, c := range v.copies {
		base, _, ofSegment := segment.ParseName(name)
		if ofSegment && base >= v.cutFrom || c.segment != r.segments[name].file {
			delete(v.copies, name)
		} else if c.segment != nil {
			v.bytes += c.size
		}
	}
	v.cutFrom = noLimit
	return r
}

// run leaves the copy synced.
func (r *round) run() error {
	source := filepath.Join(r.from.path, r.log.id.String())
	files, err := r.from.disk.ReadDir(source)
	if err != nil {
		return err
	}
	present := map[string]bool{}
	for _, file := range files {
		if name := file.Name(); r.wants(file) {
			err := r.copyFile(filepath.Join(source, name), name)
			if present[name] = err == nil; err != nil && (r.last || !errors.Is(err, errOvertaken)) {
				return err
			}
		}
	}
	if err := r.removeAllBut(present); err != nil {
		return err
	}
	return r.checkTarget(vfs.Sync(r.to.disk, r.folder))
}

func (r *round) wants(file fs.DirEntry) bool {
	name := file.Name()
	if _, suffix, ok := segment.ParseName(name); ok && suffix == segment.LogSuffix {
		return r.segments[name].file != nil
	}
	return !file.IsDir() && !slices.ContainsFunc([]string{deletedEnding, cleanedEnding, vfs.TempSuffix},
		func(ending string) bool { return strings.HasSuffix(name, ending) })
}

func (r *round) removeAllBut(present map[string]bool) error {
	files, err := r.to.disk.ReadDir(r.folder)
	for _, file := range files {
		if err == nil && !present[file.Name()] {
			delete(r.copies, file.Name())
			err = r.to.disk.RemoveAll(filepath.Join(r.folder, file.Name()))
		}
	}
	return r.checkTarget(err)
}

// checkTarget is directory.check for the copy, whose folder a cancellation takes away.
func (r *round) checkTarget(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return r.to.check(err)
}

var errOvertaken = errors.New("a file was cut or removed while it was copied")

func overtakenIfGone(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, io.EOF) {
		return errors.Join(errOvertaken, err)
	}
	return err
}

// copyFile brings the copy of one file up to date.
func (r *round) copyFile(path, name string) error {
	had, known := r.copies[name]
	s := r.segments[name]
	want, from := fileCopy{size: s.size, end: s.end, segment: s.file}, had.size
	if s.file == nil {
		now := time.Now()
		info, err := r.from.disk.Stat(path)
		if err != nil {
			return overtakenIfGone(err)
		}
		want, from = fileCopy{size: info.Size()}, 0
		if now.Sub(info.ModTime()) > modTimeGrain {
			want.modified = info.ModTime()
		}
		known = known && !had.modified.IsZero() && had.modified.Equal(want.modified)
	}
	if known && had.size == want.size {
		return nil
	}
	delete(r.copies, name)
	source, err := r.from.disk.OpenFile(path, os.O_RDONLY)
	if err != nil {
		return overtakenIfGone(err)
	}
	defer source.Close()
	flags := os.O_WRONLY | os.O_CREATE
	if from == 0 {
		flags |= os.O_TRUNC
	}
	target, err := r.to.disk.OpenFile(filepath.Join(r.folder, name), flags)
	if err != nil {
		return r.checkTarget(err)
	}
	defer target.Close()
	if err := r.copyBytes(target, source, from, want.size, s); err != nil {
		return err
	}
	if err := target.Sync(); err != nil {
		return r.to.fail(err)
	}
	if s.file != nil {
		if err := r.checkCopy(path, s, had); err != nil {
			return err
		}
	}
	r.copies[name] = want
	return nil
}

func (r *round) copyBytes(target, source vfs.File, from, to int64, s extent) error {
	if r.buffer == nil {
		r.buffer = make([]byte, throttleBytes)
	}
	for at, writtenBack := from, from; at < to; {
		chunk := r.buffer[:min(to-at, throttleBytes)]
		if err := r.admit(len(chunk), s); err != nil {
			return err
		}
		if n, err := source.ReadAt(chunk, at); n < len(chunk) {
			return overtakenIfGone(err)
		}
		if _, err := target.WriteAt(chunk, at); err != nil {
			return r.to.check(err)
		}
		at, r.copied = at+int64(len(chunk)), r.copied+int64(len(chunk))
		if at-writtenBack >= writebackBytes {
			if err := target.StartWriteback(writtenBack, at-writtenBack); err != nil {
				return r.to.check(err)
			}
			writtenBack = at
		}
		if s.file != nil {
			r.mu.Lock()
			r.bytes, r.end = r.bytes+int64(len(chunk)), s.base+int64(float64(s.end-s.base)*(float64(at)/float64(s.size)))
			r.mu.Unlock()
		}
	}
	return nil
}

// admit paces the copy. Only batches count against the rate: the other files are
// copied again and again, and at a low rate that alone would keep a move from ending.
func (r *round) admit(bytes int, s extent) error {
	if r.last || s.file == nil {
		return r.check()
	}
	if r.room < int64(bytes) {
		spare := r.to.spareBytes()
		if spare < int64(bytes) {
			return fmt.Errorf("%w: the rest of the log would come too near the reserve of %s", ErrDiskFull, r.to.path)
		}
		r.room = min(spare/4, mostBudgetBytes)
	}
	r.room -= int64(bytes)
	return r.pay(bytes)
}
