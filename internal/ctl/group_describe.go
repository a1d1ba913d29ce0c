package ctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/spf13/cobra"
)

func groupDescribeCommand() *cobra.Command {
	var (
		conn   connection
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "describe [GROUP...]",
		Short: "Show the members, offsets and lag of groups",
		Long: `Show the state, members, committed offsets and lag of the named groups, or of all.

LAG is END less COMMITTED. It is "-" where the group has committed nothing, and such a partition adds nothing to the
total. Where a partition has no leader that answers, END, LAG and the total are "unknown". Both are null in JSON.
Transaction markers take offsets and so count, but LAG is 0 where nothing else is left, up to 64 of them.

ASSIGNMENT is the partitions that a member holds, followed by those it is moving to if they differ. It is "opaque" for
members that are not consumers, such as Connect's workers.`,
		Example: `  kctl group describe billing
  kctl group describe --json | jq '.[] | {name, totalLag}'`,
	}
	jsonFlag(cmd, &asJSON)
	conn.addFlags(cmd, defaultTimeout)

	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		return conn.withAdmin(cmd.Context(), func(ctx context.Context, a admin) error {
			groups, err := a.describeGroups(ctx, names, conn.patience())
			return errors.Join(err, writeEach(cmd.OutOrStdout(), groups, asJSON))
		})
	}
	return cmd
}

func (g *groupState) write(w io.Writer) error {
	protocol := cmp.Or(g.ProtocolType, absent)
	if g.Protocol != "" {
		protocol += " (" + g.Protocol + ")"
	}
	known, silent := g.sumLag()
	total := fmt.Sprint(known)
	if silent > 0 {
		total = fmt.Sprintf("%s (at least %d; no leader answered for %s)", unknown, known, count(silent, "partition"))
	}
	rows := table{
		{"Group:", g.Name},
		{"Type:", g.Type},
		{"State:", g.State},
		{"Protocol:", protocol},
		{"Coordinator:", fmt.Sprintf("broker %d at %s", g.Coordinator.ID, g.Coordinator.Address)},
		{"Members:", len(g.Members)},
		{"Total lag:", total},
	}
	if len(g.Members) > 0 {
		rows = append(rows, nil, []any{"MEMBER", "INSTANCE-ID", "CLIENT-ID", "HOST", "ASSIGNMENT"})
	}
	for _, m := range g.Members {
		rows = append(rows, []any{m.ID, orAbsent(m.InstanceID), cmp.Or(m.ClientID, absent), m.Host, m.assignmentCell()})
	}
	if len(g.Partitions) > 0 {
		rows = append(rows, nil, []any{"TOPIC", "PARTITION", "COMMITTED", "END", "LAG", "MEMBER"})
	}
	for _, p := range g.Partitions {
		end, lag := orAbsent(p.EndOffset), orAbsent(p.Lag)
		if p.EndOffset == nil {
			end, lag = unknown, unknown
		}
		rows = append(rows, []any{p.Topic, p.Partition, orAbsent(p.CommittedOffset), end, lag, orAbsent(p.Member)})
	}
	return rows.write(w)
}

func (m groupMember) assignmentCell() string {
	switch {
	case m.Assignment == nil:
		return "opaque"
	case m.Target != nil && !maps.EqualFunc(m.Assignment, m.Target, slices.Equal):
		return partitionList(m.Assignment) + " -> " + partitionList(m.Target)
	}
	return partitionList(m.Assignment)
}
