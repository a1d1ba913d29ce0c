package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/metadata"
)

// Format prepares every directory of every role in cfg, and returns those that it
// formatted. It writes nothing unless all of them pass its checks. A directory that
// this node and cluster already own is an error, or with ignoreFormatted is left as it is.
func Format(cfg *config.Config, clusterID string, ignoreFormatted bool) ([]Dir, error) {
	return format(vfs.OS, cfg, strings.TrimSpace(clusterID), ignoreFormatted)
}

func format(fsys vfs.FS, cfg *config.Config, clusterID string, ignoreFormatted bool) (formatted []Dir, err error) {
	if err := checkClusterID(clusterID); err != nil {
		return nil, err
	}
	fresh, err := plan(cfg, clusterID, ignoreFormatted)
	if err != nil {
		return nil, err
	}
	var held locks
	defer func() { err = errors.Join(err, held.release()) }()
	for _, s := range fresh {
		if err := makeDirs(fsys, s.Path); err != nil {
			return nil, unusable(err)
		}
		if err := held.take(s.Path); err != nil {
			return nil, err
		}
	}
	// Another Format may have got in before the locks were taken.
	stillFresh, err := plan(cfg, clusterID, ignoreFormatted)
	if err != nil {
		return nil, err
	}
	for _, s := range stillFresh {
		if !slices.ContainsFunc(fresh, func(locked Status) bool { return locked.Path == s.Path }) {
			return nil, fmt.Errorf("%s was emptied while it was being checked: run the command again", s.Path)
		}
		id := Identity{clusterID, cfg.NodeID, metadata.NewUUID()}
		if err := write(fsys, s, id); err != nil {
			return formatted, unusable(err)
		}
		formatted = append(formatted, Dir{s.Path, id.DirectoryID})
	}
	return formatted, nil
}

// plan returns the directories to format, and changes nothing.
func plan(cfg *config.Config, clusterID string, ignoreFormatted bool) ([]Status, error) {
	var fresh []Status
	for _, s := range Inspect(cfg) {
		switch {
		case errors.Is(s.Problem, ErrUnformatted):
			if err := checkWritable(nearestExisting(s.Path)); err != nil {
				return nil, err
			}
			fresh = append(fresh, s)
		case s.Problem != nil:
			return nil, s.Problem
		case s.Identity.ClusterID != clusterID:
			return nil, fmt.Errorf("%s is already formatted for cluster %q, not %q: give that cluster ID, or point log.dirs at a new directory",
				s.Path, s.Identity.ClusterID, clusterID)
		case !ignoreFormatted:
			return nil, fmt.Errorf("%s is already formatted: add --ignore-formatted to leave it as it is and format only the others", s.Path)
		}
	}
	return fresh, nil
}

func nearestExisting(path string) string {
	if _, err := vfs.OS.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return nearestExisting(filepath.Dir(path))
	}
	return path
}

// makeDirs creates path and its missing parents, durably.
func makeDirs(fsys vfs.FS, path string) error {
	if _, err := fsys.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(path)
	if err := makeDirs(fsys, parent); err != nil {
		return err
	}
	// Nodes that share a parent may be formatted at the same time.
	if err := fsys.Mkdir(path); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return vfs.Sync(fsys, parent)
}

// write puts meta.properties last, so a crash leaves the directory either whole or still unformatted.
func write(fsys vfs.FS, s Status, id Identity) error {
	if s.Role == config.RoleController {
		if err := vfs.WriteFile(fsys, filepath.Join(s.Path, BootstrapMarker), nil); err != nil {
			return err
		}
		if err := vfs.Sync(fsys, s.Path); err != nil {
			return err
		}
	}
	return vfs.WriteAtomic(fsys, filepath.Join(s.Path, metaFile), id.encode())
}
