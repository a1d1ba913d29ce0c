package ctl

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/kontiki-log/kontiki/internal/moveapi"
	"github.com/kontiki-log/kontiki/metadata"
)

const planHelp = `

Without --yes, kctl shows the plan and changes nothing. With it, the controller takes the plan over and kctl shows the
progress. The plan outlasts kctl and the controller: run the command again to follow it, or end it with
kctl cluster plan cancel. A replica that is removed is deleted once the new one is in sync.`

type planFlags struct {
	conn                connection
	throttle            int64
	concurrency         int
	yes, detach, asJSON bool
}

func (f *planFlags) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	throttleFlag(cmd, &f.throttle)
	flags.IntVar(&f.concurrency, "concurrency", 16, "copy at most `N` partitions at a time")
	flags.BoolVar(&f.detach, "detach", false, "exit once the plan has started")
	yesFlag(cmd, &f.yes, "carry the plan out")
	jsonFlag(cmd, &f.asJSON)
	f.conn.addFlagsForControllers(cmd)
}

func clusterRebalanceCommand() *cobra.Command {
	var f planFlags
	cmd := &cobra.Command{
		Use:   "rebalance",
		Short: "Even out replicas, bytes and leaders over the brokers",
		Long: `Spread each partition over the racks, and even out replicas, bytes and preferred leaders with as few moves as it takes.
Brokers that are down or cordoned keep what they have.` + planHelp,
		Example: `  kctl cluster rebalance
  kctl cluster rebalance --throttle 50MB --yes`,
		Args: operands(0, 0),
		RunE: f.run,
	}
	f.addFlags(cmd)
	return cmd
}

func nodeDrainCommand() *cobra.Command {
	var f planFlags
	cmd := &cobra.Command{
		Use:   "drain ID...",
		Short: "Move every replica off brokers",
		Long: `Cordon brokers, and move each of their replicas to where it keeps its partition's racks and leaves the other brokers most
even. No other replica moves. The brokers may be down, and they stay cordoned.` + planHelp,
		Example: `  kctl node drain 4
  kctl node drain 4 5 --throttle 50MB --yes`,
		Args: operands(1, math.MaxInt),
		RunE: f.run,
	}
	f.addFlags(cmd)
	return cmd
}

// planStatus waits a while for brokers that lag, since a plan made from an old view would have its moves skipped.
// The controller holds each such request, which paces them.
func (c *controllers) planStatus(ctx context.Context) (moveapi.Status, error) {
	for began := time.Now(); ; {
		status, err := askController(ctx, c, moveapi.DescribePlan, struct{}{})
		if err != nil || !status.BrokersLag || time.Since(began) > c.conn.patience() {
			return status, err
		}
	}
}

func (f *planFlags) run(cmd *cobra.Command, args []string) error {
	drains, err := parseBrokerIDs(args)
	switch {
	case err != nil:
		return err
	case f.concurrency < 1 || f.concurrency > moveapi.MaxConcurrency:
		return fmt.Errorf("--concurrency %d: want a number from 1 to %d", f.concurrency, moveapi.MaxConcurrency)
	}
	return f.conn.withControllers(cmd.Context(), func(c *controllers) error {
		status, err := c.planStatus(cmd.Context())
		switch {
		case err != nil:
			return err
		case !status.Plan.IsRunning():
			return f.start(cmd, c, status, drains)
		case !slices.Equal(status.Plan.Drains, drains):
			return fmt.Errorf("the %s by %s is running; follow it with `kctl cluster plan describe --wait`, or end it with `kctl cluster plan cancel`",
				planName(status.Plan), printable(status.Plan.Operator))
		}
		return f.reattach(cmd, c, status)
	})
}

func (f *planFlags) reattach(cmd *cobra.Command, c *controllers, status moveapi.Status) (err error) {
	plan := status.Plan
	say(cmd.ErrOrStderr(), "This %s is running already.", planName(plan))
	if cmd.Flags().Changed("concurrency") && f.concurrency != plan.Concurrency {
		return fmt.Errorf("it copies %d at a time; to change that, run `kctl cluster plan cancel --yes` first", plan.Concurrency)
	}
	if f.yes && f.throttle > 0 && f.throttle != plan.Throttle {
		if _, err = askController(cmd.Context(), c, moveapi.ThrottleMoves, moveapi.Throttle{BytesPerSecond: f.throttle}); err != nil {
			return err
		}
		plan.Throttle = f.throttle
	}
	if !f.yes || f.detach {
		return printPlanState(cmd, status, nil, f.asJSON)
	}
	return followPlan(cmd, c, plan.ID, f.asJSON)
}

func (f *planFlags) start(cmd *cobra.Command, c *controllers, status moveapi.Status, drains []metadata.BrokerID) error {
	ctx := cmd.Context()
	// A drain that must be refused cordons nothing. One that goes ahead is planned again, for what was placed before the cordon.
	draft, err := draftPlan(ctx, &f.conn, status, drains)
	if err == nil && f.yes && len(drains) > 0 {
		for _, id := range drains {
			if err := c.cordon(ctx, id, true); err != nil {
				return err
			}
			say(cmd.ErrOrStderr(), "Cordoned broker %d.", id)
		}
		draft, err = draftPlan(ctx, &f.conn, status, drains)
	}
	if err != nil {
		return err
	}
	plan := metadata.Plan{ID: metadata.NewUUID(), Drains: drains, Operator: operatorName(), Throttle: f.throttle, Concurrency: f.concurrency, Total: draft.total()}
	if draft.Applied = f.yes && len(draft.Moves) > 0; draft.Applied {
		if err := c.loadPlan(ctx, plan, draft.planned); err != nil {
			return err
		}
	}
	if err := draft.print(cmd, f.asJSON); err != nil {
		return err
	}
	switch {
	case len(draft.Moves) == 0 && len(drains) > 0:
		return reportDrained(cmd, status, drains)
	case len(draft.Moves) == 0:
		cmd.PrintErrln("The cluster is balanced; there is nothing to move.")
	case !f.yes:
		invite(cmd, "start %s. Each deletes the replicas under REMOVE when it ends", count(len(draft.Moves), "move"))
	case f.detach:
		cmd.PrintErrln("Started; follow it with `kctl cluster plan describe --wait`.")
	default:
		return followPlan(cmd, c, plan.ID, f.asJSON)
	}
	return nil
}

func (c *controllers) loadPlan(ctx context.Context, plan metadata.Plan, moves []metadata.PlannedMove) error {
	part := moveapi.Part{Plan: plan}
	for part.Moves = range slices.Chunk(moves, moveapi.MaxPartMoves) {
		if _, err := askController(ctx, c, moveapi.LoadPlan, part); err != nil {
			return err
		}
		part.First += len(part.Moves)
	}
	return nil
}

// reportDrained fails unless the brokers are empty, so that a script can go on to stop them.
func reportDrained(cmd *cobra.Command, status moveapi.Status, drains []metadata.BrokerID) (err error) {
	for _, b := range status.Brokers {
		switch {
		case !slices.Contains(drains, b.ID):
		case b.Replicas > 0:
			err = errors.Join(err, fmt.Errorf("broker %d still holds %s; wait for `kctl partition moves --wait`, and drain it again", b.ID, count(b.Replicas, "replica")))
		default:
			say(cmd.ErrOrStderr(), "Broker %d is empty. To retire it, stop it and run `kctl node remove %[1]d --yes`.", b.ID)
		}
	}
	return err
}

func planName(plan *metadata.Plan) string {
	switch ids := idList(convertIDs[int32](plan.Drains)); len(plan.Drains) {
	case 0:
		return "rebalance"
	case 1:
		return "drain of broker " + ids
	default:
		return "drain of brokers " + ids
	}
}

func convertIDs[To, From ~int32](from []From) []To {
	to := make([]To, 0, len(from))
	for _, id := range from {
		to = append(to, To(id))
	}
	return to
}
