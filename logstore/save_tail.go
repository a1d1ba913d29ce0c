package logstore

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/logstore/internal/segment"
)

// SaveTail durably copies the good batches from an offset on into a folder that is set
// aside, so that they outlive a truncation. Nothing may append meanwhile.
func (l *Log) SaveTail(from Offset) (folder string, err error) {
	d, history := l.home(), l.history.Load()
	folder = d.retiredPath(l.id, straySuffix)
	if err := d.disk.Mkdir(folder); err != nil {
		return "", err
	}
	for from, end := max(from, l.Start()), l.End(); from < end && err == nil; {
		upTo, next := l.soundStretch(from)
		if from < upTo {
			err = l.saveRange(filepath.Join(folder, segment.Name(int64(from))+segment.LogSuffix), from, upTo)
		}
		from = next
	}
	if err == nil && l.history.Load() != history { // A read stops short at damage that is news.
		err = fmt.Errorf("%v changed while it was being copied", l.id)
	}
	if err == nil {
		err = errors.Join(vfs.Sync(d.disk, folder), vfs.Sync(d.disk, d.path))
	}
	if err != nil {
		return "", errors.Join(err, d.disk.RemoveAll(folder))
	}
	return folder, nil
}

// soundStretch says how far one read can go from an offset, and where the next must begin.
func (l *Log) soundStretch(from Offset) (upTo, next Offset) {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := l.segmentAt(int64(from))
	if h, ok := l.segments[i].holeAfter(int64(from)); ok {
		return Offset(h.From), Offset(h.To)
	}
	return Offset(l.endOf(i)), Offset(l.endOf(i))
}

func (l *Log) saveRange(path string, from, upTo Offset) error {
	r, err := l.Read(from, upTo, 1<<40, true)
	if err != nil || r.Length == 0 {
		return err
	}
	defer r.Release()
	f, err := l.home().disk.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return err
	}
	_, err = io.Copy(io.NewOffsetWriter(f, 0), io.NewSectionReader(r.Source, r.Offset, int64(r.Length)))
	return errors.Join(err, f.Sync(), f.Close())
}
