package main

import (
	"time"

	"github.com/kontiki-log/kontiki/bench/internal/host"
	"github.com/kontiki-log/kontiki/bench/internal/report"
	"github.com/kontiki-log/kontiki/bench/internal/stats"
)

// cpuDuring is the processor time that the nodes use, all together, while work runs.
func cpuDuring(nodes []*node, work func() error) (time.Duration, error) {
	before, err := totalCPU(nodes)
	if err != nil {
		return 0, err
	}
	if err := work(); err != nil {
		return 0, err
	}
	after, err := totalCPU(nodes)
	return after - before, err
}

func totalCPU(nodes []*node) (time.Duration, error) {
	var total time.Duration
	for _, n := range nodes {
		used, err := host.CPU(n.process.Pid())
		if err != nil {
			return 0, err
		}
		total += used
	}
	return total, nil
}

// recordMemory records the nodes' mean anonymous memory, in MiB.
func (t *trial) recordMemory(figure report.Figure, nodes []*node) error {
	var sizes []float64
	for _, n := range nodes {
		bytes, err := host.AnonymousBytes(n.process.Pid())
		if err != nil {
			return err
		}
		sizes = append(sizes, float64(bytes)/(1<<20))
	}
	t.record(figure, stats.Mean(sizes))
	return nil
}
