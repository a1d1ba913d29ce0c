package test

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/test/internal/rig"
)

// patientFollowers makes whatever waits out a follower's long poll fail its test.
func patientFollowers() map[string]string {
	return map[string]string{"replica.fetch.wait.max.ms": "300000", "replica.lag.time.max.ms": "600000", "replica.socket.timeout.ms": "600000"}
}

// write sends the numbers from first up to end to partition 0, in as few batches as it can.
func (s *scenario) write(client *kgo.Client, topic string, first, end int) {
	s.t.Helper()
	var records []*kgo.Record
	for n := first; n < end; n++ {
		records = append(records, &kgo.Record{Topic: topic, Value: []byte(strconv.Itoa(n))})
	}
	s.must(client.ProduceSync(s.patience(), records...).FirstErr())
}

// read expects the numbers that write sent, and nothing before them.
func (s *scenario) read(client *kgo.Client, first, end int) {
	s.t.Helper()
	for ctx := s.patience(); first < end; {
		fetches := client.PollFetches(ctx)
		s.must(fetches.Err())
		for r := range fetches.RecordsAll() {
			if string(r.Value) != strconv.Itoa(first) {
				s.t.Fatalf("read %q at offset %d, want %d", r.Value, r.Offset, first)
			}
			first++
		}
	}
}

func TestR14DeletedRecordsSurviveNoCrash(t *testing.T) {
	t.Parallel()
	s := &scenario{Cluster: rig.Start(t, rig.Options{Controllers: 1, Properties: patientFollowers()}), t: t}
	s.createTopic("trimmed", 1)
	client := s.Client()
	s.write(client, "trimmed", 0, 10)
	var before kadm.Offsets
	before.AddOffset("trimmed", 0, 7, -1)
	deleted, err := kadm.NewClient(client).DeleteRecords(s.patience(), before)
	s.must(cmp.Or(err, deleted.Error()))
	if got := deleted["trimmed"][0].LowWatermark; got != 7 {
		t.Errorf("the low watermark is %d, want 7", got)
	}

	s.Kill(1, 2, 3)
	s.Start(1, 2, 3)
	s.AwaitBrokers(1, 2, 3)
	s.write(client, "trimmed", 10, 11)
	s.read(s.Client(kgo.ConsumeTopics("trimmed")), 7, 11)
}

// sources counts the records that each broker has sent.
type sources [4]atomic.Int64

func (s *sources) OnFetchBatchRead(broker kgo.BrokerMetadata, _ string, _ int32, m kgo.FetchBatchMetrics) {
	s[broker.NodeID].Add(int64(m.NumRecords))
}

func (s *sources) String() string { return fmt.Sprint(s[1].Load(), s[2].Load(), s[3].Load()) }

func TestConsumerReadsFromItsRackAndOutlivesTheFollower(t *testing.T) {
	t.Parallel()
	properties := patientFollowers()
	properties["replica.selector.class"] = config.RackAwareReplicaSelector
	s := &scenario{Cluster: rig.Start(t, rig.Options{Controllers: 1, Racks: []string{"a", "b", "c"}, Properties: properties}), t: t}
	s.createTopic("near", 1)
	producer := s.Client()
	s.write(producer, "near", 0, 10)

	var from sources
	// franz-go stays with a follower, even a dead one, until it is time to ask the leader again.
	consumer := s.Client(kgo.ConsumeTopics("near"), kgo.Rack("c"), kgo.RecheckPreferredReplicaInterval(200*time.Millisecond), kgo.WithHooks(&from))
	s.read(consumer, 0, 10)
	s.write(producer, "near", 10, 20)
	s.read(consumer, 10, 20)
	if got := from.String(); got != "0 0 20" {
		t.Errorf("the brokers sent %s records, want all from broker 3", got)
	}

	s.Stop(3)
	s.write(producer, "near", 20, 30)
	s.read(consumer, 20, 30)
	if got := from.String(); got != "10 0 20" {
		t.Errorf("the brokers sent %s records, want the last 10 from the leader", got)
	}
}

func TestTopicSettingsShapeWhatIsStored(t *testing.T) {
	t.Parallel()
	s := &scenario{Cluster: rig.Start(t, rig.Options{Controllers: 1, Brokers: 1}), t: t}
	producer := s.Client(kgo.ProducerBatchCompression(kgo.GzipCompression()))
	admin := kadm.NewClient(producer)
	for codec, name := range []string{"uncompressed", "gzip", "snappy", "lz4", "zstd"} {
		_, err := admin.CreateTopic(s.patience(), 1, 1, map[string]*string{"compression.type": &name, "message.timestamp.type": new("LogAppendTime")}, name)
		s.must(err)
		began := time.Now().UnixMilli()
		sent := &kgo.Record{Topic: name, Value: make([]byte, 1000), Timestamp: time.UnixMilli(5), Headers: []kgo.RecordHeader{{Key: "trace"}}}
		s.must(producer.ProduceSync(s.patience(), sent).FirstErr())

		got := firstRecord(s.patience(), s, name)
		if int(got.Attrs.CompressionType()) != codec || len(got.Value) != 1000 || len(got.Headers) != 1 || got.ProducerID != sent.ProducerID {
			t.Errorf("%s: read codec %d, %d bytes, headers %v, producer %d", name, got.Attrs.CompressionType(), len(got.Value), got.Headers, got.ProducerID)
		}
		stamp := got.Timestamp.UnixMilli()
		if got.Attrs.TimestampType() != 1 || stamp < began {
			t.Errorf("%s: read the time %d, of type %d, for a record sent at %d", name, stamp, got.Attrs.TimestampType(), began)
		}
		listed, err := admin.ListOffsetsAfterMilli(s.patience(), began, name)
		s.must(err)
		if found := listed[name][0]; found.Offset != 0 || found.Timestamp != stamp {
			t.Errorf("%s: a lookup by time found %+v, want offset 0 at %d", name, found, stamp)
		}
	}
}

func firstRecord(ctx context.Context, s *scenario, topic string) *kgo.Record {
	s.t.Helper()
	fetches := s.Client(kgo.ConsumeTopics(topic), kgo.FetchMaxWait(100*time.Millisecond)).PollFetches(ctx)
	s.must(fetches.Err())
	return fetches.Records()[0]
}
