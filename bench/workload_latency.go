package main

import (
	"context"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kontiki-log/kontiki/bench/internal/report"
	"github.com/kontiki-log/kontiki/bench/internal/stats"
)

const (
	latencyInterval = time.Second / 500
	latencyLeadIn   = 3 * time.Second
	latencyTime     = 12 * time.Second
)

// plottedPercentiles end where the samples do: six lie beyond the last.
var plottedPercentiles = []float64{1, 25, 50, 65, 75, 85, 90, 93, 95, 97, 98, 98.5, 99, 99.3, 99.5, 99.7, 99.8, 99.9}

var (
	latencyMedian = report.Figure{Name: "p50", Unit: "ms", Target: 3}
	latencyTail   = report.Figure{Name: "p99", Unit: "ms", Target: 10}

	latencyWorkload = &workload{
		name: "latency", title: "500 records a second, from when each was due until consumed",
		figures: []report.Figure{latencyMedian, latencyTail},
		run:     runLatency, needs: warm,
	}
)

func runLatency(ctx context.Context, t *trial) error {
	millis, err := t.sampleLatencies(ctx, latencyTime)
	if err != nil {
		return err
	}
	t.record(latencyMedian, stats.Percentile(millis, 50))
	t.record(latencyTail, stats.Percentile(millis, 99))
	var curve []report.Percentile
	for _, percent := range plottedPercentiles {
		curve = append(curve, report.Percentile{Percent: percent, Millis: stats.Percentile(millis, percent)})
	}
	t.race.Latencies[t.system.name] = curve
	return nil
}

// sampleLatencies is sampleStream for small records and one consumer.
func (t *trial) sampleLatencies(ctx context.Context, d time.Duration) (millis []float64, err error) {
	return t.sampleStream(ctx, streamPlan{values: zeroValues(smallRecordBytes)}, latencyLeadIn, d)
}

// sampleStream sends records on a fixed schedule, whatever becomes of earlier ones, and times each
// from when it was due. A stall therefore counts against every record that it holds up.
func (t *trial) sampleStream(ctx context.Context, plan streamPlan, unmeasured, d time.Duration) (millis []float64, err error) {
	leadIn := scaled(t.opts, int64(unmeasured/latencyInterval))
	records := leadIn + scaled(t.opts, int64(d/latencyInterval))
	var mu sync.Mutex // between the readers
	err = t.withStream(ctx, plan, func(s stream) error {
		schedule, err := newSchedule(latencyInterval)
		if err != nil {
			return err
		}
		defer schedule.timer.Close()
		produce := func(ctx context.Context) error {
			for serial := int64(0); serial < records && ctx.Err() == nil; serial++ {
				if err := schedule.await(serial); err != nil {
					return err
				}
				s.writer.send(ctx, int32(serial%standardPartitions), serial)
			}
			return nil
		}
		return s.pump(ctx, records, produce, func(record *kgo.Record) {
			if serial := serialOf(record); serial >= leadIn {
				late := time.Since(schedule.due(serial))
				mu.Lock()
				millis = append(millis, late.Seconds()*1000)
				mu.Unlock()
			}
		})
	})
	return millis, err
}
