package datadir

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/metadata"
)

// usersFile has the SCRAM credentials by which a controller admits its peers before its log can tell.
const usersFile = "users.snapshot"

var noUsers = metadata.Empty()

// Users is an image that holds credentials and little else: those that a controller was formatted with, at
// offset 0, or else the last that it saved. It takes no lock.
func (s *Set) Users() *metadata.Image {
	if users := s.users.Load(); users != nil {
		return users
	}
	return noUsers
}

// SaveUsers durably replaces Users with the credentials as of a metadata offset, and what other records
// add. Two calls must not overlap.
func (s *Set) SaveUsers(offset int64, credentials []metadata.SetScramCredential, others ...metadata.Record) error {
	users, err := writeUsers(vfs.OS, s.Dirs[0].Path, offset, credentials, others...)
	if err == nil {
		s.users.Store(users)
	}
	return err
}

func (s *Set) loadUsers() error {
	path := filepath.Join(s.Dirs[0].Path, usersFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return unusable(err)
	}
	users, err := metadata.ReadSnapshot(bytes.NewReader(data))
	if err != nil {
		return fmt.Errorf("cannot read %s: %w: copy it from another controller, or remove it if the nodes do not log in by SCRAM", path, err)
	}
	s.users.Store(users)
	return nil
}

func writeUsers(fsys vfs.FS, dir string, offset int64, credentials []metadata.SetScramCredential, others ...metadata.Record) (*metadata.Image, error) {
	records := make([]metadata.Record, len(credentials))
	for i, set := range credentials {
		records[i] = set
	}
	users, _, err := metadata.Empty().Advance(offset).Apply(append(records, others...))
	if err != nil {
		return nil, err
	}
	var data bytes.Buffer
	if err := users.WriteSnapshot(&data); err != nil {
		return nil, err
	}
	// WriteAtomic reuses its temporary file, so that is made private before it has any bytes.
	path := filepath.Join(dir, usersFile)
	if err := os.WriteFile(path+vfs.TempSuffix, nil, 0o600); err != nil {
		return nil, err
	}
	return users, vfs.WriteAtomic(fsys, path, data.Bytes())
}

// formatUsers also closes a controller's directory to other users, since its log will hold credentials too.
func formatUsers(fsys vfs.FS, dir string, credentials []metadata.SetScramCredential) error {
	// A mount point may belong to someone else, whose choice its mode then is.
	if err := os.Chmod(dir, 0o700); err != nil && !errors.Is(err, fs.ErrPermission) {
		return err
	}
	if len(credentials) > 0 {
		_, err := writeUsers(fsys, dir, 0, credentials)
		return err
	}
	// An interrupted Format may have been given users.
	if err := fsys.Remove(filepath.Join(dir, usersFile)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
