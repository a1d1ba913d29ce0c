package ctl

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
)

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
  kctl partition reassign plan.json --throttle 50MB --yes
  kctl partition reassign --topic orders:0,1 --replicas 4,2,3 --yes`,
		Args: operands(0, 1),
		RunE: f.run,
	}
	flags := cmd.Flags()
	flags.StringArrayVarP(&f.topics, "topic", "t", nil, "in place of FILE, move `TOPIC[:PARTITION,...]`; may be repeated")
	flags.Int32SliceVar(&f.replicas, "replicas", nil, "with --topic, move it to these brokers, as `ID,...`")
	throttleFlag(cmd, &f.throttle)
	flags.BoolVar(&f.mayChangeFactor, "change-replication-factor", false, "allow more or fewer replicas than a partition has")
	yesFlag(cmd, &f.yes, "start the moves")
	jsonFlag(cmd, &f.asJSON)
	f.conn.addFlagsForControllers(cmd)
	return cmd
}

func (f *reassignFlags) run(cmd *cobra.Command, args []string) error {
	byFlags := len(f.topics) > 0
	if byFlags == (len(args) > 0) || byFlags != (len(f.replicas) > 0) {
		return usageError(cmd, errors.New("pass either a FILE, or --topic and --replicas"))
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
		invite(cmd, "start %s. Each deletes the replicas under REMOVE when it ends", count(len(plan.Moves), "move"))
	}
	return nil
}
