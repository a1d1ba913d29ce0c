package ctl

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// voterFlags are those of quorum add and remove.
type voterFlags struct {
	controllerFlags
	directory           string
	yes, dryRun, asJSON bool
}

// voterReport is the JSON of quorum add and remove.
type voterReport struct {
	Applied     bool     `json:"applied"`
	ID          int32    `json:"id"`
	DirectoryID string   `json:"directoryId"`
	Voters      []int32  `json:"voters"`
	Warnings    []string `json:"warnings"`
}

func (f *voterFlags) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.directory, "directory-id", "", "the controller's directory `ID`, to make sure which disk is meant")
	jsonFlag(cmd, &f.asJSON)
	f.controllerFlags.addFlags(cmd)
}

func quorumAddCommand() *cobra.Command {
	var f voterFlags
	cmd := &cobra.Command{
		Use:   "add ID",
		Short: "Make a running controller a voter",
		Long: `Make a controller a voter. Format it with --no-initial-controllers and start it first: it then follows the metadata
log as an observer. kctl waits, up to the timeout, until it has caught up.

A change that would leave no caught-up majority is refused. A controller that votes already is left as it is.`,
		Example: `  kctl quorum add 104
  kctl quorum add 104 --timeout 1m --bootstrap-controller c1:9093`,
		Args: operands(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error { return f.run(cmd, args[0], f.add) },
	}
	dryRunFlag(cmd, &f.dryRun)
	f.addFlags(cmd)
	return cmd
}

func quorumRemoveCommand() *cobra.Command {
	var f voterFlags
	cmd := &cobra.Command{
		Use:   "remove ID",
		Short: "Take a controller's vote away, or forget an observer",
		Long: `Remove a voter, so that the quorum survives fewer failures. Without --yes, kctl only checks. The active controller
hands over first. A change that would leave no caught-up majority is refused, even with --yes.

A voter that runs goes on as an observer: stop it, and remove it again to have it forgotten. One that is down is forgotten at once.`,
		Example: `  kctl quorum remove 103 --yes`,
		Args:    operands(1, 1),
		RunE:    func(cmd *cobra.Command, args []string) error { return f.run(cmd, args[0], f.remove) },
	}
	yesFlag(cmd, &f.yes, "remove the controller")
	f.addFlags(cmd)
	return cmd
}

// voterOutcome is the controller's last reply, and how to say it.
type voterOutcome struct {
	wire.VoterChanged
	changed, needsYes bool
	text              string
}

func (f *voterFlags) run(cmd *cobra.Command, operand string, do func(context.Context, *controllers, wire.VoterChange) (voterOutcome, error)) error {
	id, err := parseNodeID(operand)
	if err != nil {
		return err
	}
	change := wire.VoterChange{Node: id}
	if cmd.Flags().Changed("directory-id") {
		if change.Directory, err = metadata.ParseUUID(f.directory); err != nil {
			return fmt.Errorf("--directory-id %q: want one as `kctl quorum describe --replication` shows it", f.directory)
		}
	}
	return f.withControllers(cmd.Context(), func(c *controllers) error {
		o, err := do(cmd.Context(), c, change)
		if err != nil {
			return err
		}
		if o.needsYes {
			defer invite(cmd, "remove controller %d", id)
		}
		if f.asJSON {
			return writeJSON(cmd.OutOrStdout(), voterReport{o.changed, id, metadata.UUID(o.Directory).String(), o.Voters, append([]string{}, o.Warnings...)})
		}
		for _, warning := range o.Warnings {
			warn(cmd.ErrOrStderr(), "%s", warning)
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), o.text+"\n", id, idList(o.Voters))
		return err
	})
}

func (f *voterFlags) add(ctx context.Context, c *controllers, change wire.VoterChange) (voterOutcome, error) {
	change.DryRun = f.dryRun
	reply, err := c.changeVoters(ctx, change)
	switch {
	case reply.WasVoter:
		return voterOutcome{VoterChanged: reply, text: "Controller %d is a voter already. The voters are %s."}, err
	case f.dryRun:
		return voterOutcome{VoterChanged: reply, text: "With controller %d, the voters would be %s."}, err
	}
	return voterOutcome{VoterChanged: reply, changed: true, text: "Added controller %d. The voters are %s."}, err
}

// remove first learns the directory, so that a request which has to be repeated cannot hit another.
func (f *voterFlags) remove(ctx context.Context, c *controllers, change wire.VoterChange) (voterOutcome, error) {
	change.Remove, change.DryRun = true, true
	plan, err := c.changeVoters(ctx, change)
	if err != nil || !f.yes {
		return voterOutcome{VoterChanged: plan, needsYes: true, text: "Without controller %d, the voters would be %s."}, err
	}
	change.Directory, change.DryRun = plan.Directory, false
	reply, err := c.changeVoters(ctx, change)
	if errors.Is(err, kerr.VoterNotFound) { // An attempt whose reply was lost has done it.
		reply, err = plan, nil
	}
	if !plan.WasVoter {
		return voterOutcome{VoterChanged: reply, changed: true, text: "Forgot observer %d, which comes back if it runs. The voters are %s."}, err
	}
	return voterOutcome{VoterChanged: reply, changed: true, text: "Removed controller %d. The voters are %s."}, err
}

// changeVoters asks again, until the timeout, while a controller may yet catch up.
func (c *controllers) changeVoters(ctx context.Context, change wire.VoterChange) (wire.VoterChanged, error) {
	deadline := time.Now().Add(c.conn.timeout)
	for {
		reply, err := askController(ctx, c, wire.ChangeVoters, change)
		if !errors.Is(err, kerr.ReplicaNotAvailable) || time.Now().After(deadline) || !pause(ctx) {
			return reply, err
		}
	}
}
