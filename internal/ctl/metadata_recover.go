package ctl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/kontiki-log/kontiki/internal/restore"
	"github.com/kontiki-log/kontiki/internal/wire"
)

func metadataRecoverCommand() *cobra.Command {
	var (
		flags  controllerFlags
		req    restore.Recovery
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "recover --bootstrap-controller HOST:PORT [--broker ID,... --yes]",
		Short: "Finish a restore from the brokers' logs",
		Long: `Finish the restore that kctl metadata restore began. It waits, up to --timeout, until each --broker has reported its logs, and
shows how the result differs from the backup. With --yes it makes that the cluster's metadata, and waits for the brokers to serve again.

List every broker that has data, also those newer than the backup. One that is left out may hold acknowledged records that the others
lack: they are set aside when it returns, and not served.`,
		Example: `  kctl metadata recover --bootstrap-controller c1:9093
  kctl metadata recover --bootstrap-controller c1:9093 --broker 1,2,3,4 --yes`,
		Args: operands(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if req.Commit && len(req.Brokers) == 0 {
				return errors.New("--broker is missing: list every broker that has data, since the backup may not know them all")
			}
			return flags.withControllers(cmd.Context(), func(c *controllers) error {
				plan, err := c.awaitRecovery(cmd.Context(), req)
				if err != nil {
					return err
				}
				if req.Commit {
					if late := c.awaitBrokers(cmd.Context(), req.Brokers); len(late) > 0 {
						defer say(cmd.ErrOrStderr(), "Not serving yet: %s (%s). Watch `kctl cluster health`.", count(len(late), "broker"), idList(late))
					}
				}
				defer remarkOnRecovery(cmd, plan)
				if asJSON {
					return writeJSON(cmd.OutOrStdout(), struct {
						Applied bool `json:"applied"`
						restore.Plan
					}{req.Commit, plan})
				}
				return writeRecovery(cmd.OutOrStdout(), plan)
			})
		},
	}
	flags.addFlags(cmd)
	cmd.Flags().Int32SliceVar(&req.Brokers, "broker", nil, "the brokers to wait for, as `ID,...`")
	yesFlag(cmd, &req.Commit, "finish the restore")
	jsonFlag(cmd, &asJSON)
	return cmd
}

func (c *controllers) awaitRecovery(ctx context.Context, req restore.Recovery) (restore.Plan, error) {
	for deadline := time.Now().Add(c.conn.timeout); ; {
		plan, err := askController(ctx, c, restore.Recover, req)
		if err != nil || len(plan.Awaited) == 0 {
			return plan, err
		}
		if time.Now().After(deadline) || !pause(ctx) {
			return plan, fmt.Errorf("nothing was changed, as %s did not report (%s); start kbroker there and check that it names these controllers, "+
				"raise --timeout if it is recovering, or leave it out if it is gone", count(len(plan.Awaited), "broker"), idList(plan.Awaited))
		}
	}
}

// awaitBrokers waits for the brokers to restart themselves, so that the operator's next command finds them.
// It returns those that are late, which is no failure: the restore has been committed.
func (c *controllers) awaitBrokers(ctx context.Context, ids []int32) (late []int32) {
	ctx, cancel := context.WithTimeout(ctx, c.conn.patience())
	defer cancel()
	for late = slices.Clone(ids); ; {
		if all, err := c.nodes(ctx); err == nil {
			late = slices.DeleteFunc(late, func(id int32) bool {
				return slices.ContainsFunc(all.Nodes, func(n wire.NodeState) bool { return n.ID == id && n.State == wire.NodeUp })
			})
		}
		if len(late) == 0 || !pause(ctx) {
			return late
		}
	}
}

var changeMeanings = map[restore.ChangeKind]string{
	restore.Adopted:    "newer than the backup, so its settings are unknown",
	restore.Superseded: "a newer topic has its name; any logs of this one are set aside",
	restore.Dropped:    "no broker holds it, so it was deleted",
	restore.Grown:      "newer than the backup",
	restore.Moved:      "on other brokers than in the backup",
	restore.Incomplete: "an absent broker may hold more",
	restore.Offline:    "no log was reported; they wait for absent brokers",
	restore.Lost:       "no log was reported; they start empty",
}

func writeRecovery(w io.Writer, plan restore.Plan) error {
	if len(plan.Reported) == 0 {
		return nil
	}
	say(w, "Reported: %s (%s).", count(len(plan.Reported), "broker"), idList(plan.Reported))
	if len(plan.Absent) > 0 {
		say(w, "Absent: %s of the backup (%s).", count(len(plan.Absent), "broker"), idList(plan.Absent))
	}
	say(w, "Generation %d has %s with %s.", plan.Generation, count(plan.Topics, "topic"), count(plan.Partitions, "partition"))
	if len(plan.Changes) == 0 {
		return nil
	}
	rows := table{{"TOPIC", "PARTITIONS", "CHANGE", "WHY"}}
	for _, change := range plan.Changes {
		rows = append(rows, []any{change.Topic, change.Partitions, change.Kind, changeMeanings[change.Kind]})
	}
	return rows.write(w)
}

func remarkOnRecovery(cmd *cobra.Command, plan restore.Plan) {
	switch w := cmd.ErrOrStderr(); {
	case plan.Finished:
		say(w, "The restore of generation %d is finished. Retention and compaction wait for `kctl metadata confirm`.", plan.Generation)
	case len(plan.Reported) == 0:
		say(w, "No broker has reported yet. Start them, and check that they name these controllers.")
	default:
		invite(cmd, "finish the restore for good, with --broker naming every broker that has data")
	}
}
