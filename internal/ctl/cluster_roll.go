package ctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

type rollFlags struct {
	controllerFlags
	command                              string
	nodeTimeout                          time.Duration
	dryRun, byRack, abandon, yes, asJSON bool
}

func clusterRollCommand() *cobra.Command {
	var f rollFlags
	cmd := &cobra.Command{
		Use:   "roll --exec CMD",
		Short: "Restart every node, one at a time",
		Long: `Restart every node, by running CMD in /bin/sh once for each, with KONTIKI_NODE_ID, KONTIKI_NODE_HOST and KONTIKI_NODE_ROLE in its
environment. The role is broker, controller, or broker,controller for a shared node.id, whose two processes CMD must both restart.
KONTIKI_NODE_PROGRAMS names the processes: kbroker, kcontroller, or both with a space between. CMD's output goes to standard error.

Controllers go first, the active one last, then brokers. Each node is checked and leased before CMD runs. It is done when a new
incarnation is back in every ISR and leads its share, or as a controller has caught up. The roll refuses while another node is down,
or another kctl is rolling. It halts if CMD fails or a node is not back in time. The cluster keeps its progress, so the same
command resumes it, from any machine.`,
		Example: `  kctl cluster roll --exec 'ssh "$KONTIKI_NODE_HOST" sudo systemctl restart $KONTIKI_NODE_PROGRAMS'
  kctl cluster roll --dry-run --by-rack
  kctl cluster roll --abandon --yes`,
		Args: operands(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.command, "exec", "", "restart one node with the shell command `CMD`")
	flags.DurationVar(&f.nodeTimeout, "node-timeout", defaultNodeTimeout, "give a node this `DURATION` from the start of CMD until it is back")
	flags.BoolVar(&f.dryRun, "dry-run", false, "show the steps and their risks, and restart nothing")
	flags.BoolVar(&f.byRack, "by-rack", false, "restart together as many of a rack's brokers as is safe")
	flags.BoolVar(&f.abandon, "abandon", false, "forget the unfinished roll, and end its leases")
	yesFlag(cmd, &f.yes, "confirm --abandon")
	jsonFlag(cmd, &f.asJSON)
	f.addFlags(cmd)
	demand(cmd, atMostOne, "abandon", "exec")
	demand(cmd, atMostOne, "abandon", "dry-run")
	return cmd
}

func (f *rollFlags) run(cmd *cobra.Command) error {
	if strings.TrimSpace(f.command) == "" && !f.dryRun && !f.abandon {
		return usageError(cmd, errors.New("pass --exec with the command that restarts a node"))
	}
	if err := checkNodeTimeout(f.nodeTimeout); err != nil {
		return err
	}
	return f.withControllers(cmd.Context(), func(c *controllers) error {
		r := &roller{rollFlags: f, cluster: c, cmd: cmd, runner: metadata.NewUUID()}
		switch {
		case f.abandon:
			return r.abandonRoll(cmd.Context())
		case f.dryRun:
			return r.showPlan(cmd.Context())
		}
		return r.roll(cmd.Context())
	})
}

// roller is one run of kctl cluster roll.
type roller struct {
	*rollFlags
	cluster *controllers
	cmd     *cobra.Command
	runner  metadata.UUID
}

func (r *roller) order(ctx context.Context, action wire.RollAction) (wire.RollReply, error) {
	return askController(ctx, r.cluster, wire.DriveRoll, wire.RollOrder{Action: action, Runner: r.runner, Operator: operatorName(), ByRack: r.byRack})
}

// report prints one event of the roll: as a line, or as an object that holds the line.
func (r *roller) report(event string, nodes []int32, format string, args ...any) {
	if !r.asJSON {
		say(r.cmd.OutOrStdout(), format, args...)
		return
	}
	// A roll must not halt for want of a reader.
	_ = writeJSON(r.cmd.OutOrStdout(), map[string]any{"event": event, "nodes": append([]int32{}, nodes...), "message": fmt.Sprintf(format, args...)})
}

func (r *roller) abandonRoll(ctx context.Context) error {
	outcome := func(applied bool, format string, args ...any) error {
		return writeOutcome(r.cmd, r.asJSON, map[string]any{"applied": applied}, format, args...)
	}
	nodes, err := r.cluster.nodes(ctx)
	switch {
	case err != nil:
		return err
	case nodes.Roll == nil:
		return outcome(false, "There is no unfinished roll.")
	case !r.yes:
		defer invite(r.cmd, "abandon the roll and its leases, after which another node may be stopped while one restarts")
		return outcome(false, "The roll by %s has %d of %s done.", nodes.Roll.Operator, len(nodes.Roll.Done), count(len(nodes.Nodes), "node"))
	}
	if _, err := r.order(ctx, wire.AbandonRoll); err != nil {
		return err
	}
	return outcome(true, "Abandoned the roll. The next one starts from the first node.")
}

// plannedStep is the JSON of a step in a dry run.
type plannedStep struct {
	Nodes    []wire.NodeState `json:"nodes"`
	Risks    []string         `json:"risks"`
	Warnings []string         `json:"warnings"`
}

func (r *roller) showPlan(ctx context.Context) error {
	plan, err := r.order(ctx, wire.PlanRoll)
	if err != nil {
		return err
	}
	nodes, err := r.cluster.nodes(ctx)
	if err != nil {
		return err
	}
	var halt error
	steps, rows := []plannedStep{}, table{{"STEP", "NODE", "ROLE", "HOST", "RACK"}}
	for i, step := range plan.Steps {
		planned := plannedStep{Risks: append([]string{}, step.Check.Risks...), Warnings: append([]string{}, step.Check.Warnings...)}
		for _, id := range step.Nodes {
			n := findNode(nodes, id)
			planned.Nodes, rows = append(planned.Nodes, n), append(rows, []any{i + 1, id, n.Role, n.Host, cmp.Or(n.Rack, absent)})
		}
		if steps = append(steps, planned); halt == nil && len(planned.Risks) > 0 {
			halt = fmt.Errorf("the roll would halt at step %d: %s", i+1, planned.Risks[0])
		}
	}
	if r.asJSON {
		return errors.Join(halt, writeJSON(r.cmd.OutOrStdout(), map[string]any{"applied": false, "steps": steps}))
	}
	remarkOnLeases(r.cmd.ErrOrStderr(), nodes)
	err = rows.write(r.cmd.OutOrStdout())
	for i, step := range plan.Steps {
		writeCheck(r.cmd.OutOrStdout(), fmt.Sprintf("step %d: ", i+1), step.Check)
	}
	return errors.Join(halt, err)
}
