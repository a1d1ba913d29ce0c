package ctl

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// deletionFlags are those of a command that deletes things by name.
type deletionFlags struct {
	conn                  connection
	yes, ifExists, asJSON bool
}

// A deletion is one kind of thing to delete.
type deletion struct {
	what   string // comes before a name
	loss   string // what goes for good
	remove func(a admin, ctx context.Context, name string) error
	absent []error // the refusals that --if-exists forgives
}

func (f *deletionFlags) addFlags(cmd *cobra.Command, ifExists string) {
	cmd.Flags().BoolVarP(&f.yes, "yes", "y", false, "confirm the deletion")
	cmd.Flags().BoolVar(&f.ifExists, "if-exists", false, ifExists)
	jsonFlag(cmd, &f.asJSON)
	f.conn.addFlags(cmd, defaultTimeout)
}

// run goes on after a refusal, and returns them all.
func (f *deletionFlags) run(cmd *cobra.Command, d deletion, names []string) error {
	if !f.yes {
		return fmt.Errorf("deleting %s %s destroys %s; pass --yes to do it", d.what, printable(strings.Join(names, ", ")), d.loss)
	}
	return f.conn.withAdmin(cmd.Context(), func(ctx context.Context, a admin) error {
		deleted := []string{}
		var failures []error
		for _, name := range names {
			err := d.remove(a, ctx, name)
			switch {
			case err == nil && f.asJSON:
				deleted = append(deleted, name)
			case err == nil:
				fmt.Fprintf(cmd.OutOrStdout(), "Deleted %s %s.\n", d.what, printable(name))
			case !f.ifExists || !slices.ContainsFunc(d.absent, func(absent error) bool { return errors.Is(err, absent) }):
				failures = append(failures, err)
			}
		}
		if f.asJSON {
			failures = append(failures, writeJSON(cmd.OutOrStdout(), deleted))
		}
		return errors.Join(failures...)
	})
}
