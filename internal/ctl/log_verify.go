package ctl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/kontiki-log/kontiki/internal/datadir"
	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/logstore"
)

func logVerifyCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "verify PATH...",
		Short: "Check a stopped broker's log directories for damage",
		Long: `Check every byte of a stopped broker's log directories, of single partitions' folders, or of single segments. It changes
nothing, and refuses a directory that is in use; a running broker checks its logs itself (kontiki.scrub.interval.ms).

It checks each batch's CRC, and the base offset, length and leader epoch that the CRC leaves out. Each fault has a kind:

  rot          batches have changed or cannot be read; the broker keeps those around them, and repairs from a replica
  missing      a segment, the end of one or a folder is gone, though it was synced
  torn         a crash cut unsynced writes short; the broker ends the log there
  rebuildable  an index, snapshot or checkpoint is wrong; the broker makes it again
  ignored      a folder holds segments, but the broker does not load it

The exit status is 0 only if nothing is rot or missing. The other kinds do not change it.`,
		Example: `  kctl log verify /var/lib/kontiki
  kctl log verify /var/lib/kontiki/orders-0
  kctl log verify --json /disk1/kontiki /disk2/kontiki | jq '.faults[] | select(.kind == "rot")'`,
		Args: operands(1, math.MaxInt),
		RunE: func(cmd *cobra.Command, paths []string) error {
			report := verifyReport{Faults: []verifyFault{}}
			for _, path := range paths {
				if err := report.add(cmd.Context(), path); cmd.Context().Err() != nil {
					return errors.New("interrupted before everything was checked")
				} else if err != nil {
					return err
				}
			}
			write := report.write
			if asJSON {
				write = func(w io.Writer) error { return writeJSON(w, report) }
			}
			if err := write(cmd.OutOrStdout()); err != nil || report.Damaged == 0 {
				return err
			}
			return fmt.Errorf("records are damaged or missing in %s", count(report.Damaged, "place"))
		},
	}
	jsonFlag(cmd, &asJSON)
	return cmd
}

type verifyReport struct {
	Logs     int           `json:"logs"`
	Segments int           `json:"segments"`
	Batches  int64         `json:"batches"`
	Bytes    int64         `json:"bytes"`
	Damaged  int           `json:"damaged"`
	Faults   []verifyFault `json:"faults"`
}

type verifyFault struct {
	Kind        logstore.FaultKind `json:"kind"`
	File        string             `json:"path"`
	Position    int64              `json:"position"`
	FirstOffset *logstore.Offset   `json:"firstOffset"`
	LastOffset  *logstore.Offset   `json:"lastOffset"`
	Cause       string             `json:"problem"`
}

func (r *verifyReport) add(ctx context.Context, path string) error {
	release, err := datadir.Hold(path)
	if err != nil {
		return err
	}
	defer func() { _ = release() }() // The lock ends with the process anyway.
	if path, err = filepath.Abs(path); err != nil {
		return err
	}
	found, err := logstore.Verify(ctx, vfs.OS, path)
	r.Logs, r.Segments, r.Batches, r.Bytes = r.Logs+found.Logs, r.Segments+found.Segments, r.Batches+found.Batches, r.Bytes+found.Bytes
	for _, f := range found.Faults {
		fault := verifyFault{Kind: f.Kind, File: f.File, Position: f.Position, Cause: f.Cause}
		if f.From >= 0 {
			fault.FirstOffset = new(f.From)
		}
		if f.To >= 0 {
			fault.LastOffset = new(f.To - 1)
		}
		if f.Kind == logstore.FaultRot || f.Kind == logstore.FaultMissing {
			r.Damaged++
		}
		r.Faults = append(r.Faults, fault)
	}
	return err
}

func (r verifyReport) write(w io.Writer) error {
	verdict := "no fault"
	if len(r.Faults) > 0 {
		rows := table{{"KIND", "PATH", "POSITION", "FIRST-OFFSET", "LAST-OFFSET", "PROBLEM"}}
		for _, f := range r.Faults {
			rows = append(rows, []any{f.Kind, f.File, f.Position, orAbsent(f.FirstOffset), orAbsent(f.LastOffset), f.Cause})
		}
		if err := rows.write(w); err != nil {
			return err
		}
		verdict = count(len(r.Faults), "fault")
	}
	_, err := fmt.Fprintf(w, "Checked %s, %s and %s: %s.\n", count(r.Logs, "log"), count(r.Segments, "segment"), vfs.Bytes(r.Bytes), verdict)
	return err
}
