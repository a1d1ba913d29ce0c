package logstore

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"unique"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/logstore/internal/checkpoint"
	"github.com/kontiki-log/kontiki/metadata"
)

const (
	maxNameBytes = 255
	deleteSuffix = "-delete"
	straySuffix  = "-stray"
)

var (
	logFolder     = regexp.MustCompile(`^([a-zA-Z0-9._-]+)-(0|[1-9][0-9]*)$`)
	deletedFolder = regexp.MustCompile(`^[a-zA-Z0-9._-]+-[0-9]+\.[0-9a-f]{32}` + deleteSuffix + `$`)
)

// folderName is what logs share that cannot be in one directory together.
type folderName struct {
	topic     string
	partition int32
}

func (id ID) folder() folderName { return folderName{id.Name, id.Partition.Index} }

func folderOf(entry *checkpoint.Log) folderName { return folderName{entry.Name, entry.Partition} }

// parseFolder reads a folder's name as that of a log, whose topic ID it leaves unset.
func parseFolder(name string) (ID, bool) {
	match := logFolder.FindStringSubmatch(name)
	if match == nil || match[1] == metadata.LogName {
		return ID{}, false
	}
	index, err := strconv.ParseInt(match[2], 10, 32)
	return ID{Name: unique.Make(match[1]).Value(), Partition: metadata.PartitionID{Index: int32(index)}}, err == nil
}

// Create makes an empty log in the directory that has the fewest, of those that are not full.
// It waits for no fsync: a crash may lose the folder, as it may any record that was not synced.
// If the log is in a directory that is offline, the error is ErrOffline.
func (s *Store) Create(id ID, c config.Topic) (*Log, error) { return s.create(id, c, false) }

// Recreate is Create in the place of a log that is lost. For the new one, MayLackEnd holds.
func (s *Store) Recreate(id ID, c config.Topic) (*Log, error) { return s.create(id, c, true) }

func (s *Store) create(id ID, c config.Topic, mayLackEnd bool) (*Log, error) {
	if parsed, ok := parseFolder(id.String()); !ok || parsed.Name != id.Name || len(id.String()) > maxNameBytes {
		return nil, fmt.Errorf("%q cannot name a log: want at most %d letters, digits, dots, dashes and underscores", id, maxNameBytes)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		offline := len(s.OfflineDirs())
		l, err := s.tryCreate(id, c, mayLackEnd)
		if err == nil || len(s.OfflineDirs()) == offline { // Else another directory may do.
			return l, err
		}
	}
}

// tryCreate needs mu.
func (s *Store) tryCreate(id ID, c config.Topic, mayLackEnd bool) (*Log, error) {
	d, err := s.place(id)
	if err != nil {
		return nil, err
	}
	if err := d.checkPresence(); err != nil { // Or the log would land on the disk under a mount point.
		return nil, err
	}
	l := newLog(d, id)
	l.mayLackEnd = mayLackEnd
	if err := d.makeFolder(l); err != nil {
		return nil, err
	}
	l.segments = []*logSegment{emptySegment(0)}
	l.config, l.configured, l.fresh = unique.Make(c), true, true
	l.mu.Lock()
	l.queueFlush()
	l.mu.Unlock()
	d.mu.Lock()
	d.logs[id.Partition] = l
	d.mu.Unlock()
	d.noteChange()
	d.noteNewFile()
	return l, nil
}

// place chooses a directory for a new log. It needs mu.
func (s *Store) place(id ID) (*directory, error) {
	if s.closed {
		return nil, ErrClosed
	}
	var emptiest *directory
	preferred := s.mover.takePreference(id.Partition)
	for _, d := range s.dirs {
		d.mu.Lock()
		_, exists := d.logs[id.Partition]
		d.mu.Unlock()
		if exists {
			return nil, fmt.Errorf("%v is already in %s: %w", id, d.path, cmp.Or(d.failure(), fs.ErrExist))
		}
		if d.failure() != nil {
			continue
		}
		// A new log must not inherit the recovery point, or after a crash the topic ID, of the last in its folder.
		if err := d.checkpointIf(func() bool { _, ok := d.departed[id.folder()]; return ok }); err != nil {
			return nil, err
		}
		if emptiest == nil || d.suitsBetter(emptiest, preferred) {
			emptiest = d
		}
	}
	if emptiest == nil {
		return nil, s.dirs[0].failure()
	}
	return emptiest, nil
}

// suitsBetter compares two directories as the place for a new log.
func (d *directory) suitsBetter(other, preferred *directory) bool {
	switch {
	case d.cordoned.Load() != other.cordoned.Load():
		return other.cordoned.Load()
	case d == preferred || other == preferred:
		return d == preferred
	}
	return d.isRoomierThan(other)
}

func (d *directory) makeFolder(l *Log) error {
	if err := d.payCheckpoint(); err != nil { // The old one may list a log of this name.
		return err
	}
	err := d.disk.Mkdir(l.folder())
	if errors.Is(err, fs.ErrExist) {
		if err := d.clearWay(l.id); err != nil {
			return err
		}
		err = d.disk.Mkdir(l.folder())
	}
	if err == nil && l.mayLackEnd { // Before the topic ID, without which the folder is no log.
		err = l.writeLostEndMarker()
	}
	if err == nil {
		err = vfs.WriteFile(d.disk, l.path(checkpoint.PartitionMetadataFile), checkpoint.EncodePartitionMetadata(l.id.Partition.Topic))
	}
	if vfs.NoSpace(err) {
		_ = d.disk.RemoveAll(l.folder()) // It holds no record.
	}
	return d.check(err)
}

// clearWay deals with something that has the name that a new log needs.
func (d *directory) clearWay(id ID) error {
	path := filepath.Join(d.path, id.String())
	if slices.ContainsFunc(d.list(), func(l *Log) bool { return l.id.folder() == id.folder() }) {
		return fmt.Errorf("%s holds another topic of that name: %w", path, fs.ErrExist)
	}
	if err := d.disown(id); err != nil {
		return err
	}
	// This much is what a crash leaves of a log that was being created.
	if entries, err := d.disk.ReadDir(path); err == nil &&
		(len(entries) == 0 || len(entries) == 1 && entries[0].Name() == checkpoint.PartitionMetadataFile) {
		return d.check(d.disk.RemoveAll(path))
	}
	aside := d.retiredPath(id, straySuffix)
	d.logger.Warn("setting aside a folder that is no log but has the name of one", "from", path, "to", aside)
	return d.check(d.disk.Rename(path, aside))
}

// retiredPath is a new name, in Kafka's style, that no log can have.
func (d *directory) retiredPath(id ID, suffix string) string {
	random := d.store.options.newUUID()
	ending := fmt.Sprintf("-%d.%x%s", id.Partition.Index, random[:], suffix)
	return filepath.Join(d.path, id.Name[:min(len(id.Name), maxNameBytes-len(ending))]+ending)
}

// Delete closes a log and frees its name at once. Its files go in the
// background, and Ranges that are out stay valid.
func (s *Store) Delete(l *Log) error {
	path, err := s.retire(l, deleteSuffix)
	if err == nil {
		l.dir.removeSoon(path)
	}
	return err
}

// SetAside closes a log and renames its folder, which is then the operator's to
// keep or remove.
func (s *Store) SetAside(l *Log) (path string, err error) { return s.retire(l, straySuffix) }

func (s *Store) retire(l *Log, suffix string) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return "", ErrClosed
	}
	_ = s.mover.cancel(l) // At worst the next start removes the copy.
	l.upkeepMu.Lock()
	defer l.upkeepMu.Unlock()
	l.mu.Lock()
	err := l.usable()
	if err == nil {
		l.shut()
	}
	l.mu.Unlock()
	if err != nil {
		return "", err
	}
	d := l.dir
	path := d.retiredPath(l.id, suffix)
	if err := d.disk.Rename(l.folder(), path); err != nil {
		return "", d.fail(err) // Even for lack of space: the log is shut, and cannot be taken back.
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.logs, l.id.Partition)
	d.departed[l.id.folder()] = struct{}{}
	d.noteChange()
	return path, nil
}
