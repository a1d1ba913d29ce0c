package main

import (
	"context"
	"errors"
	"log"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kontiki-log/kontiki/bench/internal/host"
	"github.com/kontiki-log/kontiki/bench/internal/report"
	"github.com/kontiki-log/kontiki/bench/internal/stats"
)

// tailTime gives a p99 forty samples beyond it.
const tailTime = 8 * time.Second

var (
	usualTail      = report.Figure{Name: "usual p99", Unit: "ms"}
	usualTailAhead = report.Figure{Name: "with priority: usual p99", Unit: "ms"}
)

// A neighbour moves bytes until ctx ends.
type neighbour func(ctx context.Context) (transfer, error)

// tailFigures are those of live records beside one neighbour.
type tailFigures struct{ tail, growth, rate report.Figure }

func tailFiguresOf(neighbour string, limit float64) tailFigures {
	return tailFigures{
		tail:   report.Figure{Name: neighbour + ": p99", Unit: "ms"},
		growth: report.Figure{Name: neighbour + ": that over the usual", Limit: limit},
		rate:   report.Figure{Name: neighbour + ": rate of the read", Unit: "MiB/s", HigherIsBetter: true},
	}
}

func listTails(usual report.Figure, all ...tailFigures) []report.Figure {
	figures := []report.Figure{usual}
	for _, f := range all {
		figures = append(figures, f.tail, f.growth, f.rate)
	}
	return figures
}

// recordTail measures the p99 of the latency workload.
func (t *trial) recordTail(ctx context.Context, figure report.Figure) (float64, error) {
	millis, err := t.sampleLatencies(ctx, tailTime)
	if err != nil {
		return 0, err
	}
	p99 := stats.Percentile(millis, 99)
	t.record(figure, p99)
	return p99, nil
}

func (t *trial) recordTailBeside(ctx context.Context, usual float64, figures tailFigures, read neighbour) error {
	reading, stop := context.WithCancel(ctx)
	var reader errgroup.Group
	var moved transfer
	reader.Go(func() (err error) {
		moved, err = read(reading)
		return err
	})
	beside, err := t.recordTail(ctx, figures.tail)
	stop()
	if err := errors.Join(err, reader.Wait()); err != nil {
		return err
	}
	t.record(figures.growth, beside/usual)
	t.record(figures.rate, moved.mebibytesPerSecond())
	return nil
}

// aheadOfNeighbours measures the usual p99 again and runs f, while the timed client and the broker come before all else
// on the machine. That stands for neighbours on other machines. Without the right to do so, it leaves those figures out.
func (t *trial) aheadOfNeighbours(ctx context.Context, f func(usual float64) error) (err error) {
	const brokerPriority, clientPriority = 1, 2
	broker := t.brokers[0].process.Pid()
	if err := host.SetPriority(broker, brokerPriority); errors.Is(err, os.ErrPermission) {
		log.Printf("leaving out the figures that need real-time priority: %v", err)
		return nil
	} else if err != nil {
		return err
	}
	defer func() {
		err = errors.Join(err, host.SetPriority(os.Getpid(), host.Ordinary), host.SetPriority(broker, host.Ordinary))
	}()
	if err := host.SetPriority(os.Getpid(), clientPriority); err != nil {
		return err
	}
	usual, err := t.recordTail(ctx, usualTailAhead)
	if err != nil {
		return err
	}
	return f(usual)
}
