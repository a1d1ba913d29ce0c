package main

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sys/unix"

	"github.com/kontiki-log/kontiki/bench/internal/report"
	"github.com/kontiki-log/kontiki/internal/batch"
)

const (
	countedRounds = 4

	bulkRecordBytes    = 1 << 10
	bulkRecordOverhead = 12 // at most, for the lengths and deltas around a value
	bulkRecords        = 512 << 10
	bulkBuffered       = 32 << 10 // records: the 32 MiB that Kafka's own producer buffers
	bulkPasses         = 3
)

var (
	smallWritesRate = report.Figure{Name: "writes a second", HigherIsBetter: true, Target: 3}
	smallWritesCPU  = report.Figure{Name: "brokers' CPU a write", Unit: "µs", Target: 5}
	loadedMemory    = report.Figure{Name: "a broker's anonymous memory", Unit: "MiB", Target: 10}

	smallWritesWorkload = &workload{
		name: "writes", title: "32 clients, each one 100-byte record at a time, 12 partitions",
		figures: []report.Figure{smallWritesRate, smallWritesCPU},
		run:     runSmallWrites, needs: warm,
	}
	smallBatchesWorkload = bulk{
		batchBytes: 16 << 10,
		rate:       report.Figure{Name: "rate", Unit: "MiB/s", HigherIsBetter: true, Target: 4},
		cpu:        report.Figure{Name: "brokers' CPU", Unit: "s/GiB", Target: 6},
	}.workload("bulk-16k", "512 MiB of 1 KiB records to one consumer, 12 partitions, 16 KiB batches")
	largeBatchesWorkload = bulk{
		batchBytes: 1_000_000,
		rate:       report.Figure{Name: "rate", Unit: "MiB/s", HigherIsBetter: true, Target: 2},
		cpu:        report.Figure{Name: "brokers' CPU", Unit: "s/GiB", Target: 3},
	}.workload("bulk-1m", "the same in 1 MB batches")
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

// runSmallWrites reports the end of the warm-up, which is this very load. A new topic and new
// connections would send a JVM back to slower code for a while.
func runSmallWrites(_ context.Context, t *trial) error {
	last := t.warmRounds[max(0, len(t.warmRounds)-countedRounds):]
	best := slices.MaxFunc(last, func(a, b writeRound) int { return cmp.Compare(a.rate, b.rate) })
	t.record(smallWritesRate, best.rate)
	t.record(smallWritesCPU, best.cpuMicros)
	return nil
}

// bulk sends records from one producer to one consumer as fast as they will go.
type bulk struct {
	batchBytes int32
	rate, cpu  report.Figure
}

func (b bulk) workload(name, title string) *workload {
	return &workload{name: name, title: title, figures: []report.Figure{b.rate, b.cpu}, run: b.run, needs: warm}
}

// run counts the fastest pass, since the first is also the warm-up of this path.
func (b bulk) run(ctx context.Context, t *trial) error {
	records := scaled(t.opts, int64(bulkRecords))
	var fastest, itsCPU time.Duration
	for range bulkPasses {
		took, cpu, err := b.pass(ctx, t.cluster, records)
		if err != nil {
			return err
		}
		if fastest == 0 || took < fastest {
			fastest, itsCPU = took, cpu
		}
	}
	bytes := float64(records * bulkRecordBytes)
	t.record(b.rate, bytes/(1<<20)/fastest.Seconds())
	t.record(b.cpu, itsCPU.Seconds()/(bytes/(1<<30)))
	return nil
}

func (b bulk) pass(ctx context.Context, c *cluster, records int64) (took, cpu time.Duration, err error) {
	// With no linger, a broker that kept up with the client would be sent smaller batches than one
	// that did not. So the client lingers, and a partition gets a batch's worth of records in a row.
	options := []kgo.Opt{kgo.ProducerBatchMaxBytes(b.batchBytes), kgo.MaxBufferedRecords(bulkBuffered), kgo.ProducerLinger(5 * time.Millisecond)}
	inRow := int64(b.batchBytes-batch.HeaderBytes) / (bulkRecordBytes + bulkRecordOverhead)
	var written *topic
	err = c.withStream(ctx, bulkRecordBytes, options, func(s stream) (err error) {
		written = s.topic
		produce := func(ctx context.Context) error {
			for serial := int64(0); serial < records && ctx.Err() == nil; serial++ {
				s.writer.send(ctx, int32(serial/inRow%standardPartitions), serial)
			}
			return nil
		}
		began := time.Now()
		cpu, err = cpuDuring(c.brokers, func() error { return s.pump(ctx, records, produce, nil) })
		took = time.Since(began)
		return err
	})
	if err != nil {
		return 0, 0, err
	}
	return took, cpu, written.dropFromPageCache()
}

// dropFromPageCache writes a topic's segments out and frees their memory, so that what runs next
// meets neither their write-back nor a fuller cache.
func (t *topic) dropFromPageCache() error {
	for _, broker := range t.cluster.brokers {
		segments, err := fs.Glob(os.DirFS(broker.DataDir), t.name+"-*/*.log")
		if err != nil {
			return err
		}
		for _, segment := range segments {
			file, err := os.Open(filepath.Join(broker.DataDir, segment))
			if err != nil {
				return err
			}
			if err := errors.Join(file.Sync(), unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED), file.Close()); err != nil {
				return err
			}
		}
	}
	return nil
}
