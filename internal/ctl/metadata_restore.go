package ctl

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/datadir"
	"github.com/kontiki-log/kontiki/internal/restore"
	"github.com/kontiki-log/kontiki/metadata"
)

// generationSkew is how far a new generation may be from this machine's clock.
const generationSkew = 24 * time.Hour

func metadataRestoreCommand() *cobra.Command {
	var (
		file        nodeFile
		generation  int64
		yes, asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "restore FILE [--config FILE --generation NUMBER --yes]",
		Short: "Check a backup, or give it to a new controller",
		Long: `Begin to recover a cluster whose quorum is lost for good. Run it for each new controller, on its machine, after
kctl storage format and before its first start, with the same backup and the same --generation: the output of date +%s.

Once these controllers run, every broker stops serving until kctl metadata recover, and the old controllers are shut out for good.
Without --yes, kctl only checks and describes the backup.`,
		Example: `  kctl metadata restore kontiki.backup
  kctl metadata restore kontiki.backup --config controller.properties --generation 1798214400 --yes`,
		Args: operands(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			backup, err := restore.ReadFile(args[0])
			if err != nil {
				return err
			}
			if !yes && file.path == "" {
				defer cmd.PrintErrln("The backup is sound. To restore it, pass --config, --generation and --yes.")
				return reportBackup(cmd.OutOrStdout(), backup, &yes, asJSON)
			}
			cfg, err := file.load(cmd)
			if err == nil {
				err = stageBackup(cfg, backup, generation, yes)
			}
			switch {
			case err != nil:
				return err
			case yes:
				defer say(cmd.ErrOrStderr(), "Controller %d is ready for generation %d. Do the same on the others, start them, and run `kctl metadata recover`.", cfg.NodeID, generation)
			default:
				defer invite(cmd, "begin a restore, which shuts out the old controllers for good and stops the brokers until it is finished")
			}
			return reportBackup(cmd.OutOrStdout(), backup, &yes, asJSON)
		},
	}
	file.addFlags(cmd)
	cmd.Flags().Int64Var(&generation, "generation", 0, "the `NUMBER` of this restore: the time in seconds since 1970, taken once for all controllers")
	yesFlag(cmd, &yes, "put the backup in the controller's directory")
	jsonFlag(cmd, &asJSON)
	return cmd
}

// checkGeneration holds the number to the clock, which alone orders restores that know nothing of each other.
func checkGeneration(generation int64, backup restore.Backup, now time.Time) error {
	const remedy = "give every controller one number, from `date +%s`"
	switch least := max(backup.Image.Generation().Number+1, backup.Taken.Unix()); {
	case generation == 0:
		return errors.New("--generation is missing: " + remedy)
	case generation < now.Add(-generationSkew).Unix() || generation > now.Add(generationSkew).Unix():
		return fmt.Errorf("--generation %d is more than a day from the time, %d: %s", generation, now.Unix(), remedy)
	case generation < least:
		return fmt.Errorf("--generation %d is from before the backup, which needs at least %d: %s", generation, least, remedy)
	}
	return nil
}

func stageBackup(cfg *config.Config, backup restore.Backup, generation int64, write bool) (err error) {
	if !slices.Contains(cfg.Roles, config.RoleController) {
		return fmt.Errorf("node %d is not a controller: give a controller's --config; brokers need no step of their own", cfg.NodeID)
	}
	if err := checkGeneration(generation, backup, time.Now()); err != nil {
		return err
	}
	dirs, err := datadir.Open(cfg, config.RoleController)
	if errors.Is(err, datadir.ErrUnformatted) {
		return fmt.Errorf("%w, with the backup's cluster ID, %s", err, backup.Image.ClusterID())
	} else if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, dirs.Close()) }()
	dir, staged := dirs.Dirs[0].Path, dirs.Generation().Number
	switch _, unused := os.Stat(filepath.Join(dir, datadir.BootstrapMarker)); {
	case dirs.ClusterID != backup.Image.ClusterID():
		return fmt.Errorf("the backup is of cluster %.64q, and %s is formatted for %.64q: check both", backup.Image.ClusterID(), dir, dirs.ClusterID)
	case unused != nil:
		return fmt.Errorf("a controller has already run on %s: move that directory aside, and format a new one", dir)
	case staged > generation:
		return fmt.Errorf("%s is ready for generation %d, which is later than %d: use that on every controller", dir, staged, generation)
	case !write:
		return nil
	}
	if err := backup.WriteFile(filepath.Join(dir, restore.StagedFile)); err != nil {
		return err
	}
	return dirs.Join(metadata.Generation{Number: generation})
}
