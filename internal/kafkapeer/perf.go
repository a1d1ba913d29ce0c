package kafkapeer

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Perf is the summary that one of Kafka's perf tools prints.
type Perf struct {
	Records            int64
	MebibytesPerSecond float64
	// MeanMillis is from send to acknowledgement. The consumer gives none.
	MeanMillis float64
}

// ProducerPerf runs kafka-producer-perf-test. With --warmup-records, the summary leaves those out.
func (k *Kafka) ProducerPerf(ctx context.Context, args ...string) (Perf, error) {
	output, err := k.Run(ctx, "kafka-producer-perf-test", args...)
	if err != nil {
		return Perf{}, err
	}
	return parseProducerPerf(output)
}

// ConsumerPerf runs kafka-consumer-perf-test. The rate leaves out the time taken to join the group.
func (k *Kafka) ConsumerPerf(ctx context.Context, args ...string) (Perf, error) {
	output, err := k.Run(ctx, "kafka-consumer-perf-test", args...)
	if err != nil {
		return Perf{}, err
	}
	return parseConsumerPerf(output)
}

// producerSummary does not match a line of progress, which has no percentiles. The tools' MB is 2^20 bytes.
var producerSummary = regexp.MustCompile(`(?m)^(\d+) (?:steady state )?records sent, [\d.]+ records/sec \(([\d.]+) MB/sec\), ([\d.]+) ms avg latency, .* 99\.9th\.$`)

func parseProducerPerf(output string) (p Perf, err error) {
	summaries := producerSummary.FindAllStringSubmatch(output, -1)
	if len(summaries) == 0 {
		return p, fmt.Errorf("kafka-producer-perf-test printed no summary:\n%s", output)
	}
	last := summaries[len(summaries)-1]
	if _, err := fmt.Sscan(strings.Join(last[1:], " "), &p.Records, &p.MebibytesPerSecond, &p.MeanMillis); err != nil {
		return p, fmt.Errorf("kafka-producer-perf-test printed %q: %w", last[0], err)
	}
	return p, nil
}

// parseConsumerPerf reads a line of names and, last of all, a line of values.
func parseConsumerPerf(output string) (p Perf, err error) {
	lines := strings.Split(strings.TrimSpace(output), "\n")
	names, values := strings.Split(lines[0], ", "), strings.Split(lines[len(lines)-1], ", ")
	columns := map[string]string{}
	for i := range min(len(names), len(values)) {
		columns[names[i]] = values[i]
	}
	if p.Records, err = strconv.ParseInt(columns["data.consumed.in.nMsg"], 10, 64); err == nil {
		p.MebibytesPerSecond, err = strconv.ParseFloat(columns["fetch.MB.sec"], 64)
	}
	if err != nil {
		return p, fmt.Errorf("kafka-consumer-perf-test printed no summary:\n%s", output)
	}
	return p, nil
}
