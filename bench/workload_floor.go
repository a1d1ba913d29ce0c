package main

import (
	"context"
	"os"
	"time"

	"github.com/kontiki-log/kontiki/bench/internal/relay"
	"github.com/kontiki-log/kontiki/bench/internal/report"
)

var (
	floorCPU   = report.Figure{Name: "relays' CPU", Unit: "s/GiB"}
	floorRate  = report.Figure{Name: "relays' rate", Unit: "MiB/s", HigherIsBetter: true}
	floorRatio = report.Figure{Name: "brokers' CPU in 1 MB batches, over the relays'", Limit: 1.3}

	floorWorkload = &workload{
		name: "floor", title: "512 MiB through three relays that only receive, checksum, write and sendfile",
		figures: []report.Figure{floorRate, floorCPU, floorRatio},
		run:     runFloor, after: []*workload{largeBatchesWorkload}, replicated: true, alone: true,
	}
)

func runFloor(ctx context.Context, t *trial) error {
	brokersCPU, err := t.earlier(largeBatchesWorkload, largeBatchesCPU)
	if err != nil {
		return err
	}
	blocks := scaled(t.opts, bulkRecords*bulkRecordBytes/relay.BlockBytes)
	best, err := fastestOf(bulkPasses, func() (transfer, error) {
		dir, err := os.MkdirTemp(t.dir, "pass-")
		if err != nil {
			return transfer{}, err
		}
		moved, err := relayOnce(ctx, dir, len(t.brokers), blocks)
		if err != nil {
			return moved, err
		}
		return moved, dropFilesFromPageCache(dir, "*")
	})
	if err != nil {
		return err
	}
	t.record(floorRate, best.mebibytesPerSecond())
	t.record(floorCPU, best.cpuPerGibibyte())
	t.record(floorRatio, brokersCPU/best.cpuPerGibibyte())
	return nil
}

func relayOnce(ctx context.Context, dir string, relays, blocks int) (transfer, error) {
	chain, err := relay.Start(dir, relays)
	if err != nil {
		return transfer{}, err
	}
	defer chain.Close()
	// A first block shows that every relay has started, which is no part of the cost.
	if err := chain.Pass(ctx, 1); err != nil {
		return transfer{}, err
	}
	before, err := chain.CPU()
	if err != nil {
		return transfer{}, err
	}
	began := time.Now()
	if err := chain.Pass(ctx, blocks); err != nil {
		return transfer{}, err
	}
	after, err := chain.CPU()
	return transfer{bytes: int64(blocks) * relay.BlockBytes, took: time.Since(began), cpu: after - before}, err
}
