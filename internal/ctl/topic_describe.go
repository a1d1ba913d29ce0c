package ctl

import (
	"cmp"
	"context"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

func topicDescribeCommand() *cobra.Command {
	var (
		conn   connection
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "describe [TOPIC...]",
		Short: "Show the settings, leaders, replicas and offsets of topics",
		Long: `Show the settings, leaders, replicas and offsets of the named topics, or of all.

Config lists the topic's own settings. ISR is the in-sync replicas, and ELR the replicas outside the ISR that may still
lead without loss. START is the first offset and END the one after the last committed record; both are "-" (null in
JSON) when the partition has no leader that answers.

A tiered topic has more columns, and "tiers" in JSON. LOCAL-START is the first offset on the leader's disk. LOCAL is the
bytes there and REMOTE those in the remote store; a segment may be in both. UPLOAD-LAG is the closed segments that wait.`,
		Example: `  kctl topic describe orders
  kctl topic describe --json`,
	}
	jsonFlag(cmd, &asJSON)
	conn.addFlags(cmd, defaultTimeout)

	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		return conn.withAdmin(cmd.Context(), func(ctx context.Context, a admin) error {
			topics, err := a.describeTopics(ctx, names...)
			if err != nil {
				return err
			}
			if err := a.loadConfigs(ctx, topics); err != nil {
				return err
			}
			a.settleFactors(ctx, topics, conn.patience()/2)
			a.loadTiers(ctx, topics, conn.patience())
			ctx, cancel := context.WithTimeout(ctx, conn.patience())
			defer cancel()
			a.loadOffsets(ctx, topics...)
			return writeEach(cmd.OutOrStdout(), topics, asJSON)
		})
	}
	return cmd
}

func settingList(values map[string]string) string {
	var settings []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		settings = append(settings, name+"="+values[name])
	}
	return strings.Join(settings, " ")
}

func (t *topicState) write(w io.Writer) error {
	headings, tiered := []any{"PARTITION", "LEADER", "EPOCH", "REPLICAS", "ISR", "ELR", "START", "END"}, t.isTiered()
	if tiered {
		headings = append(headings, tierHeadings...)
	}
	rows := table{
		{"Topic:", t.Name},
		{"ID:", t.ID},
		{"Config:", cmp.Or(settingList(t.Config), absent)},
		{},
		headings,
	}
	for _, p := range t.Partitions {
		row := []any{
			p.Partition, orAbsent(p.Leader), p.LeaderEpoch, idList(p.Replicas), idList(p.ISR), idList(p.ELR),
			orAbsent(p.StartOffset), orAbsent(p.EndOffset),
		}
		if tiered {
			row = append(row, p.Tiers.cells()...)
		}
		rows = append(rows, row)
	}
	return append(rows, t.tierTroubles()...).write(w)
}
