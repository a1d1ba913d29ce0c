package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kontiki-log/kontiki/bench/internal/report"
	"github.com/kontiki-log/kontiki/internal/kafkapeer"
)

// Each run of the producer begins with records that its summary leaves out, while the tool's own JVM compiles.
const (
	perfWarmUpRecords, perfRecords           = 256 << 10, 384 << 10
	perfPacedWarmUpRecords, perfPacedRecords = 2 * perfPace, 3 * perfPace
	perfPace                                 = 1000 // records a second
)

var (
	perfProducerRate    = report.Figure{Name: "producer: rate", Unit: "MiB/s", HigherIsBetter: true, Target: 1}
	perfProducerLatency = report.Figure{Name: "producer: mean latency at that rate", Unit: "ms", Target: 1}
	perfProducerCPU     = report.Figure{Name: "producer: brokers' CPU", Unit: "s/GiB", Target: 1}
	perfPacedLatency    = report.Figure{Name: "producer: mean latency at 1,000 records a second", Unit: "ms", Target: 1}
	perfConsumerRate    = report.Figure{Name: "consumer: rate", Unit: "MiB/s", HigherIsBetter: true, Target: 1}
	perfConsumerCPU     = report.Figure{Name: "consumer: brokers' CPU", Unit: "s/GiB", Target: 1}

	perfToolsWorkload = &workload{
		name: "perf-test", title: "Kafka's own perf tools: 640 MiB of 1 KiB records, 12 partitions",
		figures: []report.Figure{perfProducerRate, perfProducerLatency, perfProducerCPU, perfConsumerRate, perfConsumerCPU, perfPacedLatency},
		run:     runPerfTools, needs: warm,
	}
)

// perfTools runs kafka-producer-perf-test and kafka-consumer-perf-test on one topic.
type perfTools struct {
	*trial
	kafka *kafkapeer.Kafka
	topic *topic
	// The producer picks its values from a file, since making random ones would be most of its work.
	texts    []string
	textFile string
	sent     int64
}

func runPerfTools(ctx context.Context, t *trial) (err error) {
	p := perfTools{trial: t, texts: eventTexts(bulkRecordBytes), textFile: filepath.Join(t.dir, "values.txt")}
	if err := os.WriteFile(p.textFile, []byte(strings.Join(p.texts, "\n")), 0o644); err != nil {
		return err
	}
	if p.kafka, err = kafkapeer.Fetch(ctx); err != nil {
		return err
	}
	if p.topic, err = t.readyTopic(ctx, standardPartitions); err != nil {
		return err
	}
	for _, step := range []func(context.Context) error{p.produceFlatOut, p.consume, p.producePaced, p.verify} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return p.topic.dropFromPageCache()
}

func (p *perfTools) produceFlatOut(ctx context.Context) error {
	var summary kafkapeer.Perf
	cpu, err := cpuDuring(p.brokers, func() (err error) {
		summary, err = p.produce(ctx, perfWarmUpRecords, perfRecords, "--throughput", "-1")
		return err
	})
	if err != nil {
		return err
	}
	p.record(perfProducerRate, summary.MebibytesPerSecond)
	p.record(perfProducerLatency, summary.MeanMillis)
	p.record(perfProducerCPU, transfer{bytes: p.sent * bulkRecordBytes, cpu: cpu}.cpuPerGibibyte())
	syscall.Sync() // or write-back would compete with the consumer
	return nil
}

// producePaced gives the broker's latency. Flat out, most of it is the wait in the producer's own buffer.
// The tool's percentiles are in whole milliseconds, so only its mean tells two fast brokers apart.
func (p *perfTools) producePaced(ctx context.Context) error {
	for range leastTrials {
		summary, err := p.produce(ctx, perfPacedWarmUpRecords, perfPacedRecords, "--throughput", strconv.Itoa(perfPace), "--command-property", "linger.ms=0")
		if err != nil {
			return err
		}
		p.record(perfPacedLatency, summary.MeanMillis)
	}
	return nil
}

func (p *perfTools) produce(ctx context.Context, warmUp, records int64, args ...string) (kafkapeer.Perf, error) {
	warmUp, records = scaled(p.opts, warmUp), scaled(p.opts, records)
	p.sent += warmUp + records
	summary, err := p.kafka.ProducerPerf(ctx, p.arguments(warmUp+records, append(args, "--payload-file", p.textFile, "--warmup-records", fmt.Sprint(warmUp))...)...)
	if err == nil && summary.Records != records {
		err = fmt.Errorf("the producer had %d of its %d records acknowledged", summary.Records, records)
	}
	return summary, err
}

func (p *perfTools) arguments(records int64, more ...string) []string {
	return append([]string{"--bootstrap-server", strings.Join(p.layout.Bootstrap(), ","), "--topic", p.topic.name, "--num-records", fmt.Sprint(records)}, more...)
}

// consume leaves out the first pass, which may have to wait for the offsets topic, and warms the broker to this client.
func (p *perfTools) consume(ctx context.Context) error {
	for pass := range 1 + maxTrials {
		var summary kafkapeer.Perf
		moved, err := measureTransfer(p.brokers, p.sent*bulkRecordBytes, func() (err error) {
			summary, err = p.kafka.ConsumerPerf(ctx, p.arguments(p.sent, "--group", fmt.Sprintf("%s-%d", p.topic.name, pass), "--timeout", "60000")...)
			return err
		})
		if err != nil {
			return err
		}
		if summary.Records != p.sent {
			return fmt.Errorf("the consumer got %d of %d records", summary.Records, p.sent)
		}
		if pass > 0 {
			p.record(perfConsumerRate, summary.MebibytesPerSecond)
			p.record(perfConsumerCPU, moved.cpuPerGibibyte())
		}
	}
	return nil
}

// verify cannot know the records' offsets, which the tool does not tell. It checks their number and their values.
func (p *perfTools) verify(ctx context.Context) error {
	known := map[string]bool{}
	for _, text := range p.texts {
		known[text] = true
	}
	r, err := p.topic.newReader()
	if err != nil {
		return err
	}
	defer r.client.Close()
	err = r.read(ctx, p.sent, func(record *kgo.Record) {
		if known[string(record.Value)] && p.topic.acknowledged.records.Load() < p.sent {
			p.topic.acknowledged.add(record)
		}
	})
	if err != nil {
		return err
	}
	return r.verify(ctx)
}
