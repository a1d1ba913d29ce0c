package ctl

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
)

// deletionFlags are those of a command that deletes things by name.
type deletionFlags struct {
	conn                  connection
	yes, ifExists, asJSON bool
}

// A deletion is one kind of thing to delete.
type deletion struct {
	what string // comes before a name
	loss string // what goes for good
	// check refuses what remove would, as far as can be seen without deleting.
	check, remove func(a admin, ctx context.Context, name string) error
	absent        []error // the refusals that --if-exists forgives
}

func (f *deletionFlags) addFlags(cmd *cobra.Command, ifExists string) {
	yesFlag(cmd, &f.yes, "delete them")
	cmd.Flags().BoolVar(&f.ifExists, "if-exists", false, ifExists)
	jsonFlag(cmd, &f.asJSON)
	f.conn.addFlags(cmd, defaultTimeout)
}

// deletionReport is the JSON of a deletion.
type deletionReport struct {
	Applied bool     `json:"applied"`
	Names   []string `json:"names"`
}

// run goes on after a refusal, and returns them all.
func (f *deletionFlags) run(cmd *cobra.Command, d deletion, names []string) error {
	act, verb := d.check, "Would delete"
	if f.yes {
		act, verb = d.remove, "Deleted"
	}
	return f.conn.withAdmin(cmd.Context(), func(ctx context.Context, a admin) error {
		report := deletionReport{Applied: f.yes, Names: []string{}}
		var failures []error
		for _, name := range names {
			if err := act(a, ctx, name); err == nil {
				report.Names = append(report.Names, name)
			} else if !f.ifExists || !isAnyOf(err, d.absent...) {
				failures = append(failures, err)
			}
		}
		if !f.yes && len(report.Names) > 0 {
			defer invite(cmd, "destroy %s for good", d.loss)
		}
		if f.asJSON {
			return errors.Join(append(failures, writeJSON(cmd.OutOrStdout(), report))...)
		}
		for _, name := range report.Names {
			say(cmd.OutOrStdout(), "%s %s %s.", verb, d.what, name)
		}
		return errors.Join(failures...)
	})
}
