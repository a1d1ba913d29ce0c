package ctl

import (
	"context"
	"errors"
	"fmt"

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
