package datadir

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/metadata"
)

// Format prepares every directory of every role in cfg, and returns those that it
// formatted. It writes nothing unless all of them pass its checks. A directory that
// this node and cluster already own is an error, or with ignoreFormatted is left as it is.
func Format(cfg *config.Config, clusterID string, ignoreFormatted bool) ([]Dir, error) {
	return FormatWith(cfg, clusterID, ignoreFormatted, Founding{})
}

// FormatWith is Format with a choice of how a controller gets its first voters.
func FormatWith(cfg *config.Config, clusterID string, ignoreFormatted bool, founding Founding) ([]Dir, error) {
	return format(vfs.OS, cfg, strings.TrimSpace(clusterID), ignoreFormatted, founding)
}

func format(fsys vfs.FS, cfg *config.Config, clusterID string, ignoreFormatted bool, founding Founding) (formatted []Dir, err error) {
	if err := cmp.Or(checkClusterID(clusterID), founding.check(cfg)); err != nil {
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
	shared := metadataDirectoryID(cfg, founding)
	for _, s := range stillFresh {
		if !slices.ContainsFunc(fresh, func(locked Status) bool { return locked.Path == s.Path }) {
			return nil, fmt.Errorf("%s was emptied while it was being checked: run the command again", s.Path)
		}
		id := Identity{clusterID, cfg.NodeID, metadata.NewUUID()}
		if s.root() == cfg.MetadataLogDir {
			id.DirectoryID = shared
		}
		if err := write(fsys, cfg, s, id, founding); err != nil {
			return formatted, unusable(err)
		}
		formatted = append(formatted, Dir{s.Path, id.DirectoryID})
	}
	return formatted, nil
}

// metadataDirectoryID is the one ID of the metadata log directory and of the controller's
// subdirectory. Kafka's add-controller reads the first to learn the second.
func metadataDirectoryID(cfg *config.Config, founding Founding) metadata.UUID {
	if !cfg.HasRole(config.RoleController) {
		return metadata.NewUUID()
	}
	if id, ok := founding.directory(cfg.NodeID); ok {
		return id
	}
	for _, dir := range []string{filepath.Join(cfg.MetadataLogDir, controllerSubdir), cfg.MetadataLogDir} {
		if id, _ := readIdentity(dir); id != nil {
			return id.DirectoryID
		}
	}
	return metadata.NewUUID()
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
	parent := filepath.Dir(path)
	if _, err := fsys.Stat(path); err == nil {
		return syncFoundName(fsys, parent)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := makeDirs(fsys, parent); err != nil {
		return err
	}
	// Nodes that share a parent may be formatted at the same time.
	if err := fsys.Mkdir(path); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return vfs.Sync(fsys, parent)
}

// syncFoundName syncs the parent of a directory that an interrupted Format, or the operator,
// may only just have made. A parent that this user cannot read or sync is of longer standing.
func syncFoundName(fsys vfs.FS, parent string) error {
	err := vfs.Sync(fsys, parent)
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.EROFS) {
		return nil
	}
	return err
}

// write puts meta.properties last, so a crash leaves the directory either whole or still unformatted.
func write(fsys vfs.FS, cfg *config.Config, s Status, id Identity, founding Founding) error {
	if s.Role == config.RoleController {
		if err := labelRoot(fsys, cfg, id); err != nil {
			return err
		}
		if err := formatUsers(fsys, s.Path, founding.Users); err != nil {
			return err
		}
		// An empty marker would make a founder of a controller that is to join.
		if err := vfs.WriteAtomic(fsys, filepath.Join(s.Path, BootstrapMarker), founding.marker(cfg, id.DirectoryID)); err != nil {
			return err
		}
	}
	return vfs.WriteAtomic(fsys, filepath.Join(s.Path, metaFile), append(id.encode(), founding.levelsLine(s.Role)...))
}

// labelRoot gives the metadata log directory the meta.properties that Kafka's tools
// look for, unless it has one or is a broker's, which gets its own.
func labelRoot(fsys vfs.FS, cfg *config.Config, id Identity) error {
	if cfg.HasRole(config.RoleBroker) && slices.ContainsFunc(cfg.LogDirs, func(dir string) bool { return sameDirectory(dir, cfg.MetadataLogDir) }) {
		return nil
	}
	path := filepath.Join(cfg.MetadataLogDir, metaFile)
	if _, err := fsys.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return vfs.WriteAtomic(fsys, path, id.encode())
}
