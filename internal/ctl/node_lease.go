package ctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/wire"
)

const defaultNodeTimeout = 10 * time.Minute

// operatorName tells other operators who holds a lease.
func operatorName() string {
	host, _ := os.Hostname() // The user's name alone is still of use.
	return cmp.Or(os.Getenv("SUDO_USER"), os.Getenv("USER"), "kctl") + "@" + host
}

func (c *controllers) changeLease(ctx context.Context, action wire.LeaseAction, id int32) (wire.StopCheck, error) {
	return askController(ctx, c, wire.ChangeLease, wire.LeaseChange{Action: action, Node: id, Operator: operatorName()})
}

// findNode returns a node that is down and has no role if the cluster has none with that ID.
func findNode(nodes wire.Nodes, id int32) wire.NodeState {
	if i := slices.IndexFunc(nodes.Nodes, func(n wire.NodeState) bool { return n.ID == id }); i >= 0 {
		return nodes.Nodes[i]
	}
	return wire.NodeState{ID: id, State: wire.NodeDown}
}

// awaitNodes polls until missing returns nothing, and tells progress when its answer
// changes. It outlasts a lack of controllers, since the node may be the only one.
func (c *controllers) awaitNodes(ctx context.Context, missing func(wire.Nodes) (string, error), progress func(string)) error {
	last := "a controller to answer"
	var told time.Time
	for said := ""; ; {
		nodes, err := c.nodes(ctx)
		switch {
		case err == nil:
			if last, err = missing(nodes); last == "" || err != nil {
				return err
			}
		case ctx.Err() != nil || expired(ctx):
		case errors.Is(err, kerr.RequestTimedOut):
			last = "a controller to answer"
		default:
			return err
		}
		if last != said && time.Since(told) >= time.Second {
			progress(last)
			said, told = last, time.Now()
		}
		if !pause(ctx) {
			return fmt.Errorf("%w, still waiting for %s", context.Cause(ctx), last)
		}
	}
}

func checkNodeTimeout(limit time.Duration) error {
	if limit < time.Second {
		return fmt.Errorf("--node-timeout %v: the least is 1s", limit)
	}
	return nil
}

func withNodeTimeout(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, limit, fmt.Errorf("--node-timeout %v has passed", limit))
}

func nodeMaintenanceCommand() *cobra.Command {
	return noun("maintenance", "Take a node out of service for a while", maintenanceBeginCommand(), maintenanceEndCommand())
}

func maintenanceBeginCommand() *cobra.Command {
	var f controllerFlags
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "begin ID",
		Short: "Take a stop lease on a node and keep leaders off it",
		Long: `Check that the node is safe to stop and take a stop lease on it, in one decision. Until "kctl node maintenance end", through
any number of restarts, it counts as down and leads only partitions that no other replica can lead. It still replicates while it runs.

One broker and one controller may be in maintenance at a time, and none while a roll runs or holds a lease. A repeat checks again and changes nothing.`,
		Example: "  kctl node maintenance begin 2",
		Args:    operands(1, 1),
		RunE: f.onNode(func(cmd *cobra.Command, c *controllers, id int32) error {
			check, err := c.changeLease(cmd.Context(), wire.BeginMaintenance, id)
			if err != nil {
				return err
			}
			return reportStop(cmd.OutOrStdout(), id, check, asJSON,
				fmt.Sprintf("Node %d is in maintenance and safe to stop. Afterwards, run `kctl node maintenance end %d`.", id, id))
		}),
	}
	f.addFlags(cmd)
	jsonFlag(cmd, &asJSON)
	return cmd
}

func maintenanceEndCommand() *cobra.Command {
	var f controllerFlags
	var limit time.Duration
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "end ID",
		Short: "End maintenance, and wait until the node is back",
		Long: `End maintenance, and wait until the node is back in every ISR and leads its share again, or as a controller has caught up.
Its stop lease ends then, even if kctl has given up waiting. A repeat only waits.`,
		Example: `  kctl node maintenance end 2
  kctl node maintenance end 2 --node-timeout 1h`,
		Args:    operands(1, 1),
		PreRunE: func(*cobra.Command, []string) error { return checkNodeTimeout(limit) },
		RunE: f.onNode(func(cmd *cobra.Command, c *controllers, id int32) error {
			if err := endMaintenance(cmd, c, id, limit); err != nil {
				return err
			}
			return writeOutcome(cmd, asJSON, nodeChange{true, id}, "Node %d is back in service.", id)
		}),
	}
	f.addFlags(cmd)
	jsonFlag(cmd, &asJSON)
	cmd.Flags().DurationVar(&limit, "node-timeout", defaultNodeTimeout, "wait this `DURATION` for the node to be back")
	return cmd
}

func endMaintenance(cmd *cobra.Command, c *controllers, id int32, limit time.Duration) error {
	if _, err := c.changeLease(cmd.Context(), wire.EndMaintenance, id); err != nil {
		return err
	}
	ctx, cancel := withNodeTimeout(cmd.Context(), limit)
	defer cancel()
	err := c.awaitNodes(ctx, func(nodes wire.Nodes) (string, error) {
		if n := findNode(nodes, id); n.Lease != nil && n.Lease.Kind == wire.LeaseReturning {
			return awaits(n.Lease), nil
		} else if n.State != wire.NodeUp {
			return "the node, which is " + n.State, nil
		}
		return "", nil
	}, func(what string) { say(cmd.ErrOrStderr(), "Waiting for %s.", what) })
	if err != nil {
		return fmt.Errorf("maintenance has ended, but node %d is not back: %w; it counts as down until it is", id, err)
	}
	return nil
}

func nodeAbandonCommand() *cobra.Command {
	var f controllerFlags
	var yes, asJSON bool
	cmd := &cobra.Command{
		Use:   "abandon ID",
		Short: "End a stop lease without waiting for its node",
		Long: `End a stop lease without waiting for its node. Whoever took the lease may still stop the node, and other stops are
then granted as if it would stay up. Without --yes, kctl only shows the lease.`,
		Example: "  kctl node abandon 2 --yes",
		Args:    operands(1, 1),
		RunE:    f.onNode(func(cmd *cobra.Command, c *controllers, id int32) error { return abandonLease(cmd, c, id, yes, asJSON) }),
	}
	f.addFlags(cmd)
	yesFlag(cmd, &yes, "end the lease")
	jsonFlag(cmd, &asJSON)
	return cmd
}

func abandonLease(cmd *cobra.Command, c *controllers, id int32, yes, asJSON bool) error {
	nodes, err := c.nodes(cmd.Context())
	if err != nil {
		return err
	}
	n := findNode(nodes, id)
	switch {
	case n.Role == "":
		return fmt.Errorf("the cluster has no node %d; see `kctl node list`", id)
	case n.Lease == nil:
		return writeOutcome(cmd, asJSON, nodeChange{false, id}, "Node %d has no stop lease.", id)
	case !yes:
		defer invite(cmd, "end the lease, after which another node may be stopped while this one is")
		return writeOutcome(cmd, asJSON, nodeChange{false, id}, "Node %d has a stop lease (%s, by %s).", id, n.Lease.Kind, n.Lease.Operator)
	}
	if _, err := c.changeLease(cmd.Context(), wire.AbandonLease, id); err != nil {
		return err
	}
	return writeOutcome(cmd, asJSON, nodeChange{true, id}, "Abandoned the stop lease on node %d.", id)
}
