package logstore

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"os"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/logstore/internal/aborts"
	"github.com/kontiki-log/kontiki/logstore/internal/segment"
)

const copyBufferBytes = 256 << 10

// segmentCopy is the segment that replaces a group. It gets a file only once it
// differs from the first source, so a segment that loses nothing is never written.
// Nothing depends on that file before the swap, so its failures are not the disk's.
type segmentCopy struct {
	*cleaning
	group
	base, size int64
	index      *segment.Index
	aborts     *aborts.Index
	// afterMarker is the offset after each producer's last marker so far, and openAt
	// the snapshots in which it has a transaction open. That is nil until it is needed.
	afterMarker map[int64]int64
	openAt      map[int64][]int64

	file                 vfs.File
	buffer               *bufio.Writer
	written, writtenBack int64
}

func newSegmentCopy(c *cleaning, g group) *segmentCopy {
	base := g.sources[0].base
	return &segmentCopy{cleaning: c, group: g, base: base, index: segment.NewIndex(base), aborts: aborts.New(), afterMarker: map[int64]int64{}}
}

// add appends a batch, which is the next of the sources as it was unless it has changed.
func (o *segmentCopy) add(b batch.Batch, changed bool) error {
	if o.size+int64(len(b)) > math.MaxInt32 {
		return fmt.Errorf("segment %d would pass %d bytes: lower segment.bytes", o.base, math.MaxInt32)
	}
	if changed || len(o.sources) > 1 {
		if err := o.diverge(); err != nil {
			return err
		}
	}
	if o.file != nil {
		if _, err := o.buffer.Write(b); err != nil {
			return err
		}
	}
	o.index.Add(o.base, b, o.size, o.config.IndexIntervalBytes)
	o.size += int64(len(b))
	o.follow(b)
	return nil
}

// keeps reports whether a batch stays even if it loses every record. With its last
// batch a segment still ends where the next begins. That takes a consumer to the end
// of the log, and lets recovery see a lost segment.
func (o *segmentCopy) keeps(b batch.Batch) bool { return b.NextOffset() == o.next || o.anchored(b) }

// diverge gives the copy its file, with what it has shared with the first source so far.
func (o *segmentCopy) diverge() error {
	if o.file != nil {
		return nil
	}
	err := o.whileWanted(func() (err error) {
		o.file, err = o.log.dir.disk.OpenFile(o.log.pathAt(o.base, segment.LogSuffix+cleanedEnding), os.O_RDWR|os.O_CREATE|os.O_TRUNC)
		return err
	})
	if err != nil {
		return err
	}
	o.buffer = bufio.NewWriterSize(o, copyBufferBytes)
	// The source is being scanned, so it is pinned.
	_, err = io.CopyN(o.buffer, io.NewSectionReader(o.sources[0].file, 0, o.size), o.size)
	return err
}

// Write is for the buffer.
func (o *segmentCopy) Write(p []byte) (int, error) {
	if err := o.spend(len(p)); err != nil {
		return 0, err
	}
	if err := o.log.dir.admitCopy(int64(len(p))); err != nil {
		return 0, err
	}
	n, err := o.file.WriteAt(p, o.written)
	if o.written += int64(n); err == nil && o.written-o.writtenBack >= writebackBytes {
		err = o.file.StartWriteback(o.writtenBack, o.written-o.writtenBack)
		o.writtenBack = o.written
	}
	return n, err
}

// whileWanted runs f under upkeepMu, unless the cleaning was aborted or retention
// has taken a source. The folder's name may by then be that of another log.
func (o *segmentCopy) whileWanted(f func() error) error {
	o.log.upkeepMu.Lock()
	defer o.log.upkeepMu.Unlock()
	if err := cmp.Or(o.ctx.Err(), o.log.dir.failure(), o.sources[0].file.Listed()); err != nil {
		return err
	}
	return f()
}

// install makes the copy durable, and puts it in the place of its sources.
func (o *segmentCopy) install() error {
	if o.file == nil {
		return o.ctx.Err()
	}
	if err := o.buffer.Flush(); err != nil {
		return err
	}
	if err := o.file.Sync(); err != nil {
		return err
	}
	o.index.IndexPeak()
	return o.whileWanted(func() error {
		stored, err := o.writeIndex()
		if err != nil {
			return err
		}
		return o.swap(stored)
	})
}

// writeIndex returns an index that reads the files, which is good once they have their names.
func (o *segmentCopy) writeIndex() (*segment.Index, error) {
	disk := o.log.dir.disk
	v := segment.View{FS: disk, Stem: o.log.pathAt(o.base, ""), IndexEnding: cleanedEnding, Index: o.index.Clone()}
	if err := v.WriteIndex(); err != nil {
		return nil, err
	}
	v.Index.DropBuffers()
	if path := v.Stem + aborts.Suffix + cleanedEnding; o.aborts.Seal().Count > 0 {
		if err := o.aborts.Write(disk, path); err != nil {
			return nil, err
		}
		if err := vfs.Sync(disk, path); err != nil {
			return nil, err
		}
	}
	return v.Index, errors.Join(
		vfs.Sync(disk, v.Stem+segment.IndexSuffix+cleanedEnding),
		vfs.Sync(disk, v.Stem+segment.TimeIndexSuffix+cleanedEnding))
}

// discard removes a copy that was not installed. What it cannot remove goes at the next start.
func (o *segmentCopy) discard() {
	if o.file == nil {
		return
	}
	defer o.file.Close()
	l := o.log
	l.upkeepMu.Lock()
	defer l.upkeepMu.Unlock()
	l.mu.Lock()
	err := l.usable()
	l.mu.Unlock()
	if err == nil {
		for _, suffix := range segmentSuffixes {
			_ = l.dir.disk.Remove(l.pathAt(o.base, suffix+cleanedEnding))
		}
	}
}
