package ctl

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/kontiki-log/kontiki/internal/history"
)

func metadataLogCommand() *cobra.Command {
	var (
		flags   controllerFlags
		filters historyFilters
		asJSON  bool
	)
	cmd := &cobra.Command{
		Use:   "log",
		Short: "Show recent changes to the cluster, with their time and cause",
		Long: `Show the controller's recent decisions, oldest first: when, why, and what each changed. Filters add up. The controllers
keep the last 2 MiB of this, some ten thousand decisions, through restarts and failovers.

A TIME is an age, as in 90m or 7d, or a date and time with its zone, as in 2026-03-01T09:00:00Z.`,
		Example: `  kctl metadata log --topic orders --partition 3
  kctl metadata log --node 2 --since 1h
  kctl metadata log --since 2026-03-01T09:00:00Z --until 2026-03-01T09:05:00Z --limit 0 --json`,
		Args: operands(0, 0),
	}
	flags.addFlags(cmd)
	filters.addFlags(cmd)
	jsonFlag(cmd, &asJSON)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		query, err := filters.query(cmd)
		if err != nil {
			return err
		}
		return flags.withControllers(cmd.Context(), func(c *controllers) error {
			page, err := askController(cmd.Context(), c, history.Read, query)
			switch {
			case err != nil:
				return err
			case asJSON:
				return writeJSON(cmd.OutOrStdout(), page)
			case page.More:
				cmd.PrintErrf("Showing the last %s; raise --limit for earlier ones.\n", count(len(page.Events), "decision"))
			case len(page.Events) == 0:
				cmd.PrintErrf("No change matches; the log goes back to %s.\n", formatTime(time.UnixMilli(page.KeptSinceMillis)))
			}
			return writeEvents(cmd.OutOrStdout(), page.Events)
		})
	}
	return cmd
}

type historyFilters struct {
	topic, since, until string
	partition, node     int32
	limit               int
}

func (f *historyFilters) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&f.topic, "topic", "t", "", "only changes to this `TOPIC`, which may have been deleted")
	cmd.Flags().Int32VarP(&f.partition, "partition", "p", 0, "only changes to this `PARTITION` of --topic")
	cmd.Flags().Int32Var(&f.node, "node", 0, "only changes to the node with this `ID`, or to its part in a partition")
	cmd.Flags().StringVar(&f.since, "since", "", "only changes at or after a `TIME`")
	cmd.Flags().StringVar(&f.until, "until", "", "only changes at or before a `TIME`")
	cmd.Flags().IntVar(&f.limit, "limit", 50, "show the last `N` decisions that match, or 0 for all")
}

func (f *historyFilters) query(cmd *cobra.Command) (q history.Query, err error) {
	changed := cmd.Flags().Changed
	switch {
	case f.limit < 0 || f.partition < 0 || f.node < 0:
		return q, errors.New("--limit, --partition and --node take a number from 0")
	case f.topic == "" && (changed("topic") || changed("partition")):
		return q, errors.New("give the topic's name with --topic")
	}
	q.Topic, q.Limit = f.topic, f.limit
	if changed("partition") {
		q.Partition = &f.partition
	}
	if changed("node") {
		q.Node = &f.node
	}
	if q.SinceMillis, err = pastMillis(cmd, "since", f.since); err != nil {
		return q, err
	}
	if q.UntilMillis, err = pastMillis(cmd, "until", f.until); err != nil {
		return q, err
	}
	if changed("since") && changed("until") && *q.SinceMillis > *q.UntilMillis {
		return q, fmt.Errorf("--since %q is later than --until %q", f.since, f.until)
	}
	return q, nil
}

// pastMillis reads an age or a moment, and is nil if the flag was not given.
func pastMillis(cmd *cobra.Command, flag, text string) (*int64, error) {
	if !cmd.Flags().Changed(flag) {
		return nil, nil
	}
	if age, err := parseAge(text); err == nil {
		return new(time.Now().Add(-age).UnixMilli()), nil
	}
	t, err := parseDatetime(text)
	if err != nil {
		return nil, fmt.Errorf("--%s %q: want an age such as 90m or 7d, or a date, a time and a zone, as in 2026-03-01T09:00:00Z", flag, text)
	}
	return new(t.UnixMilli()), nil
}

func writeEvents(w io.Writer, events []history.Event) error {
	out := bufio.NewWriter(w)
	for _, e := range events {
		fmt.Fprintf(out, "%s  %s\n", formatTime(e.Time()), printable(e.Cause))
		for _, c := range e.Changes {
			fmt.Fprintf(out, "    %s\n", printable(c.String()))
		}
		if e.Truncated {
			fmt.Fprintln(out, "    and more changes than the log has room for")
		}
	}
	return out.Flush()
}
