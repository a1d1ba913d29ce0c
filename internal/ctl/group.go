package ctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/wire"
)

var (
	groupStates = []string{"Stable", "Empty", "PreparingRebalance", "CompletingRebalance", "Assigning", "Reconciling", "Dead"}
	groupTypes  = []string{classicGroup, consumerGroup}
)

func groupCommand() *cobra.Command {
	cmd := noun("group", "List, describe and delete consumer groups, and reset their offsets",
		groupListCommand(), groupDescribeCommand(), groupResetCommand(), groupDeleteCommand())
	cmd.Aliases = []string{"groups"}
	return cmd
}

func groupListCommand() *cobra.Command {
	var (
		conn          connection
		states, types []string
		asJSON        bool
	)
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List groups",
		Long: `List groups.

TYPE is the protocol by which members join: classic, or consumer (KIP-848). PROTOCOL-TYPE is what they do, such as
consumer or connect. If some groups have no coordinator, kctl lists the rest and fails.`,
		Example: `  kctl group list
  kctl group list --state empty --type classic --json | jq -r '.[].name'`,
		Args: operands(0, 0),
	}
	cmd.Flags().StringSliceVar(&states, "state", nil, "only the groups in these states, as `STATE,...`: "+alternatives(groupStates))
	cmd.Flags().StringSliceVar(&types, "type", nil, "only the groups of these types, as `TYPE,...`: "+alternatives(groupTypes))
	jsonFlag(cmd, &asJSON)
	conn.addFlags(cmd, defaultTimeout)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := cmp.Or(chooseEach("state", states, groupStates), chooseEach("type", types, groupTypes)); err != nil {
			return err
		}
		return conn.withAdmin(cmd.Context(), func(ctx context.Context, a admin) error {
			groups, incomplete := a.listGroups(ctx, states, types)
			if asJSON {
				return errors.Join(incomplete, writeJSON(cmd.OutOrStdout(), groups))
			}
			rows := table{{"GROUP", "TYPE", "PROTOCOL-TYPE", "STATE"}}
			for _, g := range groups {
				rows = append(rows, []any{g.Name, g.Type, cmp.Or(g.ProtocolType, absent), g.State})
			}
			return errors.Join(incomplete, rows.write(cmd.OutOrStdout()))
		})
	}
	return cmd
}

func groupDeleteCommand() *cobra.Command {
	var (
		f     deletionFlags
		topic string
	)
	cmd := &cobra.Command{
		Use:   "delete GROUP...",
		Short: "Delete groups, or their offsets for one topic",
		Long: `Delete groups and their committed offsets. A group must have no members. Without --yes, kctl only checks.

With --topic the group stays and loses only its offsets for that topic, to which no member may be subscribed.`,
		Example: `  kctl group delete billing --yes
  kctl group delete billing --topic orders:0,1 --yes`,
		Args: operands(1, math.MaxInt),
	}
	cmd.Flags().StringVarP(&topic, "topic", "t", "", "delete only the offsets for this `TOPIC[:PARTITION,...]`")
	f.addFlags(cmd, "succeed if a group, or with --topic its offsets, do not exist")

	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		d := deletion{what: "group", loss: "the record of what was consumed", absent: []error{kerr.GroupIDNotFound, errNoOffsets}}
		remove := admin.deleteGroup
		d.check = admin.checkGroupEmpty
		if cmd.Flags().Changed("topic") {
			chosen, err := parseSelection([]string{topic})
			if err != nil {
				return err
			}
			remove = func(a admin, ctx context.Context, name string) error { return a.deleteOffsets(ctx, name, chosen) }
			d.check = func(a admin, ctx context.Context, name string) error {
				_, err := a.findOffsets(ctx, name, chosen)
				return err
			}
			d.what = "the offsets for " + topic + " of group"
		}
		d.remove = func(a admin, ctx context.Context, name string) error {
			if _, err := a.findCoordinator(ctx, name); err != nil {
				return err
			}
			return remove(a, ctx, name)
		}
		return f.run(cmd, d, names)
	}
	return cmd
}

func (a admin) checkGroupEmpty(ctx context.Context, name string) error {
	g, err := a.describeGroup(ctx, name)
	if err == nil && len(g.Members) > 0 {
		return groupError(name, kerr.NonEmptyGroup)
	}
	return err
}

func (a admin) deleteGroup(ctx context.Context, name string) error {
	err := ofGroups.outwait(ctx, func() error {
		deleted, err := a.DeleteGroup(ctx, name)
		if deleted.Err != nil {
			return wire.ErrorFor(wire.Code(deleted.Err), &deleted.ErrMessage)
		}
		return err
	})
	if err != nil {
		return groupError(name, err)
	}
	return nil
}

var errNoOffsets = errors.New("no committed offsets")

// findOffsets returns those of the chosen partitions that the group has an offset for, and fails if there is none.
func (a admin) findOffsets(ctx context.Context, name string, chosen selection) (kadm.TopicsSet, error) {
	g, err := a.describeGroup(ctx, name)
	if err != nil {
		return nil, err
	}
	var doomed kadm.TopicsSet
	for _, p := range g.Partitions {
		if p.CommittedOffset != nil && chosen.has(p.topicPartition) {
			doomed.Add(p.Topic, p.Partition)
		}
	}
	if len(doomed) == 0 {
		return nil, fmt.Errorf("group %q has %w for %s; see `kctl group describe`", name, errNoOffsets, partitionList(chosen))
	}
	return doomed, nil
}

// deleteOffsets deletes the group's offsets for the chosen partitions of one topic.
func (a admin) deleteOffsets(ctx context.Context, name string, chosen selection) error {
	doomed, err := a.findOffsets(ctx, name, chosen)
	if err != nil {
		return err
	}
	err = ofGroups.outwait(ctx, func() error {
		responses, err := a.DeleteOffsets(ctx, name, doomed)
		responses.EachError(func(_ string, _ int32, refusal error) { err = refusal })
		return err
	})
	switch {
	case errors.Is(err, kerr.GroupSubscribedToTopic):
		return fmt.Errorf("group %q has live members that are subscribed to topic %q; stop them first", name, doomed.Topics()[0])
	case err != nil:
		return groupError(name, err)
	}
	return nil
}
