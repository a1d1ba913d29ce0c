package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Hold keeps nodes out of the data directory that is or holds a path, if there is one,
// until release. It fails if a node is running there. It needs no right to write.
func Hold(path string) (release func() error, err error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	resolved, err := filepath.EvalSymlinks(absolute)
	if err != nil {
		return nil, err
	}
	var held locks
	// A segment is two levels down, and its folder may be a link to elsewhere.
	for _, dir := range []string{absolute, resolved} {
		for range 3 {
			if err := held.share(dir); err != nil {
				return nil, errors.Join(err, held.release())
			}
			dir = filepath.Dir(dir)
		}
	}
	return held.release, nil
}

func (l *locks) share(path string) error {
	if info, _ := os.Stat(filepath.Join(path, metaFile)); info == nil {
		return nil
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	if err := unix.Flock(int(dir.Fd()), unix.LOCK_SH|unix.LOCK_NB); err != nil {
		dir.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			return fmt.Errorf("%s is in use by a running node: stop it first", path)
		}
		return &fs.PathError{Op: "lock", Path: path, Err: err}
	}
	*l = append(*l, dir)
	return nil
}
