package logstore

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/logstore/internal/segment"
)

// SaveTail durably copies the batches from an offset on into a folder that is set
// aside, so that they outlive a truncation. Nothing may append meanwhile.
func (l *Log) SaveTail(from Offset) (folder string, err error) {
	d := l.home()
	folder = d.retiredPath(l.id, straySuffix)
	if err := d.disk.Mkdir(folder); err != nil {
		return "", err
	}
	for from, end := max(from, l.Start()), l.End(); from < end && err == nil; {
		l.mu.Lock()
		next := Offset(l.endOf(l.segmentAt(int64(from))))
		l.mu.Unlock()
		err = l.saveRange(filepath.Join(folder, segment.Name(int64(from))+segment.LogSuffix), from, next)
		from = next
	}
	if err == nil {
		err = errors.Join(vfs.Sync(d.disk, folder), vfs.Sync(d.disk, d.path))
	}
	if err != nil {
		return "", errors.Join(err, d.disk.RemoveAll(folder))
	}
	return folder, nil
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
