package kafkapeer

import (
	"strings"
	"testing"
)

// As Kafka 4.4.0 printed them.
const (
	producerProgress = `Warmup first 262144 records. Steady state results will print after the complete test summary.
33207 records sent, 6611.0 records/sec (6.46 MB/sec), 1435.4 ms avg latency, 2533.0 ms max latency.
In steady state.
`
	producerWhole  = "655360 records sent, 21344.450234 records/sec (20.84 MB/sec), 1306.53 ms avg latency, 2835.00 ms max latency, 1220 ms 50th, 2110 ms 95th, 2694 ms 99th, 2781 ms 99.9th.\n"
	producerSteady = "393216 steady state records sent, 24046.966732 records/sec (23.48 MB/sec), 1157.42 ms avg latency, 1832.00 ms max latency, 1143 ms 50th, 1571 ms 95th, 1747 ms 99th, 1784 ms 99.9th.\n"
	consumerNames  = "start.time, end.time, data.consumed.in.MB, MB.sec, data.consumed.in.nMsg, nMsg.sec, rebalance.time.ms, fetch.time.ms, fetch.MB.sec, fetch.nMsg.sec\n"
	consumerValues = "2026-12-31 05:49:43:186, 2026-12-31 05:49:57:020, 640.0000, 46.2628, 655360, 47373.1386, 4083, 9751, 65.6343, 67209.5170\n"
)

func TestPerfSummariesAreRead(t *testing.T) {
	for _, c := range []struct {
		parse  func(string) (Perf, error)
		output string
		want   Perf
	}{
		{parseProducerPerf, producerProgress + producerWhole, Perf{655360, 20.84, 1306.53}},
		{parseProducerPerf, producerProgress + producerWhole + producerSteady, Perf{393216, 23.48, 1157.42}},
		{parseConsumerPerf, consumerNames + consumerValues, Perf{655360, 65.6343, 0}},
	} {
		if got, err := c.parse(c.output); got != c.want || err != nil {
			t.Errorf("read %+v (%v), want %+v, from\n%s", got, err, c.want, c.output)
		}
	}
}

func TestOutputWithoutASummaryIsAnError(t *testing.T) {
	for _, parse := range []func(string) (Perf, error){parseProducerPerf, parseConsumerPerf} {
		for _, output := range []string{"", producerProgress, consumerNames} {
			if _, err := parse(output); err == nil || !strings.Contains(err.Error(), "no summary") {
				t.Errorf("got %v from %q", err, output)
			}
		}
	}
}
