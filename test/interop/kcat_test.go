//go:build interop

package interop

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestKcatLists(t *testing.T) {
	c := start(t)
	c.kctl("topic create listed --partitions 2", "")
	listing := c.kcat("-L", "")
	for i, address := range c.Bootstrap() {
		c.wantMatches(listing, 1, fmt.Sprintf(`^  broker %d at %s\b`, i+1, address))
	}
	c.wantMatches(listing, 1, `\(controller\)$`)
	c.wantMatches(listing, 1, `^  topic "listed" with 2 partitions:$`)
	c.wantMatches(listing, 2, `^    partition [01], leader [123], replicas: \d,\d,\d, isrs: \d,\d,\d$`)
}

func TestKcatWritesAndReads(t *testing.T) {
	c := start(t)
	const each = 200
	for _, codec := range codecs {
		lines := keyedLines(codec, each)
		// The topic is created on first use.
		c.kcat("-P -K : -H from=kcat -X enable.idempotence=true -X linger.ms=200 -z "+codec+" -t "+codec, lines)
		c.wantEqual(c.kcat("-C -e -K : -X check.crcs=true -t "+codec, ""), lines)
		c.wantEqual(c.kcat("-C -e -o -1 -f %o,%k,%h -t "+codec, ""), fmt.Sprintf("%d,%s-%d,from=kcat", each-1, codec, each-1))

		// librdkafka turns a codec off, in silence, if it dislikes the broker's API versions.
		want := slices.Index(codecs, codec)
		records := c.read(codec, each)
		if !slices.ContainsFunc(records, func(r *kgo.Record) bool { return int(r.Attrs.CompressionType()) == want }) {
			t.Errorf("kcat wrote no batch in %s", codec)
		}
		if records[0].ProducerID < 0 {
			t.Errorf("kcat wrote %s without a producer ID", codec)
		}
	}
}

func TestKcatWithoutFullAcknowledgement(t *testing.T) {
	c := start(t)
	for _, acks := range []string{"0", "1"} {
		topic, lines := "acks-"+acks, keyedLines(acks, 50)
		c.kctl("topic create "+topic, "")
		c.kcat("-P -K : -X acks="+acks+" -t "+topic, lines)
		c.wantEqual(c.kcat("-C -c 50 -o beginning -K : -t "+topic, ""), lines)
	}
}

func TestKcatQueriesByTime(t *testing.T) {
	c := start(t)
	first := c.writeEverySecond("timed", 10)
	at := func(d time.Duration) string { return strconv.FormatInt(first.Add(d).UnixMilli(), 10) }
	for after, offset := range map[time.Duration]string{-time.Hour: "0", 3 * time.Second: "3", 3001 * time.Millisecond: "4", time.Hour: "-1"} {
		c.wantEqual(strings.TrimSpace(c.kcat("-Q -t timed:0:"+at(after), "")), "timed [0] offset "+offset)
	}
	c.wantEqual(c.kcat("-C -t timed -e -o s@"+at(7500*time.Millisecond), ""), "8\n9\n")
}
