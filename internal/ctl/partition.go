package ctl

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
)

func partitionCommand() *cobra.Command {
	return noun("partition", "Move partitions between brokers",
		partitionReassignCommand(), partitionMovesCommand(), partitionCancelCommand(),
		partitionReviveCommand(), partitionAbandonCommand(), partitionThrottleCommand())
}

type reassignFlags struct {
	conn                         connection
	topics                       []string
	replicas                     []int32
	throttle                     int64
	mayChangeFactor, yes, asJSON bool
}

func partitionReassignCommand() *cobra.Command {
	var f reassignFlags
	cmd := &cobra.Command{
		Use:   "reassign [FILE]",
		Short: "Give partitions other replicas",
		Long: `Give partitions other replicas, the first being the preferred leader. A partition that is being moved gets a new target.

FILE, or - for standard input, is a plan as kafka-reassign-partitions takes it:
  {"version":1,"partitions":[{"topic":"orders","partition":0,"replicas":[4,2,3]}]}
A plan with any fault is refused whole. Without --yes, kctl shows the moves and starts none. A replica that is removed
is deleted once the new ones are in sync. The moves go on after kctl has exited.`,
		Example: `  kctl partition reassign plan.json
  kctl partition reassign plan.json --throttle 50000000 --yes
  kctl partition reassign --topic orders:0,1 --replicas 4,2,3 --yes`,
		Args: operands(0, 1),
		RunE: f.run,
	}
	flags := cmd.Flags()
	flags.StringArrayVarP(&f.topics, "topic", "t", nil, "in place of FILE, move `TOPIC[:PARTITION,...]`; repeatable")
	flags.Int32SliceVar(&f.replicas, "replicas", nil, "with --topic, move it to `BROKER,...`")
	flags.Lookup("replicas").DefValue = "" // The help would show [].
	flags.Int64Var(&f.throttle, "throttle", 0, "limit what each broker sends and copies for these moves to `BYTES` a second")
	flags.BoolVar(&f.mayChangeFactor, "change-replication-factor", false, "allow more or fewer replicas than a partition has")
	flags.BoolVarP(&f.yes, "yes", "y", false, "start the moves")
	jsonFlag(cmd, &f.asJSON)
	f.conn.addFlags(cmd, defaultTimeout)
	return cmd
}

func (f *reassignFlags) run(cmd *cobra.Command, args []string) error {
	byFlags := len(f.topics) > 0
	switch {
	case byFlags == (len(args) > 0), byFlags != (len(f.replicas) > 0):
		return usageError(cmd, errors.New("pass either a FILE, or --topic and --replicas"))
	case cmd.Flags().Changed("throttle") && f.throttle < 1:
		return fmt.Errorf("--throttle %d: want a number of bytes from 1", f.throttle)
	}
	chosen, err := parseSelection(f.topics)
	var targets []moveTarget
	if !byFlags {
		targets, err = readPlan(args[0], cmd.InOrStdin())
	}
	if err != nil {
		return err
	}
	return f.conn.withAdmin(cmd.Context(), func(ctx context.Context, a admin) (err error) {
		if byFlags {
			if targets, err = a.targetsOf(ctx, chosen, f.replicas); err != nil {
				return err
			}
		}
		plan, err := a.planMoves(ctx, targets, f.mayChangeFactor, f.throttle > 0, f.conn.patience())
		if err != nil {
			return err
		}
		return f.carryOut(ctx, cmd, plan)
	})
}

func (f *reassignFlags) carryOut(ctx context.Context, cmd *cobra.Command, plan *movePlan) error {
	if plan.Applied = f.yes; len(plan.Moves) > 0 {
		if err := f.conn.withControllers(ctx, func(c *controllers) error { return c.startMoves(ctx, plan.Moves, f.throttle, f.yes) }); err != nil {
			return err
		}
	}
	if err := plan.print(cmd, f.asJSON, "Started"); err != nil {
		return err
	}
	if len(plan.down) > 0 {
		cmd.PrintErrf("Broker %s is down, and a move to it cannot finish until it is back.\n", idList(plan.down))
	}
	switch {
	case len(plan.Moves) == 0:
		cmd.PrintErrln("Every partition has those replicas already, or is moving to them.")
	case !f.yes:
		cmd.PrintErrf("Nothing was changed; pass --yes to start %s. Each deletes the replicas under REMOVE when it ends.\n", count(len(plan.Moves), "move"))
	}
	return nil
}

func partitionMovesCommand() *cobra.Command {
	var conn connection
	var wait, asJSON bool
	cmd := &cobra.Command{
		Use:   "moves",
		Short: "List the moves that are under way",
		Long: `List the moves that are under way. BYTES is the size of the partition, and COPIED how much of that the slowest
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
					cmd.PrintErrf("Nothing was changed; pass --yes to cancel %s and delete the replicas under ADD.\n", count(len(plan.Moves), "move"))
				}
				return err
			})
		},
	}
	cmd.Flags().StringArrayVarP(&topics, "topic", "t", nil, "cancel the moves of `TOPIC[:PARTITION,...]`; repeatable")
	cmd.Flags().Bool("all", false, "cancel every move")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "cancel the moves")
	jsonFlag(cmd, &asJSON)
	conn.addFlags(cmd, defaultTimeout)
	return cmd
}

func printMoves(cmd *cobra.Command, moves []move, asJSON bool) error {
	if asJSON {
		return writeJSON(cmd.OutOrStdout(), moves)
	}
	if len(moves) == 0 {
		cmd.PrintErrln("No move is under way.")
		return nil
	}
	rows := moveTable(moves)
	rows[0] = append(rows[0], "BYTES", "COPIED")
	for i, m := range moves {
		rows[i+1] = append(rows[i+1], orAbsent(m.Bytes), orAbsent(m.CopiedBytes))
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
		rows[0] = append(rows[0], "BYTES")
		for i, m := range plan.Moves {
			rows[i+1] = append(rows[i+1], orAbsent(m.Bytes))
		}
	}
	if plan.Applied {
		rows = append(rows, nil, []any{done + " " + count(len(plan.Moves), "move") + "."})
	}
	return rows.write(cmd.OutOrStdout())
}
