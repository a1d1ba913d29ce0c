package quorum

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/kontiki-log/kontiki/internal/datadir"
	"github.com/kontiki-log/kontiki/internal/restore"
	"github.com/kontiki-log/kontiki/metadata"
)

func stagedBackup(dirs *datadir.Set) string {
	return filepath.Join(dirs.Dirs[0].Path, restore.StagedFile)
}

// checkStaging refuses to begin an empty cluster where a restore was meant.
func checkStaging(dirs *datadir.Set) error {
	if _, err := os.Stat(stagedBackup(dirs)); err == nil && dirs.Generation().Number == 0 {
		return fmt.Errorf("`kctl metadata restore` was interrupted in %s: run it again", dirs.Dirs[0].Path)
	}
	return nil
}

// discardBackup reports whether img has no more use for the staged backup, which it then removes.
func (c *Controller) discardBackup(img *metadata.Image) bool {
	if img.ClusterID() == "" || img.Generation().Pending {
		return false
	}
	if err := os.Remove(stagedBackup(c.dirs)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		c.log.Warn("cannot remove the copy of the restored backup", "error", err)
	}
	return true
}

// errJoinedGeneration stops a controller that is to start again at once.
var errJoinedGeneration = errors.New("joined a restored quorum")

// lineage restarts a blank controller that joins a generation. Brokers compare generations only when they
// connect, so on an older connection one would register without having reported its logs, and set them all aside.
type lineage struct{ c *Controller }

func (l lineage) Generation() metadata.Generation { return l.c.dirs.Generation() }

func (l lineage) Join(g metadata.Generation) error {
	before := l.Generation()
	err := l.c.dirs.Join(g)
	if l.Generation() != before {
		l.c.stop(errJoinedGeneration)
	}
	return err
}
