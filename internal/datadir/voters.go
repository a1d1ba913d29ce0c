package datadir

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/vfs"
)

const (
	votersFile    = "voters.properties"
	votersVersion = "1"
)

// KnownVoters returns the addresses that SaveKnownVoters left in any of a broker's directories.
// They are hints, so a file that cannot be read is passed over.
func KnownVoters(dirs []string) (addresses []string) {
	for _, dir := range dirs {
		data, _ := os.ReadFile(filepath.Join(dir, votersFile))
		if fields, err := config.ParseProperties(data); err == nil && fields["version"] == votersVersion {
			addresses = append(addresses, strings.Fields(fields["addresses"])...)
		}
	}
	return addresses
}

// SaveKnownVoters writes to every formatted directory, and fails only if none took it.
func SaveKnownVoters(dirs, addresses []string) error {
	text := "version=" + votersVersion + "\naddresses=" + strings.Join(addresses, " ") + "\n"
	var failures []error
	for _, dir := range dirs {
		_, err := os.Stat(filepath.Join(dir, metaFile))
		if err == nil {
			err = vfs.WriteAtomic(vfs.OS, filepath.Join(dir, votersFile), []byte(text))
		}
		if err != nil {
			failures = append(failures, err)
		}
	}
	if len(failures) < len(dirs) {
		return nil
	}
	return errors.Join(failures...)
}
