package ctl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

type trimFlags struct {
	proposalFlags
	partitions []int32
	toOffset   int64
	moment     momentFlags
	toEnd      bool
}

func topicTrimCommand() *cobra.Command {
	var f trimFlags
	cmd := &cobra.Command{
		Use:   "trim TOPIC TARGET",
		Short: "Delete a topic's oldest records",
		Long: `Delete for good a topic's records up to a target, which becomes the start of the log. Those in a remote store go too.

TARGET is one of --to-offset, --to-datetime, --by-duration and --to-end. Without --yes, kctl shows what would go and
deletes nothing. DELETE counts offsets, so compaction may have left fewer records than that.`,
		Example: `  kctl topic trim orders --by-duration 7d
  kctl topic trim orders --partition 3 --to-offset 1200 --yes
  kctl topic trim orders --to-end --yes`,
		Args: operands(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error { return f.run(cmd, args[0]) },
	}
	flags := cmd.Flags()
	flags.Int32SliceVarP(&f.partitions, "partition", "p", nil, "trim these alone, as `PARTITION,...`")
	flags.Int64Var(&f.toOffset, "to-offset", 0, "to this `OFFSET`, whose record is kept")
	f.moment.addFlags(cmd)
	flags.BoolVarP(&f.toEnd, "to-end", "e", false, "to the end: every record")
	f.addFlags(cmd, "delete the records")
	return cmd
}

func (f *trimFlags) run(cmd *cobra.Command, topic string) (err error) {
	if _, err := oneFlagOf(cmd, "to-offset", "to-datetime", "by-duration", "to-end"); err != nil {
		return err
	}
	r := trimRequest{topic: topic, partitions: f.partitions}
	if cmd.Flags().Changed("to-offset") {
		if r.offset = &f.toOffset; f.toOffset < 0 {
			return fmt.Errorf("--to-offset %d: want a number from 0; --to-end deletes every record", f.toOffset)
		}
	}
	if r.at, err = f.moment.parse(cmd); err != nil {
		return err
	}
	draft := func(ctx context.Context, a admin) (*trimPlan, error) { return a.planTrim(ctx, r, f.conn.timeout) }
	return propose(cmd, &f.proposalFlags, draft, admin.applyTrim)
}

// trimRequest deletes up to a time, or else an offset, or else the end.
type trimRequest struct {
	topic      string
	partitions []int32 // If nil, all.
	at         *time.Time
	offset     *int64
}

// trimPlan is what a trim does, and its JSON.
type trimPlan struct {
	Topic      string          `json:"topic"`
	Applied    bool            `json:"applied"`
	Partitions []partitionTrim `json:"partitions"`
}

type partitionTrim struct {
	Partition      int32 `json:"partition"`
	StartOffset    int64 `json:"startOffset"`
	NewStartOffset int64 `json:"newStartOffset"`
	EndOffset      int64 `json:"endOffset"`
}

func (a admin) planTrim(ctx context.Context, r trimRequest, timeout time.Duration) (*trimPlan, error) {
	topics, err := a.locate(ctx, selection{r.topic: r.partitions}, timeout)
	if err != nil {
		return nil, err
	}
	if err := a.checkTrimmable(ctx, r.topic); err != nil {
		return nil, err
	}
	partitions := topics[0].Partitions
	if r.offset != nil && r.partitions == nil && len(partitions) > 1 {
		return nil, fmt.Errorf("--to-offset %d needs --partition, since topic %q has %d partitions", *r.offset, r.topic, len(partitions))
	}
	var timed map[topicPartition]int64
	if r.at != nil {
		if timed, err = a.offsetsAt(ctx, topics, *r.at, timeout); err != nil {
			return nil, err
		}
	}
	plan := &trimPlan{Topic: r.topic}
	for _, p := range partitions {
		start, end := *p.StartOffset, *p.EndOffset
		target := end
		if offset, ok := timed[topicPartition{r.topic, p.Partition}]; ok && offset != noOffset {
			target = min(offset, end)
		} else if r.offset != nil {
			target = *r.offset
		}
		if target > end { // More likely a slip than a wish to lose everything.
			return nil, fmt.Errorf("--to-offset %d is past partition %d of topic %q, which ends at %d; --to-end deletes every record",
				target, p.Partition, r.topic, end)
		}
		plan.Partitions = append(plan.Partitions, partitionTrim{p.Partition, start, max(target, start), end})
	}
	return plan, nil
}

// checkTrimmable keeps a preview from promising what the brokers would refuse, and without saying why.
func (a admin) checkTrimmable(ctx context.Context, topic string) error {
	policy, err := a.topicSetting(ctx, topic, "cleanup.policy")
	if errors.Is(err, errHidden) {
		return nil
	}
	if err == nil && strings.Contains(policy, "compact") && !strings.Contains(policy, "delete") {
		return fmt.Errorf("topic %q has cleanup.policy=%s, which keeps each key's latest record; only with compact,delete can it be trimmed", topic, policy)
	}
	return err
}

func (a admin) applyTrim(ctx context.Context, plan *trimPlan) error {
	var offsets kadm.Offsets
	for _, p := range plan.Partitions {
		if p.NewStartOffset > p.StartOffset {
			offsets.AddOffset(plan.Topic, p.Partition, p.NewStartOffset, -1)
		}
	}
	responses, cause := a.DeleteRecords(ctx, offsets)
	var failed []int32
	for _, o := range offsets.Sorted() {
		r, answered := responses.Lookup(o.Topic, o.Partition)
		if r.Err != nil {
			cause = r.Err
		}
		if !answered || r.Err != nil {
			failed = append(failed, o.Partition)
		}
	}
	if plan.Applied = len(failed) == 0; plan.Applied {
		return nil
	}
	why := "no answer"
	switch {
	case errors.Is(cause, kerr.RequestTimedOut):
		why = "not every replica confirmed in time"
	case cause != nil:
		why = plainCause(cause)
	}
	return fmt.Errorf("topic %q: trimmed %d of %s, but perhaps not partition %s (%s); see `kctl topic describe %[1]s`",
		plan.Topic, len(offsets[plan.Topic])-len(failed), count(len(offsets[plan.Topic]), "partition"), idList(failed), why)
}

func (plan *trimPlan) records() (n int64) {
	for _, p := range plan.Partitions {
		n += p.NewStartOffset - p.StartOffset
	}
	return n
}

func (plan *trimPlan) write(w io.Writer) error {
	rows := table{{"PARTITION", "START", "NEW-START", "END", "DELETE"}}
	for _, p := range plan.Partitions {
		rows = append(rows, []any{p.Partition, p.StartOffset, p.NewStartOffset, p.EndOffset, p.NewStartOffset - p.StartOffset})
	}
	if plan.Applied {
		rows = append(rows, nil, []any{fmt.Sprintf("Deleted %s from topic %s.", count(plan.records(), "record"), plan.Topic)})
	}
	return rows.write(w)
}

func (plan *trimPlan) invitation() string {
	return fmt.Sprintf("delete %s for good", count(plan.records(), "record"))
}
