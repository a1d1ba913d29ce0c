//go:build interop

package interop

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func TestJavaConsoleClientsInEveryCodec(t *testing.T) {
	c := start(t)
	c.kctl("topic create java --partitions 1", "")
	const each = 300
	var lines string
	for _, codec := range codecs {
		input := keyedLines(codec, each)
		c.kafka("kafka-console-producer --topic java --reader-property parse.key=true --reader-property key.separator=: --compression-codec "+codec, input)
		lines += input
	}
	c.wantEqual(c.kafka("kafka-console-consumer --topic java --partition 0 --offset earliest --formatter-property print.key=true "+
		"--formatter-property key.separator=: --max-messages "+strconv.Itoa(len(codecs)*each), ""), lines)
	c.wantEqual(c.kcat("-C -e -K : -t java", ""), lines)

	c.dev.Interrupt()
	dump := c.dumpLog(c.segments("java-0"), "--print-data-log")
	var dumped string
	for _, r := range c.wantMatches(dump, len(codecs)*each, `^\| offset: \d+ .* key: (\S+) payload: (.*)$`) {
		dumped += r[1] + ":" + r[2] + "\n"
	}
	c.wantEqual(dumped, lines)
	for _, b := range c.batches(dump) {
		if want := codecs[b.first/each]; b.codec != want {
			t.Errorf("the batch at offset %d is in %s, want %s", b.first, b.codec, want)
		}
	}
}

func TestProducerPerfTestAndDumpLog(t *testing.T) {
	c := start(t)
	const records = 22000
	c.kctl("topic create perf --partitions 1 --config segment.bytes=1048576", "")
	report := c.kafka(fmt.Sprintf("kafka-producer-perf-test --topic perf --num-records %d --record-size 200 --throughput -1", records), "")
	c.wantMatches(report, 1, fmt.Sprintf(`^%d records sent, .* 99\.9th\.$`, records))
	c.dev.Interrupt()

	segments := c.segments("perf-0")
	if len(segments) < 4 {
		t.Fatalf("4 MB of records rolled into only %q", segments)
	}
	batches := c.batches(c.dumpLog(segments))
	c.wantEqual(batches[len(batches)-1].last, records-1)

	// Each broker builds its own indexes and snapshots.
	var indexes, snapshots []string
	for _, n := range c.Nodes()[c.Controllers:] {
		indexes = append(indexes, c.glob(n.DataDir, "perf-0", "*index")...)
		snapshots = append(snapshots, c.glob(n.DataDir, "perf-0", "*.snapshot")...)
	}
	// A last segment of one batch has nothing to index.
	c.atLeast(c.dumpLog(indexes, "--index-sanity-check"), len(indexes)-c.Brokers, `passed sanity check`)
	dump := c.dumpLog(indexes) // The tool checks each entry against its segment.
	c.atLeast(dump, len(batches), `^offset: \d+ position: [1-9]\d*$`)
	c.atLeast(dump, len(segments), `^timestamp: \d{13} offset: \d+$`)

	dump = c.dumpLog(snapshots)
	// The only producer began at sequence 0, so its sequences are the offsets.
	for _, e := range c.atLeast(dump, len(snapshots), `^producerId: (\d+) producerEpoch: 0 .* firstSequence: (\d+) lastSequence: (\d+) lastOffset: (\d+) `) {
		first, _ := strconv.Atoi(e[2])
		last, _ := strconv.Atoi(e[3])
		if !slices.Contains(batches, dumpedBatch{first, last, e[1], "none"}) || e[4] != e[3] {
			t.Errorf("a snapshot remembers a batch that the log lacks: %s", e[0])
		}
	}
	c.wantMatches(dump, c.Brokers, fmt.Sprintf(` lastSequence: %d lastOffset: %[1]d `, records-1))
}

// dumpLog runs kafka-dump-log, which reports a fault on standard error and still exits with 0.
func (c *cluster) dumpLog(files []string, flags ...string) string {
	c.t.Helper()
	stdout, stderr := c.tool("", "kafka-dump-log", append(flags, "--files", strings.Join(files, ","))...)
	c.wantEqual(stderr, "")
	c.wantMatches(stdout, 0, `isvalid: false|invalid bytes`)
	return stdout
}

type dumpedBatch struct {
	first, last     int
	producer, codec string
}

// batches parses a dump, whose batches must be valid and leave no gap from offset 0.
func (c *cluster) batches(dump string) []dumpedBatch {
	c.t.Helper()
	var batches []dumpedBatch
	next := 0
	for _, m := range c.atLeast(dump, 1,
		`^baseOffset: (\d+) lastOffset: (\d+) .* producerId: (\d+) .* compresscodec: (\w+) .* isvalid: true$`) {
		first, _ := strconv.Atoi(m[1])
		last, _ := strconv.Atoi(m[2])
		c.wantEqual(first, next)
		batches, next = append(batches, dumpedBatch{first, last, m[3], m[4]}), last+1
	}
	return batches
}

func (c *cluster) atLeast(text string, n int, pattern string) [][]string {
	c.t.Helper()
	matches := regexp.MustCompile("(?m)"+pattern).FindAllStringSubmatch(text, -1)
	if len(matches) < n {
		c.t.Fatalf("want at least %d matches of %q, got %d in:\n%.4000s", n, pattern, len(matches), text)
	}
	return matches
}

func (c *cluster) glob(elements ...string) []string {
	c.t.Helper()
	paths, err := filepath.Glob(filepath.Join(elements...))
	if err != nil || len(paths) == 0 {
		c.t.Fatalf("no file matches %q: %v", elements, err)
	}
	return paths
}

// segments returns one broker's segments of a partition, having checked that
// the other brokers hold the same bytes.
func (c *cluster) segments(partition string) []string {
	c.t.Helper()
	var paths []string
	var first []byte
	for i, n := range c.Nodes()[c.Controllers:] {
		paths = c.glob(n.DataDir, partition, "*.log")
		var log []byte
		for _, path := range paths {
			data, err := os.ReadFile(path)
			if err != nil {
				c.t.Fatal(err)
			}
			log = append(log, data...)
		}
		if i == 0 {
			first = log
		} else if !bytes.Equal(log, first) {
			c.t.Errorf("%v holds %d bytes of %s that differ from broker 1's %d", n, len(log), partition, len(first))
		}
	}
	return paths
}
