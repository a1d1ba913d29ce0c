package main

import (
	"context"
	"path/filepath"
	"syscall"

	"github.com/kontiki-log/kontiki/bench/internal/copying"
	"github.com/kontiki-log/kontiki/bench/internal/report"
	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/devcluster"
)

const sendfilePasses = 5

var (
	sendfileCPU    = report.Figure{Name: "broker's CPU with sendfile", Unit: "s/GiB"}
	copyingCPU     = report.Figure{Name: "broker's CPU when built to copy", Unit: "s/GiB"}
	sendfileSaving = report.Figure{Name: "saved by sendfile", Unit: "%", HigherIsBetter: true}

	sendfileWorkload = &workload{
		name: "sendfile", title: "512 MiB from the page cache to one consumer, in 1 MB batches",
		figures: []report.Figure{sendfileCPU, copyingCPU, sendfileSaving},
		run:     runSendfile, needs: absent, single: true, alone: true,
	}
)

func runSendfile(ctx context.Context, t *trial) error {
	sendingBroker, copyingBroker, err := copying.Build(ctx, t.dir)
	if err != nil {
		return err
	}
	sent, err := serveCached(ctx, t, sendingBroker)
	if err != nil {
		return err
	}
	copied, err := serveCached(ctx, t, copyingBroker)
	if err != nil {
		return err
	}
	t.record(sendfileCPU, sent.cpuPerGibibyte())
	t.record(copyingCPU, copied.cpuPerGibibyte())
	t.record(sendfileSaving, 100*(1-sent.cpuPerGibibyte()/copied.cpuPerGibibyte()))
	return nil
}

// serveCached fills a topic on a new cluster whose one broker is the given program, and reads it again and again.
func serveCached(ctx context.Context, t *trial, broker string) (best transfer, err error) {
	sys, err := installKontiki(ctx, t.opts)
	if err != nil {
		return best, err
	}
	startUsual := sys.start
	sys.start = func(n devcluster.Node) (*devcluster.Process, error) {
		if n.Role == config.RoleBroker {
			return devcluster.StartProcess(n, []string{broker, n.ConfigFile})
		}
		return startUsual(n)
	}
	dir := filepath.Join(t.dir, filepath.Base(broker)+"-cluster")
	c, err := formatCluster(ctx, dir, sys, shape{controllers: 1, brokers: 1, minISR: 1}, t.opts.properties)
	if err != nil {
		return best, err
	}
	defer c.discard(t.opts.keep)
	records := scaled(t.opts, int64(bulkRecords))
	b := bulk{records: records, batchBytes: largeBatchBytes, streamPlan: streamPlan{values: countingValues(bulkRecordBytes, records)}}
	err = c.supervise(ctx, t.opts.timeout, func(ctx context.Context) error {
		if err := c.launchAndAwait(ctx); err != nil {
			return err
		}
		topic, written, err := b.fill(ctx, c)
		if err != nil {
			return err
		}
		syscall.Sync() // or write-back would compete with the reads
		best, err = fastestOf(sendfilePasses, func() (transfer, error) {
			return measureTransfer(c.brokers, written.bytes, func() error { return topic.verify(ctx) })
		})
		return err
	})
	return best, err
}
