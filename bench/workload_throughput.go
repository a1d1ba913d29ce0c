package main

import (
	"cmp"
	"context"
	"slices"

	"github.com/kontiki-log/kontiki/bench/internal/report"
)

const (
	bulkRecords     = 512 << 10
	bulkPasses      = 3
	largeBatchBytes = 1_000_000
)

var (
	smallWritesRate  = report.Figure{Name: "writes a second", HigherIsBetter: true, Target: 3}
	smallWritesCPU   = report.Figure{Name: "brokers' CPU a write", Unit: "µs", Target: 5}
	smallBatchesRate = report.Figure{Name: "rate", Unit: "MiB/s", HigherIsBetter: true, Target: 4}
	smallBatchesCPU  = report.Figure{Name: "brokers' CPU", Unit: "s/GiB", Target: 6}
	largeBatchesRate = report.Figure{Name: "rate", Unit: "MiB/s", HigherIsBetter: true, Target: 2}
	largeBatchesCPU  = report.Figure{Name: "brokers' CPU", Unit: "s/GiB", Target: 3}
	loadedMemory     = report.Figure{Name: "a broker's anonymous memory", Unit: "MiB", Target: 10}

	smallWritesWorkload  = writesWorkload("writes", smallWritesRate, smallWritesCPU)
	smallBatchesWorkload = bulkWorkload("bulk-16k", "512 MiB of 1 KiB records to one consumer, 12 partitions, 16 KiB batches",
		16<<10, smallBatchesRate, smallBatchesCPU)
	largeBatchesWorkload = bulkWorkload("bulk-1m", "the same in 1 MB batches", largeBatchBytes, largeBatchesRate, largeBatchesCPU)
	loadedMemoryWorkload = &workload{
		name: "memory", title: "after those",
		figures: []report.Figure{loadedMemory},
		run:     func(_ context.Context, t *trial) error { return t.recordMemory(loadedMemory, t.brokers) },
		after:   []*workload{smallWritesWorkload, smallBatchesWorkload, largeBatchesWorkload},
	}
)

func startSmallWrites(ctx context.Context, c *cluster) (*load, error) {
	return startLoad(ctx, c, loadPlan{partitions: standardPartitions, clients: 32})
}

// writesWorkload reports the fastest round of the warm-up, which is this very load. A new topic and new
// connections would send a JVM back to slower code for a while.
func writesWorkload(name string, rate, cpu report.Figure) *workload {
	run := func(_ context.Context, t *trial) error {
		best := slices.MaxFunc(t.warmRounds, func(a, b writeRound) int { return cmp.Compare(a.rate, b.rate) })
		t.record(rate, best.rate)
		t.record(cpu, best.cpuMicros)
		return nil
	}
	return &workload{
		name: name, title: "32 clients, each one 100-byte record at a time, 12 partitions", figures: []report.Figure{rate, cpu}, run: run, needs: warm,
	}
}

func bulkWorkload(name, title string, batchBytes int32, rate, cpu report.Figure) *workload {
	run := func(ctx context.Context, t *trial) error {
		records := scaled(t.opts, int64(bulkRecords))
		b := bulk{records: records, batchBytes: batchBytes, streamPlan: streamPlan{values: countingValues(bulkRecordBytes, records)}}
		best, err := fastestOf(bulkPasses, func() (transfer, error) { return b.pass(ctx, t.cluster) })
		if err != nil {
			return err
		}
		t.record(rate, best.mebibytesPerSecond())
		t.record(cpu, best.cpuPerGibibyte())
		return nil
	}
	return &workload{name: name, title: title, figures: []report.Figure{rate, cpu}, run: run, needs: warm}
}
