package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/metadata"
)

// generationFile is absent until the cluster has been restored from a backup.
const generationFile = "generation.properties"

// Generation is the latest that any of the directories has joined.
func (s *Set) Generation() metadata.Generation {
	s.generationMu.Lock()
	defer s.generationMu.Unlock()
	return s.generation
}

// Join durably records a generation, unless it is no later than the present one.
// One directory that takes it is enough, since another may be full or have failed.
func (s *Set) Join(g metadata.Generation) error { return s.join(vfs.OS, g) }

func (s *Set) join(fsys vfs.FS, g metadata.Generation) error {
	s.generationMu.Lock()
	defer s.generationMu.Unlock()
	if g.Number <= s.generation.Number {
		return nil
	}
	text := fmt.Appendf(nil, "version=1\ngeneration=%d\nfirst.leader.epoch=%d\n", g.Number, g.FirstEpoch)
	var failures []error
	for _, dir := range s.Dirs {
		if err := vfs.WriteAtomic(fsys, filepath.Join(dir.Path, generationFile), text); err != nil {
			failures = append(failures, err)
		}
	}
	if len(failures) == len(s.Dirs) {
		return unusable(errors.Join(failures...))
	}
	s.generation = g
	return nil
}

func (s *Set) loadGeneration() error {
	for _, dir := range s.Dirs {
		path := filepath.Join(dir.Path, generationFile)
		data, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) || err != nil && len(s.Dirs) > 1 { // One failing disk must not stop a broker.
			continue
		} else if err != nil {
			return unusable(err)
		}
		fields, err := config.ParseProperties(data)
		number, numberErr := strconv.ParseUint(fields["generation"], 10, 40)
		epoch, epochErr := strconv.ParseUint(fields["first.leader.epoch"], 10, 31)
		if errors.Join(err, numberErr, epochErr) != nil || fields["version"] != "1" {
			return fmt.Errorf("cannot read %s, which needs version=1, generation and first.leader.epoch: copy it from another node of this role", path)
		}
		if int64(number) > s.generation.Number {
			s.generation = metadata.Generation{Number: int64(number), FirstEpoch: metadata.LeaderEpoch(epoch)}
		}
	}
	return nil
}
