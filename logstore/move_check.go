package logstore

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/logstore/internal/segment"
)

var errBadCopy = errors.New("the copy differs from the original")

// checkCopy reads back from the disk what the copy of a segment has gained, since the original
// is about to be deleted. Damage that the original has too is let through: a log must be able to
// leave a bad disk.
func (r *round) checkCopy(original string, s extent, had fileCopy) error {
	stem := filepath.Join(r.folder, segment.Name(s.base))
	file, err := vfs.OpenReader(r.to.disk, stem+segment.LogSuffix, true)
	if err != nil {
		return r.checkTarget(err)
	}
	defer file.Close()
	copied := pacedReader{file, func(int) error { return r.check() }}
	c := segment.Check{
		View: &segment.View{FS: r.to.disk, Stem: stem, File: copied, Base: s.base, Size: s.size, End: s.end, Epochs: s.epochs, EpochsEnd: s.end},
		Next: max(s.base, had.end), Epoch: -1,
		OnBatch: func(batch.Batch, int64) {},
		OnHole:  func(h segment.Hole) error { return r.compare(original, copied, h) },
	}
	if err = c.Run(had.size); errors.Is(err, errBadCopy) && !r.last {
		r.log.upkeepMu.Lock() // A truncation or a repair may be half done.
		defer r.log.upkeepMu.Unlock()
		if r.log.history.Load() != r.history {
			return errOvertaken
		}
	}
	return err
}

// compare reads the original past the page cache, which would repeat a bad read.
func (r *round) compare(original string, copied io.ReaderAt, h segment.Hole) error {
	file, err := vfs.OpenReader(r.from.disk, original, true)
	if err != nil {
		return overtakenIfGone(err)
	}
	defer file.Close()
	want, got := make([]byte, min(h.End-h.Position, throttleBytes)), r.buffer
	for at := h.Position; at < h.End; at += throttleBytes {
		size := int(min(h.End-at, throttleBytes))
		if n, err := file.ReadAt(want[:size], at); n < size {
			return overtakenIfGone(err)
		}
		if n, err := copied.ReadAt(got[:size], at); n < size {
			return fmt.Errorf("cannot read back the copy of %s: %w", original, err)
		}
		if !bytes.Equal(want[:size], got[:size]) {
			return fmt.Errorf("%w %s at position %d: %s", errBadCopy, original, h.Position, h.Cause)
		}
	}
	return nil
}
