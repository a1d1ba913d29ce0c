package datadir

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/metadata"
)

// Dir is a formatted directory.
type Dir struct {
	Path string
	ID   metadata.UUID
}

// Set is the directories of one process, which it holds locked until Close.
type Set struct {
	ClusterID string
	Dirs      []Dir
	// Unusable has the directories that are not in Dirs, by path: those whose disks
	// may have failed, or are not mounted.
	Unusable map[string]error

	locks locks
	users atomic.Pointer[metadata.Image]

	generationMu sync.Mutex
	generation   metadata.Generation
}

// Open checks that the directories of role belong to this node and to one cluster, and locks them.
// It goes on without a directory that is missing, empty or cannot be used, if there is another.
func Open(cfg *config.Config, role config.Role) (*Set, error) {
	set := &Set{Unusable: map[string]error{}}
	var first error
	for _, s := range inspect(cfg, role) {
		err := s.Problem
		if err == nil {
			err = set.locks.take(s.Path)
		}
		if errors.Is(err, ErrUnformatted) || errors.Is(err, errUnusable) {
			set.Unusable[s.Path], first = err, cmp.Or(first, err)
			continue
		} else if err != nil {
			_ = set.Close() // The first error says more.
			return nil, err
		}
		set.ClusterID = s.Identity.ClusterID
		set.Dirs = append(set.Dirs, Dir{s.Path, s.Identity.DirectoryID})
	}
	if len(set.Dirs) == 0 {
		return nil, first
	}
	err := set.loadGeneration()
	if err == nil && role == config.RoleController {
		err = set.loadUsers()
	}
	if err != nil {
		return nil, errors.Join(err, set.Close())
	}
	return set, nil
}

// Close releases the locks. A second call does nothing.
func (s *Set) Close() error { return s.locks.release() }

// locks holds open the directories that this process has locked.
type locks []*os.File

func (l *locks) take(path string) error {
	for _, held := range *l {
		if sameDirectory(held.Name(), path) {
			return namedTwice(held.Name(), path)
		}
	}
	if err := checkWritable(path); err != nil {
		return err
	}
	dir, err := os.Open(path)
	if err != nil {
		return unusable(err)
	}
	if err := unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		dir.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			return fmt.Errorf("%s is in use by another process: stop that one first, or give this node its own log.dirs", path)
		}
		return unusable(&fs.PathError{Op: "lock", Path: path, Err: err})
	}
	*l = append(*l, dir)
	return nil
}

func (l *locks) release() error {
	var err error
	for _, dir := range *l {
		// Closing alone would leave the lock with a child that has forked and not yet called exec.
		err = errors.Join(err, unix.Flock(int(dir.Fd()), unix.LOCK_UN), dir.Close())
	}
	*l = nil
	return err
}

func checkWritable(dir string) error {
	if err := unix.Access(dir, unix.W_OK|unix.X_OK); err != nil {
		return unusable(&fs.PathError{Op: "write to", Path: dir, Err: err})
	}
	return nil
}
