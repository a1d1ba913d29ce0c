package ctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/kontiki-log/kontiki/internal/balance"
	"github.com/kontiki-log/kontiki/internal/moveapi"
	"github.com/kontiki-log/kontiki/internal/vfs"
	"github.com/kontiki-log/kontiki/metadata"
)

// maxMovesShown keeps the brokers' loads on the screen. JSON has every move.
const maxMovesShown = 50

// planDraft is a drain or a rebalance as kctl has worked it out, and its JSON.
type planDraft struct {
	Applied bool          `json:"applied"`
	Moves   []move        `json:"moves"`
	Brokers []*brokerPlan `json:"brokers"`

	planned         []metadata.PlannedMove // In the order in which they are to run.
	notes, warnings []string
}

type brokerPlan struct {
	ID     int32      `json:"id"`
	Rack   string     `json:"rack"`
	Before brokerLoad `json:"before"`
	After  brokerLoad `json:"after"`
}

type brokerLoad struct {
	Replicas int   `json:"replicas"`
	Leaders  int   `json:"leaders"`
	Bytes    int64 `json:"bytes"`
}

// layout is the planner's input, with the name and ID of each partition.
type layout struct {
	partitions []balance.Partition
	names      []topicPartition
	topicIDs   map[string]metadata.UUID
	silent     []int32 // Brokers that are up and gave no sizes.
	disks      map[int32]brokerDisks
}

func draftPlan(ctx context.Context, conn *connection, status moveapi.Status, drains []metadata.BrokerID) (*planDraft, error) {
	d, live := &planDraft{Moves: []move{}, Brokers: []*brokerPlan{}}, map[int32]bool{}
	var brokers []balance.Broker
	for _, b := range status.Brokers {
		live[int32(b.ID)], brokers = b.Up, append(brokers, balance.Broker{ID: int32(b.ID), Rack: b.Rack, Standing: d.standingOf(b, drains)})
		d.Brokers = append(d.Brokers, &brokerPlan{ID: int32(b.ID), Rack: b.Rack})
	}
	for _, id := range drains {
		if err := checkRegistered(live, int32(id)); err != nil {
			return nil, err
		}
	}
	var l layout
	if err := conn.withAdmin(ctx, func(ctx context.Context, a admin) error { return l.read(ctx, a, live, conn.patience()) }); err != nil {
		return nil, err
	}
	if len(l.silent) > 0 {
		d.notes = append(d.notes, fmt.Sprintf("Broker %s did not report its sizes in time, so some partitions may count as empty.", idList(l.silent)))
	}
	moves, err := balance.Plan(brokers, l.partitions)
	if fault, ok := errors.AsType[*balance.Fault](err); ok {
		return nil, fmt.Errorf("%s: %w", l.names[fault.Partition].name(), err)
	}
	d.add(l, moves)
	return d, err
}

func (d *planDraft) standingOf(b moveapi.Broker, drains []metadata.BrokerID) balance.Standing {
	switch {
	case slices.Contains(drains, b.ID):
		return balance.Draining
	case !b.Up:
		d.notes = append(d.notes, fmt.Sprintf("Broker %d is down, so the plan leaves it as it is.", b.ID))
	case b.Cordoned:
		d.notes = append(d.notes, fmt.Sprintf("Broker %d is cordoned, so the plan leaves it as it is.", b.ID))
	default:
		return balance.Open
	}
	return balance.Closed
}

// read counts a partition that is moving where it is going, and pins it there.
func (l *layout) read(ctx context.Context, a admin, live map[int32]bool, patience time.Duration) error {
	moves, err := a.listMoves(ctx)
	if err != nil {
		return err
	}
	targets := map[topicPartition][]int32{}
	for _, m := range moves {
		targets[m.topicPartition] = m.To
	}
	topics, err := a.describeTopics(ctx)
	if err != nil {
		return err
	}
	l.disks = a.surveyDisks(ctx, live, patience)
	for _, id := range slices.Sorted(maps.Keys(live)) {
		if _, answered := l.disks[id]; live[id] && !answered {
			l.silent = append(l.silent, id)
		}
	}
	l.topicIDs = map[string]metadata.UUID{}
	for _, t := range topics {
		if l.topicIDs[t.Name], err = metadata.ParseUUID(t.ID); err != nil {
			return err
		}
		for _, state := range t.Partitions {
			name := topicPartition{t.Name, state.Partition}
			p := balance.Partition{Replicas: state.Replicas, Bytes: slices.Max(append(sizesOn(state.Replicas, name, l.disks), 0))}
			if to, moving := targets[name]; moving {
				p.Replicas, p.Pinned = to, true
			}
			l.partitions, l.names = append(l.partitions, p), append(l.names, name)
		}
	}
	return nil
}

func (d *planDraft) add(l layout, moves []balance.Move) {
	brokers := map[int32]*brokerPlan{}
	for _, b := range d.Brokers {
		brokers[b.ID] = b
	}
	racks := func(replicas []int32) int {
		seen := map[string]bool{}
		for _, id := range replicas {
			seen[brokers[id].Rack] = true
		}
		return len(seen)
	}
	after, narrowed := slices.Clone(l.partitions), 0
	for _, planned := range moves {
		p := l.partitions[planned.Partition]
		m := move{topicPartition: l.names[planned.Partition], From: p.Replicas, To: planned.To, Bytes: new(p.Bytes)}
		after[planned.Partition].Replicas, d.Moves = m.To, append(d.Moves, m)
		d.planned = append(d.planned, metadata.PlannedMove{
			Topic: l.topicIDs[m.Topic], Index: m.Partition, Bytes: p.Bytes * int64(len(m.added())),
			From: convertIDs[metadata.BrokerID](m.From), To: convertIDs[metadata.BrokerID](m.To),
		})
		if racks(m.To) < racks(m.From) {
			narrowed++
		}
	}
	sortMoves(d.Moves)
	for i, p := range l.partitions {
		for slot, id := range p.Replicas {
			brokers[id].Before.add(p.Bytes, slot)
			brokers[after[i].Replicas[slot]].After.add(p.Bytes, slot)
		}
	}
	if narrowed > 0 {
		d.notes = append(d.notes, fmt.Sprintf("%s will be in fewer racks, since no broker in another rack can take the replica.", count(narrowed, "partition")))
	}
	for _, b := range d.Brokers {
		if disks, answered := l.disks[b.ID]; answered && b.After.Bytes-b.Before.Bytes > disks.free {
			d.warnings = append(d.warnings, fmt.Sprintf("broker %d is to gain %s and has %s free; a disk that fills refuses writes, and stalls the moves to it",
				b.ID, vfs.Bytes(b.After.Bytes-b.Before.Bytes), vfs.Bytes(disks.free)))
		}
	}
}

func (l *brokerLoad) add(bytes int64, slot int) {
	l.Replicas, l.Bytes = l.Replicas+1, l.Bytes+bytes
	if slot == 0 {
		l.Leaders++
	}
}

func (d *planDraft) total() metadata.MoveCount {
	total := metadata.MoveCount{Moves: len(d.planned)}
	for _, m := range d.planned {
		total.Bytes += m.Bytes
	}
	return total
}

func (d *planDraft) print(cmd *cobra.Command, asJSON bool) error {
	defer func() {
		for _, note := range d.notes {
			cmd.PrintErrln(note)
		}
		for _, warning := range d.warnings {
			warn(cmd.ErrOrStderr(), "%s", warning)
		}
	}()
	if asJSON {
		return writeJSON(cmd.OutOrStdout(), d)
	}
	var rows table
	if shown := d.Moves[:min(len(d.Moves), maxMovesShown)]; len(shown) > 0 {
		rows = moveTable(shown)
		rows[0] = append(rows[0], "SIZE")
		for i, m := range shown {
			rows[i+1] = append(rows[i+1], vfs.Bytes(*m.Bytes))
		}
		if more := len(d.Moves) - len(shown); more > 0 {
			rows = append(rows, []any{fmt.Sprintf("and %d more, which --json lists", more)})
		}
		rows = append(rows, nil)
	}
	rows = append(rows, []any{"BROKER", "RACK", "REPLICAS", "LEADERS", "SIZE"})
	for _, b := range d.Brokers {
		rows = append(rows, []any{b.ID, cmp.Or(b.Rack, absent), becomes(b.Before.Replicas, b.After.Replicas), becomes(b.Before.Leaders, b.After.Leaders),
			becomes(vfs.Bytes(b.Before.Bytes), vfs.Bytes(b.After.Bytes))})
	}
	if len(d.Moves) > 0 {
		copies := 0
		for _, m := range d.Moves {
			copies += len(m.added())
		}
		rows = append(rows, nil, []any{fmt.Sprintf("The plan has %s, to copy %s of %s in all.",
			count(len(d.Moves), "move"), count(copies, "replica"), vfs.Bytes(d.total().Bytes))})
	}
	return rows.write(cmd.OutOrStdout())
}

// becomes compares what is shown, since sizes are rounded.
func becomes(before, after any) string {
	if fmt.Sprint(before) == fmt.Sprint(after) {
		return fmt.Sprint(before)
	}
	return fmt.Sprintf("%v -> %v", before, after)
}
