package ctl

import (
	"context"
	"io"

	"github.com/spf13/cobra"
)

// proposalFlags are those of a command that shows what it would do, and does it only with --yes.
type proposalFlags struct {
	conn        connection
	yes, asJSON bool
}

// A proposal is what such a command would do or has done, and its JSON.
type proposal interface {
	write(io.Writer) error
	// invitation says what --yes would do, or is empty if there is nothing to do.
	invitation() string
}

func (f *proposalFlags) addFlags(cmd *cobra.Command, yes string) {
	yesFlag(cmd, &f.yes, yes)
	jsonFlag(cmd, &f.asJSON)
	f.conn.addFlags(cmd, defaultTimeout)
}

// propose drafts a proposal, applies it if --yes was given, and prints it.
func propose[P proposal](cmd *cobra.Command, f *proposalFlags,
	draft func(context.Context, admin) (P, error), apply func(admin, context.Context, P) error,
) error {
	return f.conn.withAdmin(cmd.Context(), func(ctx context.Context, a admin) error {
		p, err := draft(ctx, a)
		if err == nil && f.yes {
			err = apply(a, ctx, p)
		}
		switch {
		case err != nil:
			return err
		case f.asJSON:
			err = writeJSON(cmd.OutOrStdout(), p)
		default:
			err = p.write(cmd.OutOrStdout())
		}
		if act := p.invitation(); !f.yes && act != "" {
			invite(cmd, "%s", act)
		}
		return err
	})
}

func dryRunFlag(cmd *cobra.Command, dryRun *bool) {
	cmd.Flags().BoolVar(dryRun, "dry-run", false, "have the cluster check the change, and not make it")
}

// yesFlag is for a change that cannot be undone, where --dry-run is for one that can.
func yesFlag(cmd *cobra.Command, yes *bool, usage string) {
	cmd.Flags().BoolVarP(yes, "yes", "y", false, usage)
}

// invite ends a run without --yes, by saying what one with it would do.
func invite(cmd *cobra.Command, format string, args ...any) {
	say(cmd.ErrOrStderr(), "Nothing was changed; pass --yes to "+format+".", args...)
}
