package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/kontiki-log/kontiki/bench/internal/host"
	"github.com/kontiki-log/kontiki/bench/internal/report"
	"github.com/kontiki-log/kontiki/bench/internal/stats"
	"github.com/kontiki-log/kontiki/internal/devcluster"
)

const (
	// The narrow cluster has one topic, and the wide one has widthTopics.
	widthTopics          = 10
	widthTopicPartitions = 10_000
	widthDescriptors     = 20_000
	leastDescriptors     = 200
	// widthIdleTime is the period of the collections that Go's runtime would force.
	widthIdleTime = 2 * time.Minute
)

// A growth is one quantity at both widths.
type growth struct{ narrow, wide, ratio report.Figure }

func newGrowth(name, unit string, limit float64) growth {
	return growth{
		narrow: report.Figure{Name: name + ", at 10,000", Unit: unit},
		wide:   report.Figure{Name: name + ", at 100,000", Unit: unit, Limit: limit},
		ratio:  report.Figure{Name: name + ", growth", Unit: "times", Limit: widthTopics},
	}
}

var (
	widthCreation    = newGrowth("create, write to and flush each", "s", 0)
	widthCreationCPU = newGrowth("cluster's CPU for that", "s", 0)
	widthMemory      = newGrowth("the largest broker's anonymous memory", "MiB", 1024)
	widthFailover    = newGrowth("kill -9 until all are led again", "s", 3)
	widthRestart     = newGrowth("restart after it to full ISR", "s", 0)

	widthIdleCPU      = report.Figure{Name: "cluster's CPU while they idle", Unit: "% of a core", Limit: 5}
	widthEmptyLatency = report.Figure{Name: "p50 of 500 records a second without them", Unit: "ms"}
	widthLatency      = report.Figure{Name: "p50 beside them", Unit: "ms"}
	widthSlowdown     = report.Figure{Name: "p50 beside them, against without", Unit: "times", Limit: 1.5}

	widthWorkload = &workload{
		name: "width", title: "100,000 partitions under a limit of 20,000 descriptors",
		figures: []report.Figure{
			widthCreation.narrow, widthCreation.wide, widthCreation.ratio,
			widthCreationCPU.narrow, widthCreationCPU.wide, widthCreationCPU.ratio,
			widthMemory.narrow, widthMemory.wide, widthMemory.ratio,
			widthIdleCPU, widthEmptyLatency, widthLatency, widthSlowdown,
			widthFailover.narrow, widthFailover.wide, widthFailover.ratio,
			widthRestart.narrow, widthRestart.wide, widthRestart.ratio,
		},
		run: runWidth, needs: formatted, replicated: true, alone: true, spoils: true, slow: true,
	}
)

// A widening is a cluster that is given more and more topics.
type widening struct {
	*trial
	topics              []*topic
	filling, fillingCPU time.Duration // spent in fill so far
	memory              int64         // the most that a broker was seen to have
	narrow              map[growth]float64
}

func runWidth(ctx context.Context, t *trial) error {
	t.limitDescriptors(max(scaled(t.opts, widthDescriptors), leastDescriptors))
	if err := t.launchAndAwait(ctx); err != nil {
		return err
	}
	empty, err := t.medianLatency(ctx)
	if err != nil {
		return err
	}
	t.record(widthEmptyLatency, empty)
	if err := t.awaitScrubSchedule(ctx); err != nil {
		return err
	}

	w := &widening{trial: t, narrow: map[growth]float64{}}
	if err := w.widenTo(ctx, 1); err != nil {
		return err
	}
	if err := w.crashBroker(ctx); err != nil {
		return err
	}
	if err := w.widenTo(ctx, widthTopics); err != nil {
		return err
	}
	if err := w.measureIdle(ctx, empty); err != nil {
		return err
	}
	if err := w.crashBroker(ctx); err != nil {
		return err
	}
	return w.eachTopic(func(topic *topic) error { return topic.verify(ctx) })
}

// limitDescriptors sets the hard limit of the nodes that start from now on, which they cannot raise.
func (t *trial) limitDescriptors(limit int) {
	t.system.start = func(n devcluster.Node) (*devcluster.Process, error) {
		program, err := filepath.Abs(filepath.Join(t.opts.binDir, n.Program()))
		if err != nil {
			return nil, err
		}
		return devcluster.StartProcess(n, []string{"sh", "-c", `ulimit -n "$0" && exec "$@"`, strconv.Itoa(limit), program, n.ConfigFile})
	}
}

// awaitScrubSchedule waits until the brokers have recorded that they are new. One that is killed sooner scrubs its logs on its return.
func (t *trial) awaitScrubSchedule(ctx context.Context) error {
	return retry(ctx, "the brokers to schedule their first scrub", func() error {
		for _, broker := range t.brokers {
			if _, err := os.Stat(filepath.Join(broker.DataDir, "kontiki-scrub")); err != nil {
				return err
			}
		}
		return nil
	})
}

func (t *trial) medianLatency(ctx context.Context) (float64, error) {
	millis, err := t.sampleLatencies(ctx, wideLatencyTime)
	if err != nil {
		return 0, err
	}
	return stats.Percentile(millis, 50), nil
}

func (w *widening) note(g growth, value float64) {
	if len(w.topics) < widthTopics {
		w.narrow[g] = value
		w.record(g.narrow, value)
		return
	}
	w.record(g.wide, value)
	w.record(g.ratio, value/w.narrow[g])
}

func (w *widening) eachTopic(do func(*topic) error) error {
	for _, topic := range w.topics {
		if err := do(topic); err != nil {
			return err
		}
	}
	return nil
}

func (w *widening) awaitFullISRs(ctx context.Context) error {
	return w.eachTopic(func(topic *topic) error { return topic.awaitFullISR(ctx) })
}

func (w *widening) widenTo(ctx context.Context, topics int) error {
	began := time.Now()
	cpu, err := cpuDuring(w.nodes(), func() error { return w.fill(ctx, topics) })
	if err != nil {
		return err
	}
	w.filling, w.fillingCPU = w.filling+time.Since(began), w.fillingCPU+cpu
	w.note(widthCreation, w.filling.Seconds())
	w.note(widthCreationCPU, w.fillingCPU.Seconds())
	if err := w.awaitFullISRs(ctx); err != nil {
		return err
	}
	return w.sampleMemory()
}

// fill includes the flush, or only the longer of the two would pay for one.
func (w *widening) fill(ctx context.Context, topics int) error {
	for len(w.topics) < topics {
		topic, err := w.createTopic(ctx, int32(scaled(w.opts, widthTopicPartitions)))
		if err != nil {
			return err
		}
		if err := topic.writeToEach(ctx, kgo.MetadataMinAge(wideMetadataAge)); err != nil {
			return err
		}
		w.topics = append(w.topics, topic)
	}
	return w.awaitFlush(ctx)
}

func (w *widening) sampleMemory() error {
	for _, broker := range w.brokers {
		bytes, err := host.AnonymousBytes(broker.process.Pid())
		if err != nil {
			return err
		}
		w.memory = max(w.memory, bytes)
	}
	return nil
}

func (w *widening) measureIdle(ctx context.Context, emptyLatency float64) error {
	began := time.Now()
	cpu, err := cpuDuring(w.nodes(), func() error { return sleep(ctx, scaled(w.opts, widthIdleTime)) })
	if err != nil {
		return err
	}
	w.record(widthIdleCPU, 100*cpu.Seconds()/time.Since(began).Seconds())
	latency, err := w.medianLatency(ctx)
	if err != nil {
		return err
	}
	w.record(widthLatency, latency)
	w.record(widthSlowdown, latency/emptyLatency)
	return nil
}

// awaitFlush waits until the brokers have done what the writes left for later: each lists every log as synced.
func (w *widening) awaitFlush(ctx context.Context) error {
	for _, broker := range w.brokers {
		err := retry(ctx, fmt.Sprintf("%v to flush its logs", broker), func() error {
			text, err := os.ReadFile(filepath.Join(broker.DataDir, "recovery-point-offset-checkpoint"))
			if err != nil {
				return err
			}
			synced := map[string]int32{}
			for line := range strings.Lines(string(text)) {
				if name, rest, _ := strings.Cut(line, " "); !strings.HasSuffix(rest, " 0\n") {
					synced[name]++
				}
			}
			return w.eachTopic(func(topic *topic) error {
				if synced[topic.name] < topic.partitions {
					return fmt.Errorf("it has flushed %d logs of %s", synced[topic.name], topic.name)
				}
				return nil
			})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// crashBroker kills a leader, and starts it again once the others lead in its place.
func (w *widening) crashBroker(ctx context.Context) error {
	victim, err := w.topics[len(w.topics)-1].firstLeader(ctx)
	if err != nil {
		return err
	}
	began := time.Now()
	if err := victim.end(ctx, syscall.SIGKILL); err != nil {
		return err
	}
	var survivors errgroup.Group
	for _, broker := range w.brokers {
		if broker != victim {
			survivors.Go(func() error {
				return w.eachTopic(func(topic *topic) error { return topic.awaitLeadersBut(ctx, victim, broker) })
			})
		}
	}
	if err := survivors.Wait(); err != nil {
		return err
	}
	w.note(widthFailover, time.Since(began).Seconds())

	began = time.Now()
	if err := w.start(victim); err != nil {
		return err
	}
	if err := w.awaitFullISRs(ctx); err != nil {
		return err
	}
	w.note(widthRestart, time.Since(began).Seconds())
	if err := w.sampleMemory(); err != nil {
		return err
	}
	w.note(widthMemory, float64(w.memory)/(1<<20))
	return nil
}

// awaitLeadersBut waits until a broker, which says so only once it has taken its own roles, names a live leader for every partition.
func (t *topic) awaitLeadersBut(ctx context.Context, dead, asked *node) error {
	return retry(ctx, fmt.Sprintf("%v to list new leaders", asked), func() error {
		partitions, err := t.describe(ctx, asked)
		for _, p := range partitions {
			if p.Leader < 0 || p.Leader == dead.ID {
				return fmt.Errorf("%s-%d has leader %d", t.name, p.Partition, p.Leader)
			}
		}
		return err
	})
}
