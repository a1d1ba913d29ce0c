package main

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sys/unix"

	"github.com/kontiki-log/kontiki/internal/batch"
)

const (
	bulkRecordBytes    = 1 << 10
	bulkRecordOverhead = 12       // at most, for the lengths and deltas around a value
	bulkBuffered       = 32 << 10 // records: the 32 MiB that Kafka's own producer buffers
)

// A transfer is what it took to move some bytes of records' values.
type transfer struct {
	bytes     int64
	took, cpu time.Duration
}

func (t transfer) mebibytesPerSecond() float64 {
	return float64(t.bytes) / (1 << 20) / t.took.Seconds()
}
func (t transfer) cpuPerGibibyte() float64 { return t.cpu.Seconds() / (float64(t.bytes) / (1 << 30)) }

// measureTransfer times work, and what the nodes spend meanwhile.
func measureTransfer(nodes []*node, bytes int64, work func() error) (transfer, error) {
	began := time.Now()
	cpu, err := cpuDuring(nodes, work)
	return transfer{bytes: bytes, took: time.Since(began), cpu: cpu}, err
}

// fastestOf counts the fastest of some passes, since the first is also the warm-up of its path.
func fastestOf(passes int, pass func() (transfer, error)) (fastest transfer, err error) {
	for i := range passes {
		next, err := pass()
		if err != nil {
			return transfer{}, err
		}
		if i == 0 || next.took < fastest.took {
			fastest = next
		}
	}
	return fastest, nil
}

// bulk sends records of bulkRecordBytes from one producer to its consumers as fast as they will go.
type bulk struct {
	streamPlan
	records    int64
	batchBytes int32 // before any compression
}

// pass leaves nothing of its topic in the page cache.
func (b bulk) pass(ctx context.Context, c *cluster) (transfer, error) {
	written, moved, err := b.fill(ctx, c)
	if err != nil {
		return transfer{}, err
	}
	return moved, written.dropFromPageCache()
}

func (b bulk) fill(ctx context.Context, c *cluster) (written *topic, moved transfer, err error) {
	// With no linger, a broker that kept up with the client would be sent smaller batches than one
	// that did not. So the client lingers, and a partition gets a batch's worth of records in a row.
	b.options = append([]kgo.Opt{kgo.ProducerBatchMaxBytes(b.batchBytes), kgo.MaxBufferedRecords(bulkBuffered), kgo.ProducerLinger(5 * time.Millisecond)}, b.options...)
	inRow := int64(b.batchBytes-batch.HeaderBytes) / (bulkRecordBytes + bulkRecordOverhead)
	err = c.withStream(ctx, b.streamPlan, func(s stream) (err error) {
		written = s.topic
		produce := func(ctx context.Context) error {
			for serial := int64(0); serial < b.records && ctx.Err() == nil; serial++ {
				s.writer.send(ctx, int32(serial/inRow%standardPartitions), serial)
			}
			return nil
		}
		moved, err = measureTransfer(c.brokers, b.records*bulkRecordBytes, func() error { return s.pump(ctx, b.records, produce, nil) })
		return err
	})
	return written, moved, err
}

// dropFromPageCache writes a topic's segments out and frees their memory, so that what runs next
// meets neither their write-back nor a fuller cache.
func (t *topic) dropFromPageCache() error {
	for _, broker := range t.cluster.brokers {
		if err := dropFilesFromPageCache(broker.DataDir, t.name+"-*/*.log"); err != nil {
			return err
		}
	}
	return nil
}

func dropFilesFromPageCache(dir, pattern string) error {
	names, err := fs.Glob(os.DirFS(dir), pattern)
	if err != nil {
		return err
	}
	for _, name := range names {
		file, err := os.Open(filepath.Join(dir, name))
		if err != nil {
			return err
		}
		if err := errors.Join(file.Sync(), unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED), file.Close()); err != nil {
			return err
		}
	}
	return nil
}
