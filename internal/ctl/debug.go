package ctl

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
)

// maxCPUProfile stays within the time that a node's HTTP listener gives a reply.
const maxCPUProfile = 30 * time.Second

func debugCommand() *cobra.Command {
	return noun("debug", "Gather what a bug report needs", debugBundleCommand())
}

func debugBundleCommand() *cobra.Command {
	var (
		flags  controllerFlags
		cpu    time.Duration
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "bundle FILE",
		Short: "Write the cluster's state, settings and profiles to one .tar.gz",
		Long: `Write the cluster's health, its partitions, and each node's settings to a new .tar.gz. Nodes with an HTTP listener add
their metrics and their profiles of CPU, heap and goroutines. Whatever could not be had is listed in missing.txt.

The bundle holds no records, no logs and no value of a secret setting. It does name hosts, directories, topics and groups.`,
		Example: `  kctl debug bundle report.tar.gz
  kctl debug bundle report.tar.gz --cpu-profile 20s --bootstrap-controller c1:9093`,
		Args: operands(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if cpu < 0 || cpu > maxCPUProfile || cpu%time.Second != 0 {
				return fmt.Errorf("--cpu-profile %v: want whole seconds from 0s to %v", cpu, maxCPUProfile)
			}
			survey, err := surveyCluster(cmd.Context(), &flags)
			if err != nil {
				return err
			}
			file, err := os.OpenFile(args[0], os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
			if err != nil {
				return fmt.Errorf("cannot create the bundle: %w", err)
			}
			b := gatherBundle(cmd.Context(), survey, cpu)
			if err := errors.Join(cmd.Context().Err(), writeArchive(file, b.files), file.Close()); err != nil {
				return errors.Join(fmt.Errorf("cannot write the bundle: %w", err), os.Remove(args[0]))
			}
			return writeOutcome(cmd, asJSON, map[string]any{"path": args[0], "files": len(b.files), "gaps": len(b.missing)},
				"Wrote %s to %s; missing.txt lists %s.", count(len(b.files), "file"), args[0], count(len(b.missing), "gap"))
		},
	}
	flags.addFlags(cmd)
	jsonFlag(cmd, &asJSON)
	cmd.Flags().DurationVar(&cpu, "cpu-profile", 5*time.Second, "profile each node's CPU for this `DURATION`; 0 for not at all")
	return cmd
}

func writeArchive(w io.Writer, files map[string][]byte) error {
	compressed := gzip.NewWriter(w)
	archive, now := tar.NewWriter(compressed), time.Now()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err := archive.WriteHeader(&tar.Header{Name: "kontiki-bundle/" + name, Mode: 0o600, Size: int64(len(files[name])), ModTime: now}); err != nil {
			return err
		}
		if _, err := archive.Write(files[name]); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), compressed.Close())
}
