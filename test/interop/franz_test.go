//go:build interop

package interop

import (
	"context"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kontiki-log/kontiki/test/internal/rig"
)

func (c *cluster) client(options ...kgo.Opt) *kgo.Client {
	c.t.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(c.broker))...)
	if err != nil {
		c.t.Fatal(err)
	}
	c.t.Cleanup(client.Close)
	return client
}

func (c *cluster) write(records []*kgo.Record, options ...kgo.Opt) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), rig.Patience)
	defer cancel()
	if err := c.client(options...).ProduceSync(ctx, records...).FirstErr(); err != nil {
		c.t.Fatal(err)
	}
}

// read returns at least n records, from the start of the topic.
func (c *cluster) read(topic string, n int) []*kgo.Record {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), rig.Patience)
	defer cancel()
	client := c.client(kgo.ConsumeTopics(topic))
	defer client.Close()
	var records []*kgo.Record
	for len(records) < n {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			c.t.Fatalf("after %d of %d records of %s: %v", len(records), n, topic, err)
		}
		records = append(records, fetches.Records()...)
	}
	return records
}

// writeEverySecond makes a topic of the numbers below n, stamped a second apart from the time that it returns.
func (c *cluster) writeEverySecond(topic string, n int) time.Time {
	c.t.Helper()
	c.kctl("topic create --partitions 1 "+topic, "")
	first := time.Now().Add(-time.Minute).Truncate(time.Second)
	var records []*kgo.Record
	for i := range n {
		records = append(records, &kgo.Record{Topic: topic, Value: []byte(strconv.Itoa(i)), Timestamp: first.Add(time.Duration(i) * time.Second)})
	}
	c.write(records)
	return first
}

func TestFranzGo(t *testing.T) {
	c := start(t)
	admin := kadm.NewClient(c.client())
	if _, err := admin.CreateTopic(t.Context(), 6, 3, nil, "franz"); err != nil {
		t.Fatal(err)
	}

	// What the producer was told of each record is what a consumer must find.
	summarize := func(into map[string]string, records []*kgo.Record) {
		for _, r := range records {
			into[fmt.Sprint(r.Partition, "/", r.Offset)] = fmt.Sprintf("%s %q null=%t %q %d", r.Key, r.Value, r.Value == nil, r.Headers, r.Timestamp.UnixMilli())
		}
	}
	const each = 600
	want, got := make(map[string]string), make(map[string]string)
	for _, codec := range []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		var records []*kgo.Record
		for i := range each {
			value := [][]byte{nil, {}, make([]byte, i)}[i%3]
			records = append(records, &kgo.Record{Topic: "franz", Key: fmt.Append(nil, i), Value: value, Headers: []kgo.RecordHeader{{Key: "h", Value: []byte{0xff}}}})
		}
		c.write(records, kgo.ProducerBatchCompression(codec))
		summarize(want, records)
	}
	summarize(got, c.read("franz", 5*each))
	c.wantEqual(got, want)

	ends, err := admin.ListEndOffsets(t.Context(), "franz")
	if err != nil {
		t.Fatal(err)
	}
	total := 0
	ends.Each(func(end kadm.ListedOffset) { total += int(end.Offset) })
	c.wantEqual(total, 5*each)
}
