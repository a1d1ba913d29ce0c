//go:build interop

package interop

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const connectProperties = `
bootstrap.servers=%s
listeners=%s
group.id=workers
exactly.once.source.support=enabled
key.converter=org.apache.kafka.connect.storage.StringConverter
value.converter=org.apache.kafka.connect.json.JsonConverter
value.converter.schemas.enable=false
config.storage.topic=connect-configs
offset.storage.topic=connect-offsets
offset.storage.partitions=3
status.storage.topic=connect-status
status.storage.partitions=1
plugin.discovery=service_load
offset.flush.interval.ms=500
scheduled.rebalance.max.delay.ms=0
session.timeout.ms=6000
heartbeat.interval.ms=1000
consumer.isolation.level=read_committed
consumer.session.timeout.ms=6000
consumer.heartbeat.interval.ms=1000
`

// sourceInterval keeps a commit from following straight on the last. Java's producer looks for unsent batches and for
// a waiting EndTxn in two steps, so its thread, if it is held up between them, can end a transaction before its first write.
const sourceInterval = 500 * time.Millisecond

// fileSource wraps each line in an object, and commits a transaction at every interval, which a header names.
func fileSource(path string, interval time.Duration) map[string]string {
	return map[string]string{
		"connector.class": "FileStreamSource", "file": path, "topic": "lines",
		"exactly.once.support":             "required",
		"transaction.boundary":             "interval",
		"transaction.boundary.interval.ms": fmt.Sprint(interval.Milliseconds()),

		"transforms":                    "wrap,stamp,mark",
		"transforms.wrap.type":          "org.apache.kafka.connect.transforms.HoistField$Value",
		"transforms.wrap.field":         "line",
		"transforms.stamp.type":         "org.apache.kafka.connect.transforms.InsertField$Value",
		"transforms.stamp.static.field": "origin",
		"transforms.stamp.static.value": "raft",
		"transforms.mark.type":          "org.apache.kafka.connect.transforms.InsertHeader",
		"transforms.mark.header":        "interval",
		"transforms.mark.value.literal": interval.String(),
	}
}

// fileSink unwraps the lines again.
func fileSink(path string) map[string]string {
	return map[string]string{
		"connector.class": "FileStreamSink", "file": path, "topics": "lines",
		"transforms":              "unwrap",
		"transforms.unwrap.type":  "org.apache.kafka.connect.transforms.ExtractField$Value",
		"transforms.unwrap.field": "line",
	}
}

func numberedLine(n int) string { return fmt.Sprint("day ", n) }

func numberedLines(from, to int) (lines []string) {
	for i := from; i < to; i++ {
		lines = append(lines, numberedLine(i))
	}
	return lines
}

// A connectRun is a file's way through a worker, which may be restarted.
type connectRun struct {
	*appCluster
	url, properties, output string
	worker                  *app
}

func (r *connectRun) startWorker(name string) {
	r.worker = startConnect(r.t, name, "connect-distributed", r.properties)
}

// configure tries until the worker listens and is not in a rebalance.
func (r *connectRun) configure(connector string, settings map[string]string) {
	r.t.Helper()
	body, err := json.Marshal(settings)
	r.must(err)
	r.worker.await("the worker to take the connector "+connector, func() error {
		_, err := r.request(http.MethodPut, "/connectors/"+connector+"/config", body)
		return err
	})
}

func (r *connectRun) request(method, path string, body []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(r.t.Context(), appLimit)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, r.url+path, bytes.NewReader(body))
	r.must(err)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices {
		return nil, fmt.Errorf("%s: %s", response.Status, answer)
	}
	return answer, err
}

func (r *connectRun) outputLines() []string {
	text, err := os.ReadFile(r.output)
	r.must(err)
	lines := strings.Split(string(text), "\n")
	return lines[:len(lines)-1]
}

func (r *connectRun) awaitOutput(n int) {
	r.t.Helper()
	r.worker.await(fmt.Sprint(n, " lines of output"), func() error {
		if lines := r.outputLines(); !slices.Contains(lines, numberedLine(n-1)) {
			return fmt.Errorf("there are %d", len(lines))
		}
		return nil
	})
}

// awaitOpenTransaction waits until the source has sent lines that it will not commit for an hour, and
// the sink has committed the lines before them. It returns how many those are.
func (r *connectRun) awaitOpenTransaction(committed, sent *topicTail, input *trickle) (before int) {
	r.t.Helper()
	r.worker.await("an open transaction, with the sink just before it", func() error {
		settled, all := committed.records(), sent.records()
		before = len(settled)
		last := all[len(all)-1]
		if interval := string(last.Headers[0].Value); interval != time.Hour.String() || last.Offset <= settled[before-1].Offset {
			input.later()
			return fmt.Errorf("the last of %d lines was sent at an interval of %s, and %d are committed", len(all), interval, before)
		}
		offsets, err := r.admin.FetchOffsets(r.t.Context(), "connect-out")
		if sink, _ := offsets.Lookup("lines", 0); sink.At <= settled[before-1].Offset {
			return errors.Join(fmt.Errorf("%d lines are committed, and the sink is at offset %d", before, sink.At), err)
		}
		return nil
	})
	return before
}

func TestConnectCopiesAFileExactlyOnce(t *testing.T) {
	t.Parallel()
	r := &connectRun{appCluster: startAppCluster(t), output: tempFile(t, "")}
	r.url = "http://" + net.JoinHostPort(r.nodes.Host, "8083")
	r.properties = tempFile(t, fmt.Sprintf(connectProperties, r.bootstrap(), r.url))
	r.createTopic("lines", 1, nil)
	committed, sent := r.tail("lines", kgo.ReadCommitted()), r.tail("lines", kgo.ReadUncommitted())
	file, err := os.OpenFile(tempFile(t, ""), os.O_WRONLY, 0)
	r.must(err)
	t.Cleanup(func() { file.Close() })

	r.startWorker("the first worker")
	r.configure("in", fileSource(file.Name(), sourceInterval))
	r.configure("out", fileSink(r.output))
	input := startTrickle(t, func(_ context.Context, from, to int) error {
		_, err := fmt.Fprintln(file, strings.Join(numberedLines(from, to), "\n"))
		return err
	})
	r.awaitOutput(input.later())
	r.worker.awaitRecords(committed, 1)
	r.worker.awaitRecords(sent, 1)
	r.killEachBroker(func() { r.awaitOutput(input.later()) })

	// The worker dies with lines in an open transaction. Its successor must fence that, and send them again.
	r.configure("in", fileSource(file.Name(), time.Hour))
	settled := r.awaitOpenTransaction(committed, sent, input)
	r.worker.process.Kill()
	written := len(r.outputLines())
	r.withoutBroker(r.nodes.BrokerIDs()[0], func() {
		r.startWorker("the second worker")
		r.configure("in", fileSource(file.Name(), sourceInterval))
		r.awaitOutput(input.later())
	})
	if resumed := r.outputLines()[written]; slices.Contains(numberedLines(0, settled), resumed) {
		t.Errorf("the sink resumed at %q, though it had committed %d lines", resumed, settled)
	}

	r.worker.stop()
	r.startWorker("the third worker")
	r.awaitOutput(input.later())
	total := input.stop()
	r.awaitOutput(total)
	r.wantRunning("in", "out")
	r.worker.stop()

	r.wantCopied(numberedLines(0, total))
	if n := len(sent.records()); n <= total {
		t.Errorf("%d records were sent for %d lines, so none was aborted", n, total)
	}
	r.awaitHealth()
}

func (r *connectRun) wantRunning(connectors ...string) {
	r.t.Helper()
	for _, name := range connectors {
		r.worker.await("the connector "+name+" and its task to be running", func() error {
			status, err := r.request(http.MethodGet, "/connectors/"+name+"/status", nil)
			if bytes.Count(status, []byte(`"state":"RUNNING"`)) != 2 {
				return errors.Join(errors.New(string(status)), err)
			}
			return nil
		})
	}
}

func (r *connectRun) wantCopied(lines []string) {
	r.t.Helper()
	var got, want []map[string]string
	for _, line := range lines {
		want = append(want, map[string]string{"line": line, "origin": "raft"})
	}
	for _, record := range r.readCommitted("lines")[0] {
		var value map[string]string
		r.must(json.Unmarshal(record.Value, &value))
		got = append(got, value)
	}
	wantExactly(r.t, "the topic", got, want)

	// A file takes no part in transactions, so the sink repeats lines if it loses its group before a commit.
	seen := map[string]bool{}
	wantExactly(r.t, "the output without repeats", slices.DeleteFunc(r.outputLines(), func(line string) bool {
		repeat := seen[line]
		seen[line] = true
		return repeat
	}), lines)
}
