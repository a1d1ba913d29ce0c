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
		writes, took, err := load.count(scaled(r.opts, warmUpRound))
		if err != nil {
			return err
		}
		elapsed += took
		result.Rates = append(result.Rates, writes/took.Seconds())
		result.Settled = elapsed >= least && stats.StoppedImproving(result.Rates)
	}
	result.Seconds = elapsed.Seconds()
	r.race.WarmUps[r.system.name] = result
	r.logf("warm-up: %v: %.0f writes a second", result, result.Rates)
	return nil
}
