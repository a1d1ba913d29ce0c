package ctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

type resetFlags struct {
	proposalFlags
	topics               []string
	allTopics            bool
	toEarliest, toLatest bool
	toOffset, shiftBy    int64
	moment               momentFlags
}

func groupResetCommand() *cobra.Command {
	var f resetFlags
	cmd := &cobra.Command{
		Use:   "reset-offsets GROUP (--topic TOPIC | --all-topics) TARGET",
		Short: "Move a group's committed offsets",
		Long: `Move a group's committed offsets, so that it reads records again or skips them.

TARGET is one of --to-earliest, --to-latest, --to-offset, --to-datetime, --by-duration and --shift-by. A target outside a
partition's log is moved to the nearer end, with a note. Without --yes, kctl shows the current and the new offsets and
changes nothing. The group must have no members; one that does not exist is created.`,
		Example: `  kctl group reset-offsets billing --topic orders --to-earliest
  kctl group reset-offsets billing --all-topics --to-datetime 2026-03-01T09:00:00+01:00 --yes
  kctl group reset-offsets billing --topic orders:3 --shift-by 1 --yes`,
		Args: operands(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error { return f.run(cmd, args[0]) },
	}
	flags := cmd.Flags()
	flags.StringArrayVarP(&f.topics, "topic", "t", nil, "a `TOPIC[:PARTITION,...]` to reset; may be repeated")
	flags.BoolVar(&f.allTopics, "all-topics", false, "reset every partition that the group has an offset for")
	flags.BoolVar(&f.toEarliest, "to-earliest", false, "to the first record")
	flags.BoolVar(&f.toLatest, "to-latest", false, "to the end, past every record")
	flags.Int64Var(&f.toOffset, "to-offset", 0, "to this `OFFSET` in each partition")
	flags.Int64Var(&f.shiftBy, "shift-by", 0, "forward by `N` offsets, or back if N is negative")
	f.moment.addFlags(cmd)
	f.addFlags(cmd, "commit the new offsets")
	flags.BoolVar(&f.yes, "execute", false, "the same as --yes")
	return cmd
}

func (f *resetFlags) run(cmd *cobra.Command, group string) error {
	r, err := f.request(cmd, group)
	if err != nil {
		return err
	}
	draft := func(ctx context.Context, a admin) (*resetPlan, error) { return a.planReset(ctx, r, f.conn.timeout) }
	return propose(cmd, &f.proposalFlags, draft, admin.applyReset)
}

// resetRequest moves each chosen partition to its offset at a time, or else by
// offset from the committed one, or else to offset, which may be an end's timestamp.
type resetRequest struct {
	group    string
	chosen   selection // If empty, all that have an offset.
	at       *time.Time
	relative bool
	offset   int64
}

func (f *resetFlags) request(cmd *cobra.Command, group string) (r resetRequest, err error) {
	if _, err := oneFlagOf(cmd, "topic", "all-topics"); err != nil {
		return r, err
	}
	target, err := oneFlagOf(cmd, "to-earliest", "to-latest", "to-offset", "to-datetime", "by-duration", "shift-by")
	if err != nil {
		return r, err
	}
	r.group = group
	switch target {
	case "to-earliest":
		r.offset = earliestTimestamp
	case "to-latest":
		r.offset = latestTimestamp
	case "shift-by":
		r.offset, r.relative = f.shiftBy, true
	case "to-offset":
		if r.offset = f.toOffset; r.offset < 0 {
			return r, fmt.Errorf("--to-offset %d: want a number from 0; --shift-by moves back from the committed offset", r.offset)
		}
	}
	if r.at, err = f.moment.parse(cmd); err != nil {
		return r, err
	}
	r.chosen, err = parseSelection(f.topics)
	return r, err
}

// resetPlan is what a reset does, and its JSON.
type resetPlan struct {
	Group      string        `json:"group"`
	NewGroup   bool          `json:"newGroup"`
	Applied    bool          `json:"applied"`
	Partitions []offsetReset `json:"partitions"`
}

type offsetReset struct {
	topicPartition
	CurrentOffset *int64 `json:"currentOffset"`
	NewOffset     int64  `json:"newOffset"`
	Note          string `json:"note,omitempty"`
}

func (a admin) planReset(ctx context.Context, r resetRequest, timeout time.Duration) (*resetPlan, error) {
	plan := &resetPlan{Group: r.group}
	g, err := a.describeGroup(ctx, r.group)
	switch {
	case errors.Is(err, kerr.GroupIDNotFound) && len(r.chosen) > 0 && !r.relative:
		g, plan.NewGroup = new(groupState), true
	case err != nil:
		return nil, err
	case len(g.Members) > 0:
		return nil, fmt.Errorf("group %q has %s, such as client %q at %s, whose commits would undo a reset; stop them first",
			r.group, count(len(g.Members), "live member"), g.Members[0].ClientID, g.Members[0].Host)
	}
	current, committed := make(map[topicPartition]*int64), make(selection)
	for _, p := range g.Partitions {
		current[p.topicPartition] = p.CommittedOffset
		committed[p.Topic] = append(committed[p.Topic], p.Partition)
	}
	if len(r.chosen) == 0 {
		if r.chosen = committed; len(committed) == 0 {
			return nil, fmt.Errorf("group %q has %w; name the topics with --topic", r.group, errNoOffsets)
		}
	}
	topics, err := a.locate(ctx, r.chosen, timeout)
	var timed map[topicPartition]int64
	if err == nil && r.at != nil {
		timed, err = a.offsetsAt(ctx, topics, *r.at, timeout)
	}
	if err != nil {
		return nil, err
	}
	for _, t := range topics {
		for _, p := range t.Partitions {
			tp := topicPartition{t.Name, p.Partition}
			if r.relative && current[tp] == nil {
				return nil, fmt.Errorf("group %q has no offset to shift in partition %d of topic %q; leave it out, as in --topic TOPIC:0,1", r.group, p.Partition, t.Name)
			}
			offset, note := r.target(p, current[tp], timed[tp])
			plan.Partitions = append(plan.Partitions, offsetReset{tp, current[tp], offset, note})
		}
	}
	return plan, nil
}

// target gives the new offset within p's log, and a note if that is not what was asked for.
func (r resetRequest) target(p partitionState, current *int64, timed int64) (offset int64, note string) {
	start, end := *p.StartOffset, *p.EndOffset
	switch offset = r.offset; {
	case r.at != nil && timed == noOffset:
		return end, "no record is that late, so moved to the end"
	case r.at != nil:
		return timed, ""
	case r.relative:
		offset = *current + min(offset, math.MaxInt64-*current)
	case offset == earliestTimestamp:
		offset = start
	case offset == latestTimestamp:
		offset = end
	}
	switch {
	case offset < start:
		return start, fmt.Sprintf("%d is before the start of the log", offset)
	case offset > end:
		return end, fmt.Sprintf("%d is past the end of the log", offset)
	}
	return offset, ""
}

func (a admin) applyReset(ctx context.Context, plan *resetPlan) error {
	var offsets kadm.Offsets
	for _, p := range plan.Partitions {
		offsets.AddOffset(p.Topic, p.Partition, p.NewOffset, -1)
	}
	var responses kadm.OffsetResponses
	err := ofGroups.outwait(ctx, func() (err error) {
		responses, err = a.CommitOffsets(ctx, plan.Group, offsets)
		return cmp.Or(err, responses.Error())
	})
	refused := make(selection)
	for _, r := range responses.Sorted() {
		if r.Err != nil {
			refused[r.Topic] = append(refused[r.Topic], r.Partition)
		}
	}
	switch {
	case errors.Is(err, kerr.UnknownMemberID): // One joined after the plan was made.
		return groupError(plan.Group, kerr.NonEmptyGroup)
	case len(refused) > 0:
		return groupError(plan.Group, fmt.Errorf("did not reset %s: %w", partitionList(refused), err))
	case err != nil:
		return groupError(plan.Group, err)
	}
	plan.Applied = true
	return nil
}

func (plan *resetPlan) write(w io.Writer) error {
	rows := table{{"TOPIC", "PARTITION", "CURRENT", "NEW", "NOTE"}}
	for _, p := range plan.Partitions {
		rows = append(rows, []any{p.Topic, p.Partition, orAbsent(p.CurrentOffset), p.NewOffset, cmp.Or(p.Note, absent)})
	}
	if plan.Applied {
		rows = append(rows, nil, []any{fmt.Sprintf("Reset %s of group %s.", count(len(plan.Partitions), "offset"), plan.Group)})
	}
	return rows.write(w)
}

func (plan *resetPlan) invitation() string {
	if plan.NewGroup {
		return fmt.Sprintf("create group %s, which does not exist, with these offsets", plan.Group)
	}
	return "commit these offsets"
}
