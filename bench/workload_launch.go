package main

import (
	"context"
	"time"

	"github.com/kontiki-log/kontiki/bench/internal/report"
)

// settleTime is how long a cluster is left alone before it counts as idle.
const settleTime = 10 * time.Second

var (
	launchTime           = report.Figure{Name: "time", Unit: "s", Target: 15}
	idleBrokerMemory     = report.Figure{Name: "a broker's anonymous memory", Unit: "MiB", Target: 15}
	idleControllerMemory = report.Figure{Name: "a controller's anonymous memory", Unit: "MiB", Target: 10}

	launchWorkload = &workload{
		name: "launch", title: "launch of formatted nodes to the first acknowledged record",
		figures: []report.Figure{launchTime},
		run:     runLaunch, needs: formatted, repeats: true,
	}
	idleWorkload = &workload{
		name: "idle", title: "idle",
		figures: []report.Figure{idleBrokerMemory, idleControllerMemory},
		run:     runIdle,
	}
)

func runLaunch(ctx context.Context, t *trial) error {
	began := time.Now()
	if err := t.launch(); err != nil {
		return err
	}
	topic, err := t.createTopic(ctx, 1)
	if err != nil {
		return err
	}
	if err := topic.writeToEach(ctx); err != nil {
		return err
	}
	t.record(launchTime, time.Since(began).Seconds())
	if err := t.awaitBrokers(ctx); err != nil {
		return err
	}
	return topic.verify(ctx)
}

func runIdle(ctx context.Context, t *trial) error {
	if err := sleep(ctx, scaled(t.opts, settleTime)); err != nil {
		return err
	}
	if err := t.recordMemory(idleBrokerMemory, t.brokers); err != nil {
		return err
	}
	return t.recordMemory(idleControllerMemory, t.controllers)
}
