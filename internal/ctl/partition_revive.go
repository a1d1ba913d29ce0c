package ctl

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/wire"
)

// uncleanElection is a value of ElectLeadersRequest.ElectionType (KIP-460).
const uncleanElection = 1

// revival is the partitions that had no leader, and its JSON.
type revival struct {
	Applied    bool             `json:"applied"`
	Partitions []topicPartition `json:"partitions"`
}

func partitionReviveCommand() *cobra.Command {
	var conn connection
	var topics []string
	var yes, asJSON bool
	cmd := &cobra.Command{
		Use:   "revive --topic TOPIC",
		Short: "Give offline partitions a leader, at the cost of records",
		Long: `Hold an unclean election for those of the partitions that have no leader. The most complete replica that runs is elected,
even if it is empty, and the records that only other replicas hold are lost for good. Use it once those will not return.

Without --yes, kctl only lists the partitions.`,
		Example: `  kctl partition revive --topic orders
  kctl partition revive --topic orders:0,3 --yes`,
		Args: operands(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			chosen, err := parseSelection(topics)
			if err != nil {
				return err
			}
			r := revival{Partitions: []topicPartition{}}
			err = conn.withAdmin(cmd.Context(), func(ctx context.Context, a admin) error { return r.run(ctx, a, chosen, yes) })
			byTopic := map[string][]int32{}
			for _, p := range r.Partitions {
				byTopic[p.Topic] = append(byTopic[p.Topic], p.Partition)
			}
			if err == nil && !yes && len(r.Partitions) > 0 {
				defer invite(cmd, "elect leaders, and lose the records that they lack")
			}
			switch {
			case err != nil:
				return err
			case asJSON:
				return writeJSON(cmd.OutOrStdout(), r)
			case len(r.Partitions) == 0:
				say(cmd.OutOrStdout(), "Each of those partitions has a leader.")
			case r.Applied:
				say(cmd.OutOrStdout(), "Revived %s.", partitionList(byTopic))
			default:
				say(cmd.OutOrStdout(), "Offline: %s.", partitionList(byTopic))

			}
			return nil
		},
	}
	cmd.Flags().StringArrayVarP(&topics, "topic", "t", nil, "revive `TOPIC[:PARTITION,...]`; may be repeated")
	yesFlag(cmd, &yes, "elect, and accept the loss")
	demand(cmd, atLeastOne, "topic")
	jsonFlag(cmd, &asJSON)
	conn.addFlags(cmd, defaultTimeout)
	return cmd
}

func (r *revival) run(ctx context.Context, a admin, chosen selection, elect bool) error {
	topics, err := a.describeSelection(ctx, chosen)
	if err != nil {
		return err
	}
	req := kmsg.NewPtrElectLeadersRequest()
	req.ElectionType = uncleanElection
	for _, t := range topics {
		offline := kmsg.ElectLeadersRequestTopic{Topic: t.Name}
		for _, p := range t.Partitions {
			if p.Leader == nil {
				offline.Partitions = append(offline.Partitions, p.Partition)
				r.Partitions = append(r.Partitions, topicPartition{t.Name, p.Partition})
			}
		}
		req.Topics = append(req.Topics, offline)
	}
	if !elect || len(r.Partitions) == 0 {
		return nil
	}
	resp, err := req.RequestWith(ctx, a.raw)
	if err != nil {
		return err
	}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			switch err := wire.ErrorFor(p.ErrorCode, p.ErrorMessage); {
			case errors.Is(err, kerr.EligibleLeadersNotAvailable):
				return fmt.Errorf("%s-%d has no replica on a broker that runs and a disk that works; bring one back first", t.Topic, p.Partition)
			case err != nil && !errors.Is(err, kerr.ElectionNotNeeded):
				return fmt.Errorf("electing a leader for %s-%d: %w", t.Topic, p.Partition, err)
			}
		}
	}
	r.Applied = true
	return wire.ErrorFor(resp.ErrorCode, nil)
}
