package logstore

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/logstore/internal/aborts"
	"github.com/kontiki-log/kontiki/logstore/internal/checkpoint"
	"github.com/kontiki-log/kontiki/logstore/internal/producers"
	"github.com/kontiki-log/kontiki/logstore/internal/segment"
)

// logVerifier goes through one folder.
type logVerifier struct {
	*verifier
	folder string
	saved  checkpoint.Log   // Empty if the checkpoint lacks the log.
	files  map[int64]string // The segments' paths, by base. One that is missing has "".

	witnesses witnesses

	next  int64
	epoch int32
	torn  bool
}

// log checks a folder, or only the segment at a base that is not -1.
func (v *verifier) log(folder string, only int64) error {
	files, err := v.fs.ReadDir(folder)
	if err != nil {
		return err
	}
	l := &logVerifier{verifier: v, folder: folder, files: map[int64]string{}, witnesses: witnessesAmong(files), epoch: -1}
	v.Logs++
	l.identify()
	l.listSegments(files)
	bases := slices.Sorted(maps.Keys(l.files))
	for i, base := range bases {
		if only < 0 || base == only {
			if err := l.segment(base, bases[i+1:]); err != nil {
				return err
			}
		}
	}
	if only >= 0 && (len(bases) == 0 || only != bases[len(bases)-1]) {
		return nil
	}
	if from := max(l.next, l.saved.Start); from < l.saved.RecoveryPoint {
		v.Faults = append(v.Faults, Fault{FaultMissing, folder, 0, Offset(from), Offset(l.saved.RecoveryPoint), "the log ends before what it had synced"})
	}
	if only < 0 {
		l.sidecars(files)
	}
	return nil
}

// identify finds the log's entry in the checkpoint.
func (l *logVerifier) identify() {
	id, _ := parseFolder(filepath.Base(l.folder))
	path := filepath.Join(l.folder, checkpoint.PartitionMetadataFile)
	data, _ := vfs.ReadFile(l.fs, path) // Unreadable is as bad as garbled.
	topic, garbled := checkpoint.DecodePartitionMetadata(data)
	entry := l.entries[id]
	switch {
	case entry == nil:
	case garbled != nil || hasRotted(topic, entry.Topic):
		l.fault(FaultRebuildable, path, "it does not hold the topic ID that %s has", checkpoint.StateFile)
		l.saved = *entry
	case entry.Topic == topic:
		l.saved = *entry
	}
	for len(l.saved.Segments) > 1 && l.saved.Segments[1].Base <= l.saved.Start {
		l.saved.Segments = l.saved.Segments[1:]
	}
}

// listSegments lists those that recovery would be left with.
func (l *logVerifier) listSegments(files []fs.DirEntry) {
	listed := l.saved.Segments
	for _, file := range files {
		if base, suffix, ok := segment.ParseName(file.Name()); ok && suffix == segment.LogSuffix && (len(listed) == 0 || base >= listed[0].Base) {
			l.files[base] = filepath.Join(l.folder, file.Name())
		}
	}
	for i := 0; i+1 < len(listed); i++ {
		path := filepath.Join(l.folder, segment.Name(listed[i].Base)+segment.LogSuffix+swapEnding)
		if info, err := l.fs.Stat(path); err == nil && info.Size() == listed[i].Size {
			maps.DeleteFunc(l.files, func(base int64, _ string) bool { return listed[i].Base <= base && base < listed[i+1].Base })
			l.files[listed[i].Base] = path
		}
	}
	for _, base := range missingSegments(&l.saved, slices.Sorted(maps.Keys(l.files))) {
		l.files[base] = ""
	}
}

// open returns a view of a segment, and the file to close.
func (l *logVerifier) open(base int64, direct bool) (*segment.View, vfs.Reader, error) {
	info, err := l.fs.Stat(l.files[base])
	if err != nil {
		return nil, nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, nil, &fs.PathError{Op: "read", Path: l.files[base], Err: errors.New("it is not a regular file")}
	}
	file, err := vfs.OpenReader(l.fs, l.files[base], direct)
	source := pacedReader{file, func(int) error { return l.ctx.Err() }}
	return &segment.View{FS: l.fs, Stem: filepath.Join(l.folder, segment.Name(base)), File: source, Base: base, Size: info.Size()}, file, err
}

func (l *logVerifier) segment(base int64, later []int64) error {
	if l.files[base] == "" {
		path := filepath.Join(l.folder, segment.Name(base)+segment.LogSuffix)
		l.Faults = append(l.Faults, Fault{FaultMissing, path, 0, Offset(base), Offset(later[0]), "the segment is missing"})
		return nil
	}
	v, file, err := l.open(base, true)
	if err != nil {
		return err
	}
	defer file.Close()
	c, audit := checkAgainst(&l.saved, v), v.Audit()
	c.Witnesses = l.witnesses
	if c.Epoch = l.epoch; len(later) > 0 {
		c.End = later[0]
		if next, file, err := l.open(later[0], false); err == nil { // Its own check meets the error again.
			c.EpochsAfter = next.FirstEpochs()
			file.Close()
		}
	}
	c.OnBatch = func(b batch.Batch, position int64) {
		l.Batches++
		audit.Observe(b, position)
	}
	whole := true
	c.OnHole = func(h segment.Hole) error {
		audit.Skip(h)
		l.hole(c, h)
		whole, c.Next = whole && h.To > h.From, h.To
		return nil
	}
	if err := cmp.Or(c.Run(0), l.ctx.Err()); err != nil {
		return err
	}
	l.Segments, l.Bytes, l.next, l.epoch = l.Segments+1, l.Bytes+v.Size, c.Next, c.Epoch
	// Past the recovery point, a crash may have left anything of an index.
	synced := l.stoppedCleanly() || len(l.saved.Segments) == 0 && len(later) > 0 || len(later) > 0 && later[0] < l.saved.RecoveryPoint
	for _, f := range audit.Faults() {
		if whole && v.Size > 0 && (synced || 0 <= f.Offset && f.Offset < l.saved.RecoveryPoint) && l.files[base] == v.Stem+segment.LogSuffix {
			l.Faults = append(l.Faults, Fault{FaultRebuildable, v.Stem + f.Suffix, f.Position, -1, -1, f.Reason})
		}
	}
	return nil
}

func (l *logVerifier) hole(c *segment.Check, h segment.Hole) {
	f := Fault{FaultRot, l.files[c.Base], h.Position, Offset(h.From), Offset(h.To), h.Cause}
	switch {
	case h.To == h.From:
		f.To = -1
	case h.To <= l.saved.Start:
		return // Those records have been deleted.
	}
	switch {
	case l.torn || h.From >= l.saved.RecoveryPoint && c.LooksTorn(h):
		f.Kind, l.torn = FaultTorn, true
	case h.End == c.Size && (c.Size < c.SureSize || h.Position == h.End):
		f.Kind = FaultMissing
	}
	l.Faults = append(l.Faults, f)
}

func (l *logVerifier) sidecars(files []fs.DirEntry) {
	for _, file := range files {
		offset, suffix, ok := segment.ParseName(file.Name())
		if !ok || suffix != producers.SnapshotSuffix || len(l.saved.Segments) > 0 && offset > l.saved.RecoveryPoint {
			continue
		}
		path := filepath.Join(l.folder, file.Name())
		data, err := vfs.ReadFile(l.fs, path)
		if err == nil {
			_, err = producers.Restore(data, offset, func(millis int64) int64 { return millis })
		}
		if err != nil {
			l.fault(FaultRebuildable, path, "%v", err)
		}
	}
	for _, s := range l.saved.Segments {
		if s.Aborts == 0 {
			continue
		}
		path := filepath.Join(l.folder, segment.Name(s.Base)+aborts.Suffix)
		if _, err := aborts.Adopt(aborts.Seal{Count: s.Aborts, CRC: s.AbortsCRC}, noLimit, true).Read(l.fs, path); err != nil {
			l.fault(FaultRebuildable, path, "%v", err)
		}
	}
	var history epochHistory
	for _, e := range l.saved.Epochs {
		history.written = append(history.written, EpochStart{e.Epoch, Offset(e.Offset)})
	}
	if len(history.written) > 0 {
		l.compare(filepath.Join(l.folder, checkpoint.EpochFile), checkpoint.EncodeEpochs(storedEpochs(history.from(l.saved.Start))))
	}
}
