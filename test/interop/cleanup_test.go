//go:build interop

package interop

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kontiki-log/kontiki/test/internal/rig"
	"github.com/kontiki-log/kontiki/test/internal/workload"
)

func TestKafkaDeleteRecords(t *testing.T) {
	c := start(t)
	for _, topic := range []string{"part", "all", "beyond"} {
		c.writeEverySecond(topic, 10)
	}
	report := c.refusal("kafka-delete-records --offset-json-file " + tempFile(t, `{"version": 1, "partitions": [
		{"topic": "part", "partition": 0, "offset": 7}, {"topic": "all", "partition": 0, "offset": -1}, {"topic": "beyond", "partition": 0, "offset": 11}]}`))
	c.wantMatches(report, 1, `^partition: part-0\tlow_watermark: 7$`)
	c.wantMatches(report, 1, `^partition: all-0\tlow_watermark: 10$`)
	c.wantMatches(report, 1, `^partition: beyond-0\terror: .*OffsetOutOfRangeException`)
	c.wantEqual(c.kcat("-C -e -t part", ""), "7\n8\n9\n")
	c.wantEqual(c.kcat("-C -e -t all", ""), "")
	c.wantEqual(strings.Count(c.kcat("-C -e -t beyond", ""), "\n"), 10)
}

func TestKafkaReadsACompactedTopic(t *testing.T) {
	c := start(t, "--override", "log.cleaner.backoff.ms=50", "--override", "log.segment.delete.delay.ms=0")
	c.kctl("topic create table --partitions 1 --config cleanup.policy=compact --config segment.bytes=1048576 --config min.cleanable.dirty.ratio=0", "")
	record := func(key, value string) *kgo.Record {
		return &kgo.Record{Topic: "table", Key: []byte(key), Value: []byte(value)}
	}
	padding := strings.Repeat("balsa", 20)

	// Each codec's batch keeps one record, which is neither its first nor its last.
	var want string
	for i, codec := range []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		c.write([]*kgo.Record{record("changed", padding), record(codecs[i], padding), record("deleted", padding)}, kgo.ProducerBatchCompression(codec))
		want += fmt.Sprintf("%d %s %s\n", 3*i+1, codecs[i], padding)
	}
	// Nothing is left of this producer's only batch but its header.
	c.write([]*kgo.Record{record("changed", "nearly")})
	c.write([]*kgo.Record{record("changed", "last"), {Topic: "table", Key: []byte("deleted")}})
	want += "16 changed last\n17 deleted null\n"
	// The second of these closes the segment.
	for range 2 {
		c.write([]*kgo.Record{record("large", strings.Repeat("x", 600_000))}, kgo.ProducerBatchCompression(kgo.NoCompression()))
	}
	folder := filepath.Join(c.Nodes()[c.Controllers].DataDir, "table-0")
	for _, n := range c.Nodes()[c.Controllers:] {
		rig.Eventually(t, "compaction on "+n.String(), func() error {
			log, err := workload.ReadLog(filepath.Join(n.DataDir, "table-0"))
			if err == nil && (strings.Contains(string(log), "nearly") || !strings.Contains(string(log), "last")) {
				err = errors.New("the superseded value is there, or the latest is not")
			}
			return err
		})
	}

	c.wantEqual(c.kcat(`-C -t table -c 7 -X check.crcs=true -Z -f %o:%k:%s\n`, ""), strings.NewReplacer(" ", ":", "null", "NULL").Replace(want))
	c.wantEqual(c.kafka("kafka-console-consumer --topic table --partition 0 --offset earliest --max-messages 7 "+
		"--formatter-property print.offset=true --formatter-property print.key=true", ""),
		regexp.MustCompile(`(?m)^\d`).ReplaceAllString(strings.ReplaceAll(want, " ", "\t"), "Offset:$0"))

	c.dev.Interrupt()
	files := append(c.glob(folder, "*.log"), c.glob(folder, "*index")...)
	dump, remarks := c.tool("", "kafka-dump-log", "--deep-iteration", "--files", strings.Join(files, ","))
	// The tool remarks on the gaps that compaction leaves, and must find nothing else.
	c.wantMatches(remarks, 1, `^  13 is followed by 16$`)
	c.wantEqual(regexp.MustCompile(`(?m)^(Non-consecutive offsets in .*|  -?\d+ is followed by \d+)\n`).ReplaceAllString(remarks, ""), "")
	c.wantMatches(dump, 0, `isvalid: false|invalid bytes`)
	for i, codec := range codecs {
		c.wantMatches(dump, 1, fmt.Sprintf(`^baseOffset: %d lastOffset: %d count: 1 .* compresscodec: %s .* isvalid: true\n\| offset: %d `, 3*i, 3*i+2, codec, 3*i+1))
	}
	c.wantMatches(dump, 1, `^baseOffset: 15 lastOffset: 15 count: 0 .* isvalid: true$`)
	c.wantMatches(dump, 1, `^baseOffset: 16 lastOffset: 17 count: 2 .* deleteHorizonMs: OptionalLong\[\d{13}\] .* isvalid: true$`)
}
