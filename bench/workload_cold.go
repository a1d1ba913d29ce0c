package main

import (
	"context"
	"errors"
	"slices"

	"github.com/kontiki-log/kontiki/bench/internal/host"
	"github.com/kontiki-log/kontiki/bench/internal/report"
)

const coldBytes int64 = 2 << 30

var (
	coldTail      = tailFiguresOf("flat out", 2)
	coldTailAhead = tailFiguresOf("with priority, flat out", 2)
	coldShare     = report.Figure{Name: "share of the reads that came from the disk", Unit: "%", HigherIsBetter: true}

	coldWorkload = &workload{
		name: "cold", title: "500 records a second, beside a consumer of 2 GiB that is not in the page cache",
		figures: slices.Concat(listTails(usualTail, coldTail), listTails(usualTailAhead, coldTailAhead), []report.Figure{coldShare}),
		run:     runCold, needs: formatted, alone: true, single: true, spoils: true,
	}
)

func runCold(ctx context.Context, t *trial) error {
	if err := t.launchAndAwait(ctx); err != nil {
		return err
	}
	old, err := t.readyTopic(ctx, 1)
	if err != nil {
		return err
	}
	if err := old.growTo(ctx, scaled(t.opts, coldBytes)); err != nil {
		return err
	}
	if err := old.dropFromPageCache(); err != nil {
		return err
	}
	usual, err := t.recordTail(ctx, usualTail)
	if err != nil {
		return err
	}
	broker := t.brokers[0]
	before, err := host.DiskReadBytes(broker.process.Pid())
	if err != nil {
		return err
	}
	var total int64
	read := func(ctx context.Context) (transfer, error) {
		moved, err := pass{broker.Address, old.name, old.acknowledged.records.Load()}.repeatedly(old.dropFromPageCache)(ctx)
		total += moved.bytes
		return moved, errors.Join(err, old.dropFromPageCache())
	}
	if err := t.recordTailBeside(ctx, usual, coldTail, read); err != nil {
		return err
	}
	if err := t.aheadOfNeighbours(ctx, func(usual float64) error { return t.recordTailBeside(ctx, usual, coldTailAhead, read) }); err != nil {
		return err
	}
	after, err := host.DiskReadBytes(broker.process.Pid())
	if err != nil {
		return err
	}
	t.record(coldShare, 100*float64(after-before)/float64(total))
	return old.verify(ctx)
}
