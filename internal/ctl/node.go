package ctl

import (
	"cmp"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/kontiki-log/kontiki/internal/wire"
)

func nodeCommand() *cobra.Command {
	return noun("node", "List nodes, stop them safely, and drain and remove brokers",
		nodeListCommand(),
		nodeCheckStopCommand(),
		nodeMaintenanceCommand(),
		nodeAbandonCommand(),
		nodeCordonCommand(),
		nodeUncordonCommand(),
		nodeDrainCommand(),
		nodeRemoveCommand(),
	)
}

// onNode runs a command whose argument is a node's ID.
func (f *controllerFlags) onNode(do func(*cobra.Command, *controllers, int32) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		id, err := parseNodeID(args[0])
		if err != nil {
			return err
		}
		return f.withControllers(cmd.Context(), func(c *controllers) error { return do(cmd, c, id) })
	}
}

func nodeListCommand() *cobra.Command {
	var f controllerFlags
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List brokers and controllers with their states and stop leases",
		Long: `List brokers and controllers with their states and stop leases, and any unfinished roll.

A node is up, lagging, starting, stopping or down. IN-SYNC counts the ISRs that a broker is in, of the replicas that it holds.
LEADS counts the partitions that it leads, of those that prefer it. A * marks the active controller.`,
		Example: `  kctl node list
  kctl node list --json --bootstrap-controller c1:9093`,
		Args: operands(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return f.withControllers(cmd.Context(), func(c *controllers) error {
				nodes, err := c.nodes(cmd.Context())
				switch {
				case err != nil:
					return err
				case asJSON:
					return writeJSON(cmd.OutOrStdout(), nodes)
				}
				remarkOnLeases(cmd.ErrOrStderr(), nodes)
				return nodeTable(nodes).write(cmd.OutOrStdout())
			})
		},
	}
	f.addFlags(cmd)
	jsonFlag(cmd, &asJSON)
	return cmd
}

func nodeTable(nodes wire.Nodes) table {
	rows := table{{"NODE", "ROLE", "HOST", "RACK", "STATE", "IN-SYNC", "LEADS", "LEASE"}}
	for _, n := range nodes.Nodes {
		role, inSync, leads, lease := n.Role, absent, absent, absent
		if n.Role != "controller" {
			inSync, leads = fmt.Sprintf("%d/%d", n.InSync, n.Replicas), fmt.Sprintf("%d/%d", n.Leads, n.Preferred)
		}
		if n.Active {
			role += "*"
		}
		if n.Lease != nil {
			lease = n.Lease.Kind
		}
		rows = append(rows, []any{n.ID, role, n.Host, cmp.Or(n.Rack, absent), n.State, inSync, leads, lease})
	}
	return rows
}

func remarkOnLeases(w io.Writer, nodes wire.Nodes) {
	for _, n := range nodes.Nodes {
		if l := n.Lease; l != nil {
			say(w, "Node %d has had a stop lease since %s (%s); it waits for %s.", n.ID, formatTime(time.UnixMilli(l.SinceMillis)), l.Operator, awaits(l))
		}
	}
	if r := nodes.Roll; r != nil && r.Halted {
		say(w, "A roll by %s halted with %d of %s done; `kctl cluster roll` resumes it.", r.Operator, len(r.Done), count(len(nodes.Nodes), "node"))
	} else if r != nil {
		say(w, "A roll by %s has %d of %s done.", r.Operator, len(r.Done), count(len(nodes.Nodes), "node"))
	}
}

func awaits(l *wire.LeaseState) string { return cmp.Or(l.Awaits, "the controller to end the lease") }

// nodeChange is the JSON of a change to one node.
type nodeChange struct {
	Applied bool  `json:"applied"`
	Node    int32 `json:"node"`
}
