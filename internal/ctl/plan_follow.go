package ctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"github.com/kontiki-log/kontiki/internal/moveapi"
	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/metadata"
)

const (
	planPoll = 250 * time.Millisecond
	// Off a terminal, a line is printed when a move has ended, or after quietPeriod if only the bytes have grown.
	quietPeriod = 10 * time.Second
	// moveWeight is what a move counts for on the bar besides its bytes, since an empty partition takes time too.
	moveWeight = 1 << 20
)

// followPlan shows the progress until the plan has ended, and fails unless it has done its job.
func followPlan(cmd *cobra.Command, c *controllers, id metadata.UUID, asJSON bool) error {
	var display planDisplay = &planLines{out: cmd.ErrOrStderr()}
	if isTerminal(cmd.ErrOrStderr()) {
		display = newPlanBar(cmd.ErrOrStderr())
	}
	status, err := watchPlan(cmd.Context(), c, id, display)
	display.close()
	switch {
	case cmd.Context().Err() != nil:
		return errors.New("stopped watching, and the plan goes on; follow it with `kctl cluster plan describe --wait`")
	case err != nil:
		return fmt.Errorf("%w; the cluster keeps the plan, so follow it with `kctl cluster plan describe --wait`", err)
	case status.Plan == nil || status.Plan.ID != id:
		return errors.New("the plan has ended, and another has taken its place; see `kctl cluster plan describe`")
	}
	if err := printPlanState(cmd, status, nil, asJSON); err != nil {
		return err
	}
	if status.Plan.Stage == metadata.PlanCancelled {
		return fmt.Errorf("the %s was cancelled", planName(status.Plan))
	}
	return reportDrained(cmd, status, status.Plan.Drains)
}

func watchPlan(ctx context.Context, c *controllers, id metadata.UUID, display planDisplay) (moveapi.Status, error) {
	client, err := c.conn.client(ctx)
	if err != nil {
		return moveapi.Status{}, err
	}
	defer client.Close()
	for {
		status, err := c.planStatus(ctx)
		if err != nil || status.Plan == nil || status.Plan.ID != id {
			return status, err
		}
		display.show(status, newAdmin(client).copiedSoFar(ctx, status))
		if !status.Plan.IsRunning() {
			return status, nil
		}
		select {
		case <-time.After(planPoll):
		case <-ctx.Done():
			return status, ctx.Err()
		}
	}
}

// copiedSoFar is what the new replicas of the moves under way hold. Those whose brokers are slow to say count as empty.
func (a admin) copiedSoFar(ctx context.Context, status moveapi.Status) (total int64) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	moves, copied := runningMoves(status), map[topicPartition]int64{}
	for _, b := range status.Brokers {
		var arriving kadm.TopicsSet
		for _, m := range moves {
			if slices.Contains(m.added(), int32(b.ID)) {
				arriving.Add(m.Topic, m.Partition)
			}
		}
		if b.Up && len(arriving) > 0 {
			dirs, _ := a.DescribeBrokerLogDirs(ctx, int32(b.ID), arriving)
			dirs.EachPartition(func(p kadm.DescribedLogDirPartition) { copied[topicPartition{p.Topic, p.Partition}] += p.Size })
		}
	}
	for _, m := range moves {
		total += min(copied[m.topicPartition], *m.Bytes)
	}
	return total
}

// A planDisplay is told a plan's status, and what its moves under way have copied.
type planDisplay interface {
	show(status moveapi.Status, copied int64)
	close()
}

func progressOf(status moveapi.Status, copied int64) (moves, bytes, waits string) {
	plan := status.Plan
	var reasons []string
	for _, h := range status.Holdups {
		reasons = append(reasons, fmt.Sprintf("; %d held up: %s", h.Moves, h.Reason))
	}
	return fmt.Sprintf("%d of %s", plan.Done.Moves, count(plan.Total.Moves-plan.Skipped.Moves, "move")),
		fmt.Sprintf(", %s of %s", vfs.Bytes(plan.Done.Bytes+copied), vfs.Bytes(plan.Total.Bytes-plan.Skipped.Bytes)),
		printable(strings.Join(reasons, ""))
}

type planLines struct {
	out        io.Writer
	news, line string
	at         time.Time
}

func (l *planLines) show(status moveapi.Status, copied int64) {
	moves, bytes, waits := progressOf(status, copied)
	if news, line := moves+waits, moves+bytes+waits; news != l.news || line != l.line && time.Since(l.at) > quietPeriod {
		l.news, l.line, l.at = news, line, time.Now()
		fmt.Fprintln(l.out, line)
	}
}

func (*planLines) close() {}

type planBar struct {
	screen *mpb.Progress
	bar    *mpb.Bar
	text   atomic.Pointer[string]
}

func newPlanBar(out io.Writer) *planBar {
	b := &planBar{screen: mpb.New(mpb.WithOutput(out), mpb.WithAutoRefresh())}
	b.text.Store(new(""))
	b.bar = b.screen.AddBar(0, mpb.BarWidth(30), mpb.PrependDecorators(decor.Percentage(decor.WC{W: 5})),
		mpb.AppendDecorators(decor.Any(func(decor.Statistics) string { return *b.text.Load() })))
	return b
}

func (b *planBar) show(status moveapi.Status, copied int64) {
	moves, bytes, waits := progressOf(status, copied)
	b.text.Store(new(moves + bytes + waits))
	weight := func(c metadata.MoveCount) int64 { return c.Bytes + int64(c.Moves)*moveWeight }
	b.bar.SetTotal(weight(status.Plan.Total), false)
	b.bar.SetCurrent(weight(status.Plan.Done) + weight(status.Plan.Skipped) + copied)
}

func (b *planBar) close() {
	b.bar.Abort(false)
	b.screen.Wait()
}

// planState is the JSON of a plan that the controller has.
type planState struct {
	// Applied is for cancel, and says that it has cancelled the plan.
	Applied     *bool            `json:"applied,omitempty"`
	Kind        string           `json:"kind"`
	Drains      []int32          `json:"drains"`
	Stage       string           `json:"stage"`
	Operator    string           `json:"operator"`
	Since       int64            `json:"startTimestamp"`
	Throttle    int64            `json:"throttleBytesPerSecond"`
	Concurrency int              `json:"concurrency"`
	Moves       int              `json:"totalMoves"`
	Done        int              `json:"doneMoves"`
	Skipped     int              `json:"skippedMoves"`
	Bytes       int64            `json:"totalBytes"`
	DoneBytes   int64            `json:"doneBytes"`
	Running     []move           `json:"running"`
	Holdups     []moveapi.Holdup `json:"holdups"`
}

var planStages = map[metadata.PlanStage]string{
	metadata.PlanLoading: "loading", metadata.PlanRunning: "running", metadata.PlanFinished: "finished", metadata.PlanCancelled: "cancelled",
}

// runningMoves have as their Bytes all that they copy.
func runningMoves(status moveapi.Status) []move {
	moves := []move{}
	for i, m := range status.Plan.Running {
		if topic := status.Running[i]; topic != "" {
			moves = append(moves, move{topicPartition: topicPartition{topic, m.Index}, From: convertIDs[int32](m.From), To: convertIDs[int32](m.To), Bytes: new(m.Bytes)})
		}
	}
	sortMoves(moves)
	return moves
}

func printPlanState(cmd *cobra.Command, status moveapi.Status, applied *bool, asJSON bool) error {
	plan, out := status.Plan, cmd.OutOrStdout()
	s := planState{
		Applied: applied, Kind: strings.Fields(planName(plan))[0], Drains: convertIDs[int32](plan.Drains), Stage: cmp.Or(planStages[plan.Stage], "unknown"),
		Operator: plan.Operator, Since: plan.SinceMillis, Throttle: plan.Throttle, Concurrency: plan.Concurrency,
		Moves: plan.Total.Moves, Done: plan.Done.Moves, Skipped: plan.Skipped.Moves, Bytes: plan.Total.Bytes, DoneBytes: plan.Done.Bytes,
		Running: runningMoves(status), Holdups: append([]moveapi.Holdup{}, status.Holdups...),
	}
	if asJSON {
		return writeJSON(out, s)
	}
	say(out, "The %s is %s: %d of %s done, %s of %s. %s started it at %s.", planName(plan), s.Stage,
		s.Done, count(s.Moves, "move"), vfs.Bytes(s.DoneBytes), vfs.Bytes(s.Bytes), s.Operator, formatTime(time.UnixMilli(s.Since)))
	if plan.IsRunning() && s.Throttle > 0 {
		say(out, "It is throttled to %s a second on each broker.", vfs.Bytes(s.Throttle))
	}
	if s.Skipped > 0 {
		say(out, "It skipped %s that other changes had overtaken; a new plan takes account of them.", count(s.Skipped, "move"))
	}
	for _, h := range s.Holdups {
		say(out, "%s held up: %s.", count(h.Moves, "move"), h.Reason)
	}
	if len(s.Running) == 0 {
		return nil
	}
	if plan.Stage == metadata.PlanCancelled {
		say(out, "These were left to finish, since records depended on their new replicas:")
	}
	return moveTable(s.Running).write(out)
}
