package main

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kontiki-log/kontiki/bench/internal/report"
	"github.com/kontiki-log/kontiki/bench/internal/stats"
)

const (
	widePartitions  = 4000
	wideIdleTime    = 10 * time.Second
	wideLatencyTime = 5 * time.Second
	// wideMetadataAge keeps the client from swamping a slow cluster with requests for so many partitions.
	wideMetadataAge = 250 * time.Millisecond
)

var (
	wideCreation = report.Figure{Name: "create and write to each", Unit: "s", Target: 10}
	wideIdleCPU  = report.Figure{Name: "cluster's CPU while they idle", Unit: "% of a core", Target: 20}
	wideMemory   = report.Figure{Name: "a broker's anonymous memory while they idle", Unit: "MiB", Target: 10}
	wideLatency  = report.Figure{Name: "p50 of 500 records a second beside them", Unit: "ms", Target: 100}
	wideRestart  = report.Figure{Name: "restart a broker", Unit: "s", Target: 10}

	wideWorkload = &workload{
		name: "wide", title: "4,000 more partitions",
		figures: []report.Figure{wideCreation, wideIdleCPU, wideMemory, wideLatency, wideRestart},
		run:     runWide, needs: warm, replicated: true, spoils: true,
	}
)

func runWide(ctx context.Context, t *trial) error {
	began := time.Now()
	topic, err := t.createTopic(ctx, int32(scaled(t.opts, widePartitions)))
	if err != nil {
		return err
	}
	if err := topic.writeToEach(ctx, kgo.MetadataMinAge(wideMetadataAge)); err != nil {
		return err
	}
	t.record(wideCreation, time.Since(began).Seconds())
	if err := topic.awaitFullISR(ctx); err != nil {
		return err
	}
	if err := measureWideIdle(ctx, t); err != nil {
		return err
	}

	millis, err := t.sampleLatencies(ctx, wideLatencyTime)
	if err != nil {
		return err
	}
	t.record(wideLatency, stats.Percentile(millis, 50))

	began = time.Now()
	if err := t.restart(ctx, t.brokers[0], topic); err != nil {
		return err
	}
	t.record(wideRestart, time.Since(began).Seconds())
	return topic.verify(ctx)
}

func measureWideIdle(ctx context.Context, t *trial) error {
	if err := sleep(ctx, scaled(t.opts, settleTime)); err != nil {
		return err
	}
	began := time.Now()
	cpu, err := cpuDuring(t.nodes(), func() error { return sleep(ctx, scaled(t.opts, wideIdleTime)) })
	if err != nil {
		return err
	}
	t.record(wideIdleCPU, 100*cpu.Seconds()/time.Since(began).Seconds())
	return t.recordMemory(wideMemory, t.brokers)
}
