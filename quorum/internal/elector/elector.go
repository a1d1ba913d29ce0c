// Package elector holds the elections that nobody asks for: the most complete log
// for a partition whose every eligible replica has crashed, and the return of
// preferred leaders.
//
// Both wake on a new image and are idle otherwise. An Elector lives for one term
// of leadership. Its reports are touched only inside the pipeline's decisions,
// which run one at a time.
package elector

import (
	"context"
	"maps"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/kontiki-log/kontiki/internal/pause"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
	"github.com/kontiki-log/kontiki/quorum/internal/decide"
	"github.com/kontiki-log/kontiki/quorum/internal/machine"
	"github.com/kontiki-log/kontiki/quorum/internal/pipeline"
)

// Elector runs until its pipeline ends.
type Elector struct {
	pipeline *pipeline.Pipeline
	machine  *machine.Machine
	log      hclog.Logger
	// wait is how long a partition waits for replicas that were not eligible.
	wait     time.Duration
	reported pause.Signal

	reports   decide.Reports
	damages   decide.Damages
	deadlines map[metadata.PartitionID]time.Time
}

// New returns an Elector with no reports.
func New(p *pipeline.Pipeline, m *machine.Machine, wait time.Duration, log hclog.Logger) *Elector {
	return &Elector{
		pipeline: p, machine: m, log: log, wait: wait, reported: pause.NewSignal(),
		reports: decide.Reports{}, damages: decide.Damages{}, deadlines: map[metadata.PartitionID]time.Time{},
	}
}

// Reports is what brokers have said of their logs. It is for use inside a decision.
func (e *Elector) Reports() decide.Reports { return e.reports }

// Report takes a broker's account of its leaderless partitions.
func (e *Elector) Report(ctx context.Context, logs wire.LogReports) error {
	var refusal error
	_, err := e.pipeline.Answer(ctx, "", func(img *metadata.Image) []metadata.Record {
		refusal = e.reports.Add(img, logs)
		e.reported.Raise()
		return nil
	})
	if err != nil {
		return err
	}
	return refusal
}

// Damages is which replicas await repair. It is for use inside a decision.
func (e *Elector) Damages() decide.Damages { return e.damages }

// ReportDamage takes a broker's list of its damaged replicas, and replaces the leaders that it blocks.
func (e *Elector) ReportDamage(ctx context.Context, report wire.DamageReport) error {
	var refusal error
	_, err := e.pipeline.Answer(ctx, "damage on a leader", func(img *metadata.Image) []metadata.Record {
		if refusal = e.damages.Set(img, report); refusal != nil {
			return nil
		}
		return e.damages.Unblock(img, report)
	})
	if err != nil {
		return err
	}
	return refusal
}

// Recover elects leaders from the reports, whenever a report, a new image or the
// end of a wait may allow it.
func (e *Elector) Recover() {
	ctx := e.pipeline.Context()
	for ctx.Err() == nil {
		changed := e.machine.Changed.Next()
		var waitEnds <-chan time.Time
		elected := 0
		_, err := e.pipeline.Propose(ctx, "election of the most complete logs", func(img *metadata.Image) []metadata.Record {
			now := time.Now()
			if next := e.schedule(img, now); !next.IsZero() {
				waitEnds = time.After(next.Sub(now))
			}
			if len(e.reports) == 0 {
				changed = nil
				return nil
			}
			records := decide.ElectMostComplete(img, e.reports, func(id metadata.PartitionID) bool { return !now.Before(e.deadlines[id]) })
			elected = len(records)
			return records
		})
		if err == nil && elected > 0 {
			e.log.Warn("every eligible replica had crashed: elected the most complete logs", "partitions", elected)
		}
		e.logFailure(err)
		select {
		case <-e.reported:
		case <-changed:
		case <-waitEnds:
		case <-ctx.Done():
		}
	}
}

// schedule starts a wait for each newly reported partition, forgets those that
// are settled, and returns the next end of a wait, or zero.
func (e *Elector) schedule(img *metadata.Image, now time.Time) (next time.Time) {
	e.reports.Prune(img)
	maps.DeleteFunc(e.deadlines, func(id metadata.PartitionID, _ time.Time) bool { return e.reports[id] == nil })
	for id := range e.reports {
		deadline, waiting := e.deadlines[id]
		if !waiting {
			deadline = now.Add(e.wait)
			e.deadlines[id] = deadline
		}
		if deadline.After(now) && (next.IsZero() || deadline.Before(next)) {
			next = deadline
		}
	}
	return next
}

// Rebalance gives leadership back to preferred replicas. It acts an interval after
// one is found in sync, so that a returning broker's partitions move together.
func (e *Elector) Rebalance(interval time.Duration, decision pipeline.Decision) {
	ctx := e.pipeline.Context()
	for e.machine.Changed.Await(ctx, e.anyDisplaced) {
		select {
		case <-time.After(interval):
		case <-ctx.Done():
			return
		}
		for moved := true; moved; {
			outcome, err := e.pipeline.Propose(ctx, "return of preferred leaders", decision)
			e.logFailure(err)
			moved = outcome.Wrote
		}
	}
}

func (e *Elector) anyDisplaced() bool {
	for range e.machine.Image().Displaced() {
		return true
	}
	return false
}

func (e *Elector) logFailure(err error) {
	if err != nil && e.pipeline.Err() == nil {
		e.log.Error("cannot hold an election", "error", err)
	}
}
