package ctl

import (
	"context"

	"github.com/spf13/cobra"
)

func partitionCancelCommand() *cobra.Command {
	var conn connection
	var topics []string
	var yes, asJSON bool
	cmd := &cobra.Command{
		Use:   "cancel (--topic TOPIC | --all)",
		Short: "Cancel moves",
		Long: `Cancel moves: each partition keeps the replicas that it had before, and what the new ones have copied is deleted.
The cluster refuses if acknowledged records depend on a new replica. Without --yes, kctl shows the moves and cancels none.`,
		Example: `  kctl partition cancel --all
  kctl partition cancel --topic orders:0,1 --yes`,
		Args: operands(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if _, err := oneFlagOf(cmd, "topic", "all"); err != nil {
				return err
			}
			chosen, err := parseSelection(topics)
			if err != nil {
				return err
			}
			return conn.withAdmin(cmd.Context(), func(ctx context.Context, a admin) error {
				plan, err := a.planCancel(ctx, chosen)
				if err == nil && yes {
					plan.Applied, err = true, a.cancelMoves(ctx, plan.Moves)
				}
				if err == nil {
					err = plan.print(cmd, asJSON, "Cancelled")
				}
				switch {
				case err != nil:
				case len(plan.Moves) == 0:
					cmd.PrintErrln("There is no such move to cancel.")
				case !yes:
					invite(cmd, "cancel %s and delete the replicas under ADD", count(len(plan.Moves), "move"))
				}
				return err
			})
		},
	}
	cmd.Flags().StringArrayVarP(&topics, "topic", "t", nil, "cancel the moves of `TOPIC[:PARTITION,...]`; may be repeated")
	cmd.Flags().Bool("all", false, "cancel every move")
	yesFlag(cmd, &yes, "cancel the moves")
	jsonFlag(cmd, &asJSON)
	conn.addFlags(cmd, defaultTimeout)
	return cmd
}
