package main

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kontiki-log/kontiki/bench/internal/host"
	"github.com/kontiki-log/kontiki/bench/internal/report"
	"github.com/kontiki-log/kontiki/bench/internal/stats"
)

const (
	coldBytes int64 = 2 << 30
	// tailTime gives a p99 forty samples beyond it.
	tailTime = 8 * time.Second
)

var (
	usualTail  = report.Figure{Name: "usual p99", Unit: "ms"}
	coldTail   = report.Figure{Name: "p99 beside the cold read", Unit: "ms"}
	coldGrowth = report.Figure{Name: "that over the usual", Limit: 2}
	coldRate   = report.Figure{Name: "rate of the cold read", Unit: "MiB/s", HigherIsBetter: true}
	coldShare  = report.Figure{Name: "share of it that came from the disk", Unit: "%", HigherIsBetter: true}

	coldWorkload = &workload{
		name: "cold", title: "500 records a second, beside a consumer of 2 GiB that is not in the page cache",
		figures: []report.Figure{usualTail, coldTail, coldGrowth, coldRate, coldShare},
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
	reading, stop := context.WithCancel(ctx)
	var reader errgroup.Group
	reader.Go(func() error { return t.readCold(reading, old) })
	beside, err := t.recordTail(ctx, coldTail)
	stop()
	if err := errors.Join(err, reader.Wait()); err != nil {
		return err
	}
	t.record(coldGrowth, beside/usual)
	return old.verify(ctx)
}

// recordTail measures the p99 of the latency workload.
func (t *trial) recordTail(ctx context.Context, figure report.Figure) (float64, error) {
	millis, err := t.sampleLatencies(ctx, tailTime)
	if err != nil {
		return 0, err
	}
	p99 := stats.Percentile(millis, 99)
	t.record(figure, p99)
	return p99, nil
}

// readCold reads a topic of one partition as fast as it comes, again and again until ctx ends.
func (t *trial) readCold(ctx context.Context, old *topic) error {
	broker := t.brokers[0]
	conn, err := dialBare(ctx, broker)
	if err != nil {
		return err
	}
	before, err := host.DiskReadBytes(broker.process.Pid())
	began, offset, total := time.Now(), int64(0), 0.0
	for err == nil {
		var bytes int
		offset, bytes, err = conn.fetch(old, 0, offset)
		total += float64(bytes)
		if offset == old.acknowledged.records.Load() {
			offset, err = 0, old.dropFromPageCache()
		}
	}
	if ctx.Err() == nil || total == 0 {
		return err
	}
	after, err := host.DiskReadBytes(broker.process.Pid())
	t.record(coldRate, total/(1<<20)/time.Since(began).Seconds())
	t.record(coldShare, 100*float64(after-before)/total)
	return err
}
