package ctl

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
)

func partitionCommand() *cobra.Command {
	return noun("partition", "Move partitions between brokers",
		partitionReassignCommand(), partitionMovesCommand(), partitionCancelCommand(),
		partitionReviveCommand(), partitionAbandonCommand(), partitionThrottleCommand())
}

func partitionMovesCommand() *cobra.Command {
	var conn connection
	var wait, asJSON bool
	cmd := &cobra.Command{
		Use:   "moves",
		Short: "List the moves that are under way",
		Long: `List the moves that are under way. SIZE is that of the partition, and COPIED how much of that the slowest
new replica holds.`,
		Example: `  kctl partition moves
  kctl partition moves --wait`,
		Args: operands(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			for last := 0; ; {
				var moves []move
				if err := conn.withAdmin(cmd.Context(), func(ctx context.Context, a admin) (err error) {
					if moves, err = a.listMoves(ctx); err == nil && !wait {
						err = a.measureMoves(ctx, moves, conn.patience())
					}
					return err
				}); err != nil {
					return err
				}
				if !wait || len(moves) == 0 {
					return printMoves(cmd, moves, asJSON)
				}
				if len(moves) != last {
					last = len(moves)
					cmd.PrintErrf("Waiting for %s.\n", count(last, "move"))
				}
				for range movePollPauses {
					if !pause(cmd.Context()) {
						return fmt.Errorf("stopped waiting, with %s under way", count(last, "move"))
					}
				}
			}
		},
	}
	cmd.Flags().BoolVar(&wait, "wait", false, "wait, however long, until there is none")
	jsonFlag(cmd, &asJSON)
	conn.addFlags(cmd, defaultTimeout)
	return cmd
}

// movePollPauses spaces the questions of a wait that may take hours.
const movePollPauses = 5

func printMoves(cmd *cobra.Command, moves []move, asJSON bool) error {
	if asJSON {
		return writeJSON(cmd.OutOrStdout(), moves)
	}
	if len(moves) == 0 {
		cmd.PrintErrln("No move is under way.")
		return nil
	}
	rows := moveTable(moves)
	rows[0] = append(rows[0], "SIZE", "COPIED")
	for i, m := range moves {
		rows[i+1] = append(rows[i+1], sizeOrAbsent(m.Bytes), sizeOrAbsent(m.CopiedBytes))
	}
	return rows.write(cmd.OutOrStdout())
}

func moveTable(moves []move) table {
	rows := table{{"TOPIC", "PARTITION", "FROM", "TO", "ADD", "REMOVE"}}
	for _, m := range moves {
		rows = append(rows, []any{m.Topic, m.Partition, idList(m.From), idList(m.To), idList(m.added()), idList(lacking(m.From, m.To))})
	}
	return rows
}

func (plan *movePlan) print(cmd *cobra.Command, asJSON bool, done string) error {
	if asJSON {
		return writeJSON(cmd.OutOrStdout(), plan)
	}
	if len(plan.Moves) == 0 {
		return nil
	}
	rows := moveTable(plan.Moves)
	if plan.measured {
		rows[0] = append(rows[0], "SIZE")
		for i, m := range plan.Moves {
			rows[i+1] = append(rows[i+1], sizeOrAbsent(m.Bytes))
		}
	}
	if plan.Applied {
		rows = append(rows, nil, []any{done + " " + count(len(plan.Moves), "move") + "."})
	}
	return rows.write(cmd.OutOrStdout())
}
