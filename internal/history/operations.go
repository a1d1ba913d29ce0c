package history

import (
	"fmt"
	"strings"

	"github.com/kontiki-log/kontiki/metadata"
)

// operation words the records of restarts, plans, disks and restores.
func (d *describer) operation(record metadata.Record) Change {
	switch r := record.(type) {
	case metadata.SetLease:
		return ofNode(r.Lease.Node, "node", lease(r.Lease))
	case metadata.EndLease:
		return ofNode(r.Node, "node", "no longer has a stop lease")
	case metadata.SetRoll:
		return Change{Text: d.roll(r.Roll)}
	case metadata.SetPlan:
		return plan(r.Plan)
	case metadata.QueueMoves:
		return Change{Text: "the plan's queue gained " + count(len(r.Moves), "move")}
	case metadata.DequeueMoves:
		return Change{Text: count(len(r.Positions), "move") + " left the plan's queue"}
	case metadata.CordonDirectories:
		return ofNode(r.Broker, "broker", fmt.Sprintf("has cordoned %d of its log directories", len(r.Directories)))
	case metadata.SetOfflineDirs:
		return ofNode(r.ID, "broker", fmt.Sprintf("cannot use the log directories %.500q", strings.Join(r.Paths, ",")))
	case metadata.SetGeneration:
		if r.Generation.Pending {
			return Change{Text: fmt.Sprintf("generation %d began, and waits for the brokers' logs", r.Generation.Number)}
		}
		return Change{Text: fmt.Sprintf("generation %d was restored, with leader epochs from %d", r.Generation.Number, r.Generation.FirstEpoch)}
	case metadata.SetUnconfirmed:
		return d.confirmation(r)
	}
	return d.access(record)
}

func (d *describer) confirmation(r metadata.SetUnconfirmed) Change {
	name, what := d.topic(r.Topic).Name, "had its settings confirmed"
	if r.Unconfirmed {
		what = "has no retention or compaction until its settings are confirmed"
	}
	return Change{Text: "topic " + name + " " + what, Topics: []Target{{Topic: name}}}
}

func plan(p *metadata.Plan) Change {
	if p == nil {
		return Change{Text: "the plan was dropped"}
	}
	what := "the rebalance"
	if len(p.Drains) > 0 {
		what = "the drain of broker " + list(p.Drains)
	}
	switch p.Stage {
	case metadata.PlanLoading:
		what += " is being submitted" + forOperator(p.Operator)
	case metadata.PlanRunning:
		what += " is running"
	case metadata.PlanFinished:
		what += " has finished"
	case metadata.PlanCancelled:
		what += " was cancelled"
	}
	return Change{Text: fmt.Sprintf("%s, with %d of %s done", what, p.Done.Moves, count(p.Total.Moves, "move")), Nodes: withNodes(nil, p.Drains...)}
}

func lease(l metadata.Lease) string {
	what := "has a stop lease"
	if l.Maintenance {
		what = "is in maintenance"
	} else if l.ForRoll {
		what += " for the roll"
	}
	return what + forOperator(l.Operator)
}

func (d *describer) roll(r *metadata.Roll) string {
	switch {
	case r == nil:
		return "the roll ended"
	case d.before.Roll() == nil:
		return "a roll began" + forOperator(r.Operator)
	case r.Runner == metadata.UUID{}:
		return "the roll halted with " + count(len(r.Done), "node") + " done"
	}
	return "the roll goes on with " + count(len(r.Done), "node") + " done"
}

func forOperator(name string) string {
	if name == "" {
		return ""
	}
	return fmt.Sprintf(", asked for by %.100q", name)
}
