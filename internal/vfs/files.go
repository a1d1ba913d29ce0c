package vfs

import (
	"errors"
	"io"
	"os"
	"path/filepath"
)

// TempSuffix ends the name of the file that WriteAtomic prepares. A crash can
// leave one behind; the next write to the same path replaces it.
const TempSuffix = ".tmp"

// ReadFile returns the whole of a file.
func ReadFile(fsys FS, path string) ([]byte, error) {
	f, err := fsys.OpenFile(path, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	data := make([]byte, info.Size())
	n, err := f.ReadAt(data, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return data[:n], nil
}

// WriteFile replaces a file's contents, and syncs nothing.
func WriteFile(fsys FS, path string, data []byte) error {
	return write(fsys, path, data, false)
}

// WriteAtomic durably replaces a file: a crash leaves either the old contents
// or the new. Two calls for one path must not overlap.
func WriteAtomic(fsys FS, path string, data []byte) error {
	if err := Replace(fsys, path, data); err != nil {
		return err
	}
	return Sync(fsys, filepath.Dir(path))
}

// Replace is WriteAtomic for a caller that syncs the directory itself.
func Replace(fsys FS, path string, data []byte) error {
	if err := write(fsys, path+TempSuffix, data, true); err != nil {
		return err
	}
	return fsys.Rename(path+TempSuffix, path)
}

// Sync makes durable the file, or the entries of the directory, at path.
func Sync(fsys FS, path string) error {
	f, err := fsys.OpenFile(path, os.O_RDONLY)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

func write(fsys FS, path string, data []byte, sync bool) error {
	f, err := fsys.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return err
	}
	if _, err = f.WriteAt(data, 0); err == nil && sync {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}

// SameFile is os.SameFile for any FS. One that is not the operating system's
// tells its files apart by FileInfo.Sys.
func SameFile(a, b os.FileInfo) bool { return a.Sys() == b.Sys() || os.SameFile(a, b) }
