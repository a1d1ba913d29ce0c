package main

import (
	"context"
	"time"

	"github.com/kontiki-log/kontiki/bench/internal/report"
	"github.com/kontiki-log/kontiki/bench/internal/stats"
)

const (
	warmUpRound   = 4 * time.Second
	longestWarmUp = 4 * time.Minute
)

// writeRound is one round of small writes: how many a second, and the brokers' CPU for each.
type writeRound struct{ rate, cpuMicros float64 }

// warmUp runs the load of small writes until its rate stops improving.
func (r *runner) warmUp(ctx context.Context) error {
	load, err := startSmallWrites(ctx, r.cluster)
	if err != nil {
		return err
	}
	defer load.close()
	var (
		result  report.WarmUp
		elapsed time.Duration
		least   = scaled(r.opts, r.system.warmUpPerBroker*time.Duration(r.shape.brokers))
	)
	for !result.Settled && elapsed < scaled(r.opts, longestWarmUp) {
		var writes float64
		var took time.Duration
		cpu, err := cpuDuring(r.cluster.brokers, func() (err error) {
			writes, took, err = load.count(scaled(r.opts, warmUpRound))
			return err
		})
		if err != nil {
			return err
		}
		r.cluster.warmRounds = append(r.cluster.warmRounds, writeRound{writes / took.Seconds(), float64(cpu.Microseconds()) / writes})
		elapsed += took
		result.Rates = append(result.Rates, writes/took.Seconds())
		result.Settled = elapsed >= least && stats.StoppedImproving(result.Rates)
	}
	result.Seconds = elapsed.Seconds()
	r.race.WarmUps[r.system.name] = result
	r.logf("warm-up: %v: %.0f writes a second", result, result.Rates)
	return load.finish()
}
