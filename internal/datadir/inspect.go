package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/vfs"
)

const (
	// BootstrapMarker is the file that Format leaves in a controller's directory, with its first voters.
	// It lets raft be bootstrapped once; the controller then removes it.
	BootstrapMarker = "bootstrap.pending"

	controllerSubdir = "__cluster_metadata"
	// kafkaMetadataLog is in the metadata log directory of every Apache Kafka node that has run.
	kafkaMetadataLog = "__cluster_metadata-0"
)

// Status is what one directory was found to hold.
type Status struct {
	Path string
	Role config.Role
	// Identity is nil unless the directory has a readable meta.properties.
	Identity *Identity
	// Problem is why the node cannot use it, or nil. It wraps ErrUnformatted if Format would cure it.
	Problem error
}

// ErrUnformatted marks a directory that is missing or holds no data.
var ErrUnformatted = errors.New("not formatted")

// Inspect reports on every directory of every role in cfg. It takes no lock, so it is safe beside a running node.
func Inspect(cfg *config.Config) []Status { return inspect(cfg, cfg.Roles...) }

func inspect(cfg *config.Config, roles ...config.Role) []Status {
	var found []Status
	for _, role := range roles {
		for _, path := range paths(cfg, role) {
			s := Status{Path: path, Role: role}
			s.Identity, s.Problem = readIdentity(path)
			if s.Problem == nil {
				s.Problem = s.check(cfg.NodeID, found)
			}
			found = append(found, s)
		}
	}
	adviseOnNewDisks(found)
	return found
}

// adviseOnNewDisks rewords the remedy for a broker that has run, whose other directories a plain format would stop at.
func adviseOnNewDisks(found []Status) {
	if !slices.ContainsFunc(found, func(s Status) bool { return s.Role == config.RoleBroker && s.Identity != nil }) {
		return
	}
	for i, s := range found {
		if s.Role == config.RoleBroker && errors.Is(s.Problem, ErrUnformatted) {
			found[i].Problem = unformatted(s.Path, "disk", " --ignore-formatted")
		}
	}
}

func unformatted(path, whatIsNew, flags string) error {
	return fmt.Errorf("%s is %w: check that its disk is mounted; if the %s is new, run `kctl storage format --config FILE --cluster-id ID%s`",
		path, ErrUnformatted, whatIsNew, flags)
}

func paths(cfg *config.Config, role config.Role) []string {
	if role == config.RoleController {
		return []string{filepath.Join(cfg.MetadataLogDir, controllerSubdir)}
	}
	return cfg.LogDirs
}

// readIdentity returns nil if dir has no meta.properties.
func readIdentity(dir string) (*Identity, error) {
	path := filepath.Join(dir, metaFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, unusable(err)
	}
	id, err := decodeIdentity(data)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s, as %w: restore the file from a backup, or move the directory aside and format a new one", path, err)
	}
	return &id, nil
}

var errUnusable = errors.New("cannot use the data directory")

func unusable(err error) error {
	return fmt.Errorf("%w: %w: check log.dirs, that the disk is mounted and has room, and that this user may write there", errUnusable, err)
}

// root is the directory that the properties file names.
func (s Status) root() string {
	if s.Role == config.RoleController {
		return filepath.Dir(s.Path)
	}
	return s.Path
}

func (s Status) check(nodeID int32, earlier []Status) error {
	if _, err := os.Stat(filepath.Join(s.root(), kafkaMetadataLog)); err == nil {
		return fmt.Errorf("%s belongs to Apache Kafka (it holds %s), whose metadata Kontiki cannot read: point log.dirs at a new directory", s.root(), kafkaMetadataLog)
	}
	for _, other := range earlier {
		if err := s.checkAgainst(other); err != nil {
			return err
		}
	}
	switch {
	case s.Identity == nil:
		return s.whyUnformatted(nodeID)
	case s.Identity.NodeID != nodeID:
		return anotherNodes(s.Path, s.Identity.NodeID, nodeID)
	}
	return nil
}

func anotherNodes(path string, owner, nodeID int32) error {
	return fmt.Errorf("%s belongs to node %d, but node.id is %d: correct node.id, or point log.dirs at this node's own directory", path, owner, nodeID)
}

func (s Status) checkAgainst(other Status) error {
	switch {
	case sameDirectory(s.Path, other.Path):
		return namedTwice(other.Path, s.Path)
	case s.Identity == nil || other.Identity == nil:
		return nil
	case s.Identity.ClusterID != other.Identity.ClusterID:
		return fmt.Errorf("%s belongs to cluster %q, but %s to cluster %q: take the other cluster's directory out of log.dirs",
			s.Path, s.Identity.ClusterID, other.Path, other.Identity.ClusterID)
	case s.Identity.DirectoryID == other.Identity.DirectoryID && s.root() != other.root():
		return fmt.Errorf("%s and %s have the same directory.id, so one is a copy of the other: take the copy out of log.dirs", other.Path, s.Path)
	}
	return nil
}

func namedTwice(first, second string) error {
	return fmt.Errorf("%s and %s are the same directory: list it once in log.dirs", first, second)
}

func sameDirectory(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// whyUnformatted tells a fresh directory from one that formatting would endanger.
func (s Status) whyUnformatted(nodeID int32) error {
	otherRole := filepath.Join(s.Path, controllerSubdir)
	if s.Role == config.RoleController {
		otherRole = s.root()
	}
	if owner, _ := readIdentity(otherRole); owner != nil && owner.NodeID != nodeID {
		return anotherNodes(s.root(), owner.NodeID, nodeID)
	}
	entries, err := os.ReadDir(s.Path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return unusable(err)
	}
	if i := slices.IndexFunc(entries, s.isData); i >= 0 {
		return fmt.Errorf("%s holds data (%q) but no %s: restore that file, or move the data aside and format the directory", s.Path, entries[i].Name(), metaFile)
	}
	return unformatted(s.Path, "node", "")
}

var partitionFolder = regexp.MustCompile(`^[0-9A-Za-z._-]+-[0-9]+(\..+)?$`)

func (s Status) isData(entry fs.DirEntry) bool {
	name := entry.Name()
	if s.Role == config.RoleController {
		// All but the last are what an interrupted Format leaves.
		return !slices.Contains([]string{
			usersFile, usersFile + vfs.TempSuffix, BootstrapMarker, BootstrapMarker + vfs.TempSuffix, metaFile + vfs.TempSuffix, "lost+found",
		}, name)
	}
	if entry.Type().IsRegular() || !partitionFolder.MatchString(name) {
		return false
	}
	// The name alone would also match a folder such as backup-2024.
	files, err := os.ReadDir(filepath.Join(s.Path, name))
	return err != nil || slices.ContainsFunc(files, func(file fs.DirEntry) bool {
		return strings.HasSuffix(file.Name(), ".log") || file.Name() == "partition.metadata"
	})
}
