package ctl

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/wire"
)

func nodeRemoveCommand() *cobra.Command {
	var conn connection
	var yes, asJSON bool
	cmd := &cobra.Command{
		Use:   "remove ID",
		Short: "Unregister a broker that is stopped and empty",
		Long: `Make the cluster forget a broker and its settings, so that no new partition is placed on it. A broker that is live or
holds replicas is refused. Without --yes, kctl only checks. If the broker is started again, it registers as a new one.`,
		Example: `  kctl node remove 4 --yes`,
		Args:    operands(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			id, err := parseNodeID(args[0])
			if err != nil {
				return err
			}
			return conn.withAdmin(cmd.Context(), func(ctx context.Context, a admin) error {
				if err := a.checkRemovable(ctx, id); err != nil {
					return err
				}
				if !yes {
					defer invite(cmd, "unregister it")
					return writeOutcome(cmd, asJSON, nodeChange{false, id}, "Broker %d is stopped and empty.", id)
				}
				resp, err := (&kmsg.UnregisterBrokerRequest{BrokerID: id}).RequestWith(ctx, a.raw)
				if err == nil {
					err = wire.ErrorFor(resp.ErrorCode, resp.ErrorMessage)
				}
				if err != nil {
					return err
				}
				return writeOutcome(cmd, asJSON, nodeChange{true, id}, "Removed broker %d.", id)
			})
		},
	}
	yesFlag(cmd, &yes, "unregister the broker")
	jsonFlag(cmd, &asJSON)
	conn.addFlags(cmd, defaultTimeout)
	return cmd
}

// checkRemovable says in advance, and with names, what the controller would refuse.
func (a admin) checkRemovable(ctx context.Context, id int32) error {
	live, err := a.registeredBrokers(ctx)
	if err != nil {
		return err
	}
	if err := checkRegistered(live, id); err != nil {
		return fmt.Errorf("%w; for a controller, use `kctl quorum remove`", err)
	}
	topics, err := a.describeTopics(ctx)
	if err != nil {
		return err
	}
	held, total := map[string][]int32{}, 0
	for _, t := range topics {
		for _, p := range t.Partitions {
			if slices.Contains(p.Replicas, id) {
				held[t.Name], total = append(held[t.Name], p.Partition), total+1
			}
		}
	}
	switch {
	case total > 0:
		return fmt.Errorf("broker %d holds %s; move them away with `kctl node drain %[1]d`: %.500[3]s", id, count(total, "replica"), partitionList(held))
	case live[id]:
		return fmt.Errorf("broker %d is live; stop it first", id)
	}
	return nil
}
