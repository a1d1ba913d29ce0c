package main

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/kontiki-log/kontiki/bench/internal/host"
	"github.com/kontiki-log/kontiki/bench/internal/report"
)

const (
	// Together these can have 600 MB waiting at each broker, which is over twice its budget.
	floodConnections, floodInFlight = 360, 5
	floodRecords, floodRecordBytes  = 60, 16 << 10
	floodWriteMiB                   = floodRecords * floodRecordBytes / float64(1<<20)

	// capacityConnections keep the cluster busy, with little left to queue.
	capacityConnections = 2 * standardPartitions
	capacityRounds      = 3 // The best counts, or twice the rate might be no overload.
	capacityTime        = 2 * time.Second
	overloadTime        = 8 * time.Second

	// budgetMiB is what a broker takes queued.max.request.bytes to be by default.
	budgetMiB = 256
)

var (
	capacityRate   = report.Figure{Name: "what it can carry for 2 s", Unit: "MiB/s", HigherIsBetter: true}
	sustainedRate  = report.Figure{Name: "what it can carry for 8 s", Unit: "MiB/s", HigherIsBetter: true}
	overloadRate   = report.Figure{Name: "what it carries in 8 s of twice the former", Unit: "MiB/s", HigherIsBetter: true}
	overloadShare  = report.Figure{Name: "that over what it can carry for as long", HigherIsBetter: true, Limit: 0.7}
	overloadDelay  = report.Figure{Name: "longest that a client is held back", Unit: "s"}
	overloadSent   = report.Figure{Name: "writes that it lets the clients send in that time", Unit: "%", HigherIsBetter: true}
	overloadAcks   = report.Figure{Name: "those of them that succeed", Unit: "%", HigherIsBetter: true, Limit: 100}
	overloadMemory = report.Figure{Name: "peak of any broker's anonymous memory", Unit: "MiB", Limit: budgetMiB}
	overloadSteady = report.Figure{Name: "partitions with the same leader epoch and a full ISR", Unit: "%", HigherIsBetter: true, Limit: 100}
	tailAfter      = report.Figure{Name: "p99 afterwards", Unit: "ms"}
	tailGrowth     = report.Figure{Name: "that over the usual", Limit: 2}
	memoryAfter    = report.Figure{Name: "a broker's anonymous memory afterwards", Unit: "MiB"}

	overloadWorkload = &workload{
		name: "overload", title: "twice the load that the cluster can carry, in 1 MB batches on 360 connections",
		figures: []report.Figure{
			capacityRate, sustainedRate, overloadRate, overloadShare, overloadDelay, overloadSent, overloadAcks, overloadMemory, overloadSteady,
			usualTail, tailAfter, tailGrowth, memoryAfter,
		},
		run: runOverload, needs: formatted, alone: true, replicated: true, spoils: true,
	}
)

func runOverload(ctx context.Context, t *trial) error {
	if err := t.launchAndAwait(ctx); err != nil {
		return err
	}
	topic, err := t.readyTopic(ctx, standardPartitions)
	if err != nil {
		return err
	}
	before, err := topic.describe(ctx, t.brokers[0])
	if err != nil {
		return err
	}
	usual, err := t.recordTail(ctx, usualTail)
	if err != nil {
		return err
	}
	if err := t.overload(ctx, topic, before); err != nil {
		return err
	}
	after, err := t.recordTail(ctx, tailAfter)
	if err != nil {
		return err
	}
	t.record(tailGrowth, after/usual)
	if err := t.recordMemory(memoryAfter, t.brokers); err != nil {
		return err
	}
	return topic.verify(ctx)
}

func (t *trial) overload(ctx context.Context, topic *topic, before []kmsg.MetadataResponseTopicPartition) error {
	carried := func(lasts time.Duration) (float64, error) {
		full := &flood{topic: topic, partitions: before, connections: capacityConnections, lasts: scaled(t.opts, lasts)}
		if err := full.run(ctx); err != nil {
			return 0, err
		}
		return full.rate, topic.dropFromPageCache()
	}
	var capacity float64
	for range capacityRounds {
		rate, err := carried(capacityTime)
		if err != nil {
			return err
		}
		capacity = max(capacity, rate)
	}
	sustained, err := carried(overloadTime) // A burst is over before the disk and fresh memory take their toll.
	if err != nil {
		return err
	}
	twice := &flood{topic: topic, partitions: before, connections: floodConnections, lasts: scaled(t.opts, overloadTime)}
	twice.spacing = time.Duration(float64(time.Second) * floodWriteMiB / (2 * capacity))
	peak, err := peakMemoryDuring(ctx, t.brokers, twice.run)
	if err != nil {
		return err
	}
	after, err := topic.describe(ctx, t.brokers[0])
	if err != nil {
		return err
	}
	steady := 0
	for i, p := range after {
		if p.LeaderEpoch == before[i].LeaderEpoch && len(p.ISR) == len(t.brokers) {
			steady++
		}
	}
	t.record(capacityRate, capacity)
	t.record(sustainedRate, sustained)
	t.record(overloadRate, twice.rate)
	t.record(overloadShare, twice.rate/sustained)
	t.record(overloadDelay, twice.longestDelay.Seconds())
	t.record(overloadSent, 100*float64(twice.sent.Load())/float64(1+twice.lasts/twice.spacing))
	t.record(overloadAcks, 100*float64(twice.acknowledged.Load())/float64(twice.sent.Load()))
	t.record(overloadMemory, float64(peak)/(1<<20))
	t.record(overloadSteady, 100*float64(steady)/float64(len(after)))
	return nil
}

func peakMemoryDuring(ctx context.Context, nodes []*node, work func(context.Context) error) (peak int64, err error) {
	watching, stop := context.WithCancel(ctx)
	var watcher errgroup.Group
	watcher.Go(func() error {
		for ok := true; ok; ok = sleep(watching, 20*time.Millisecond) == nil {
			for _, n := range nodes {
				bytes, err := host.AnonymousBytes(n.process.Pid())
				if err != nil {
					return err
				}
				peak = max(peak, bytes)
			}
		}
		return nil
	})
	err = work(ctx)
	stop()
	err = errors.Join(err, watcher.Wait())
	return peak, err
}

// A flood offers writes on a fixed schedule, whatever becomes of earlier ones. A write is late
// only if the broker does not read it, or its connection has as many in flight as a producer would.
// Those that are still unsent when the time is up are never sent.
type flood struct {
	topic       *topic
	partitions  []kmsg.MetadataResponseTopicPartition
	connections int
	lasts       time.Duration
	spacing     time.Duration // between two writes, of any connections

	began              time.Time
	sent, acknowledged atomic.Int64
	rate               float64       // in MiB/s, up to the last answer
	longestDelay       time.Duration // from when a write was due until its answer
}

func (f *flood) run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	conns, writes := make([]*bareConn, f.connections), make([]*bareWrite, f.connections)
	for i := range conns {
		p := f.partitions[i%len(f.partitions)]
		leader, err := f.topic.cluster.node(p.Leader)
		if err == nil {
			conns[i], err = dialBare(ctx, leader)
		}
		if err != nil {
			return errors.Join(err, group.Wait())
		}
		writes[i] = f.topic.newBareWrite(p.Partition, int64(i), floodRecords, floodRecordBytes)
	}
	delays := make([]time.Duration, f.connections)
	f.began = time.Now()
	for i, conn := range conns {
		unanswered := make(chan time.Time, floodInFlight-1) // The receiver holds one more.
		group.Go(func() error { return f.send(ctx, conn, writes[i], i, unanswered) })
		group.Go(func() error {
			for due := range unanswered {
				if _, err := conn.acknowledgement(writes[i]); err == nil {
					f.acknowledged.Add(1)
				} else if _, refused := errors.AsType[*kerr.Error](err); !refused {
					return err
				}
				delays[i] = max(delays[i], time.Since(due))
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if f.acknowledged.Load() == 0 {
		return errors.New("no write succeeded")
	}
	f.rate, f.longestDelay = float64(f.acknowledged.Load())*floodWriteMiB/time.Since(f.began).Seconds(), slices.Max(delays)
	return nil
}

func (f *flood) send(ctx context.Context, conn *bareConn, write *bareWrite, turn int, unanswered chan<- time.Time) error {
	defer close(unanswered)
	for ; ; turn += f.connections {
		after := time.Duration(turn) * f.spacing
		if max(after, time.Since(f.began)) > f.lasts {
			return nil
		}
		due := f.began.Add(after)
		time.Sleep(time.Until(due))
		select {
		case unanswered <- due:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		f.sent.Add(1)
		if _, err := conn.Write(write.frame); err != nil {
			return err
		}
	}
}
