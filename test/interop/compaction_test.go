//go:build interop

package interop

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/kontiki-log/kontiki/test/internal/rig"
)

func TestCompactedBatchesInEveryCodec(t *testing.T) {
	c := start(t, "--brokers", "1", "--controllers", "1", "--override", "log.cleaner.backoff.ms=50")
	c.kctl("topic create table --partitions 1 --config cleanup.policy=compact --config max.compaction.lag.ms=200 --config index.interval.bytes=0", "")
	const each = 20
	var want string
	for _, codec := range codecs {
		// The batch loses its head and its tail, and keeps a tombstone. Its producer's next is emptied.
		kept := keyedLines(codec, each)
		c.kcat("-P -K : -Z -t table -z "+codec, codec+"-gone:1\n"+kept+codec+"-gone:\nshared:1\n")
		c.kcat("-P -K : -t table -X enable.idempotence=true", "shared:2\n")
		want += kept + codec + "-gone:NULL\n"
	}
	c.kcat("-P -K : -t table", "shared:3\n")
	want += "shared:3\n"
	rig.Eventually(t, "compaction", func() error {
		if got := c.kcat("-C -e -K : -Z -t table -X check.crcs=true", ""); got != want {
			return fmt.Errorf("kcat read:\n%s", got)
		}
		return nil
	})
	records := strings.Count(want, "\n")
	c.wantEqual(c.kafka("kafka-console-consumer --topic table --partition 0 --offset earliest --formatter-property print.key=true "+
		"--formatter-property key.separator=: --formatter-property null.literal=NULL "+
		"--command-property max.partition.fetch.bytes=1 --max-messages "+strconv.Itoa(records), ""), want)

	c.dev.Interrupt()
	// The tool checks each index entry against its segment.
	dir := c.Nodes()[c.Controllers].DataDir
	files := append(c.glob(dir, "table-0", "*.log"), c.glob(dir, "table-0", "*index")...)
	dump, remarks := c.tool("", "kafka-dump-log", "--print-data-log", "--files", strings.Join(files, ","))
	// It points out the gaps of any compacted log, and must find nothing else.
	c.wantMatches(remarks, strings.Count(remarks, "\n"), `^(Non-consecutive offsets in \S+|  -?\d+ is followed by \d+)$`)
	c.wantMatches(dump, 0, `isvalid: false|invalid bytes`)
	c.wantMatches(dump, records, `^\| offset: \d+ `)
	c.atLeast(dump, len(codecs), `^baseOffset: .* count: 0 .* producerId: \d+ .* isvalid: true$`)
	c.wantMatches(dump, len(codecs), `^baseOffset: .* deleteHorizonMs: OptionalLong\[\d{13}\] .* isvalid: true$`)
}
