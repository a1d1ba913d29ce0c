package main

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kontiki-log/kontiki/bench/internal/report"
	"github.com/kontiki-log/kontiki/bench/internal/stats"
)

const (
	// variantBatchBytes comes to about the 16 KiB of Kafka's own producer once it is compressed.
	variantBatchBytes  = 64 << 10
	variantLeadIn      = time.Second
	variantLatencyTime = 3 * time.Second
)

var (
	variantRate    = report.Figure{Name: "rate", Unit: "MiB/s", HigherIsBetter: true, Target: 1}
	variantCPU     = report.Figure{Name: "brokers' CPU", Unit: "s/GiB", Target: 1}
	variantLatency = report.Figure{Name: "p50 of 500 records a second", Unit: "ms", Target: 1}

	lz4Workload = variantWorkload("lz4", "256 MiB of 1 KiB JSON records in 64 KiB batches, compressed with lz4", 256<<10,
		streamPlan{options: []kgo.Opt{kgo.ProducerBatchCompression(kgo.Lz4Compression())}})
	zstdWorkload = variantWorkload("zstd", "the same with zstd", 256<<10,
		streamPlan{options: []kgo.Opt{kgo.ProducerBatchCompression(kgo.ZstdCompression())}})
	fanOutWorkload = variantWorkload("fan-out", "128 MiB of them, not compressed, to each of ten consumers", 128<<10,
		streamPlan{readers: 10})
	flushWorkload = variantWorkload("flush", "64 MiB of them to one consumer, with `flush.messages=1`", 64<<10,
		streamPlan{settings: map[string]*string{"flush.messages": new("1")}})
)

// variantWorkload measures a stream that differs from the usual in one way: flat out, and then at a fixed rate.
func variantWorkload(name, title string, records int64, plan streamPlan) *workload {
	run := func(ctx context.Context, t *trial) error {
		b := bulk{streamPlan: plan, records: scaled(t.opts, records), batchBytes: variantBatchBytes}
		b.values = eventValues(bulkRecordBytes)
		best, err := fastestOf(bulkPasses, func() (transfer, error) { return b.pass(ctx, t.cluster) })
		if err != nil {
			return err
		}
		t.record(variantRate, best.mebibytesPerSecond())
		t.record(variantCPU, best.cpuPerGibibyte())
		millis, err := t.sampleStream(ctx, b.streamPlan, variantLeadIn, variantLatencyTime)
		if err != nil {
			return err
		}
		t.record(variantLatency, stats.Percentile(millis, 50))
		return nil
	}
	return &workload{name: name, title: title, figures: []report.Figure{variantRate, variantCPU, variantLatency}, run: run, needs: warm}
}
