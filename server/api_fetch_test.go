package server_test

import (
	"math"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/kontikitest"
)

func TestEmptyFetchesHaveEmptyRecords(t *testing.T) {
	c := oneBroker(t)
	c.create("a")
	for _, version := range []int16{4, 11, 12, 13} {
		for offset, code := range []int16{0, kerr.OffsetOutOfRange.Code} {
			req := fetchRequest(version, "a", int64(offset))
			req.Topics[0].TopicID = c.metadata(12, "a").Topics[0].TopicID
			p := fetched(c.do(req))
			want(t, "the code", p.ErrorCode, code)
			want(t, "the records, which must not be null", p.RecordBatches, []byte{})
		}
	}
}

func TestFetchesWaitAndRepliesKeepTheirOrder(t *testing.T) {
	c := oneBroker(t)
	c.create("a")
	data := records(batch.BuildOptions{}, 1)
	c.produce(-1, "a", data)
	req := fetchRequest(12, "a", 1)
	req.MinBytes, req.MaxWaitMillis = 1, 200
	start := time.Now()
	c.send(req, &kmsg.MetadataRequest{})
	idle := fetched(c.receive())
	want(t, "it waited", time.Since(start) >= 200*time.Millisecond, true)
	want(t, "watermarks", []int64{idle.HighWatermark, idle.LastStableOffset}, []int64{1, 1})
	c.receive()

	req.MaxWaitMillis = math.MaxInt32
	c.send(req)
	dial(t, c.address).produce(-1, "a", data)
	want(t, "the bytes that end a long wait", len(fetched(c.receive()).RecordBatches), len(data))
}

func TestR49SizeLimitsCutOnlyASuffix(t *testing.T) {
	c := oneBroker(t)
	c.create("a")
	first := records(batch.BuildOptions{}, 1, 2, 3)
	c.produce(-1, "a", first)
	c.produce(-1, "a", records(batch.BuildOptions{}, 4))
	whole := fetched(c.do(fetchRequest(12, "a", 0))).RecordBatches
	for limit := range whole {
		req := fetchRequest(12, "a", 1)
		req.MaxBytes = int32(limit)
		got := fetched(c.do(req)).RecordBatches
		want(t, "the records", got, whole[:max(len(got), len(first))])
	}
}

func TestFetchSessionsTellOnlyNews(t *testing.T) {
	c := oneBroker(t)
	c.create("a")
	req := fetchRequest(12, "a", 0)
	next := func(epoch int32) *kmsg.FetchResponse {
		req.SessionEpoch = epoch
		return c.do(req).(*kmsg.FetchResponse)
	}
	req.SessionID, req.Topics = next(0).SessionID, nil
	quiet := next(1)
	want(t, "code and topics without news", []int{int(quiet.ErrorCode), len(quiet.Topics)}, []int{0, 0})
	c.produce(-1, "a", records(batch.BuildOptions{}, 1))
	want(t, "the high watermark after a write", fetched(next(2)).HighWatermark, 1)
	want(t, "an old epoch", next(2).ErrorCode, kerr.InvalidFetchSessionEpoch.Code)
	req.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{Topic: "a", Partitions: []int32{0}}}
	want(t, "the session without its last partition", next(3).SessionID, 0)
	want(t, "an ended session", next(4).ErrorCode, kerr.FetchSessionIDNotFound.Code)
}

func TestR11NewLeaderGivesNoLatestOffsetUntilItIsSure(t *testing.T) {
	t.Parallel()
	cluster := kontikitest.Start(t, kontikitest.Options{Brokers: 2, Properties: map[string]string{"min.insync.replicas": "2"}})
	c := dial(t, cluster.BootstrapServers()[0])
	c.create("a", []int32{1, 2})
	data := records(batch.BuildOptions{}, 1, 2)
	want(t, "a replicated write", c.produce(-1, "a", data), outcome{0, 0})

	clusterID := *c.metadata(12).ClusterID
	cluster.StopNode(2)
	eventually(t, "the stopped broker is unlisted", func() bool { return len(c.metadata(12).Brokers) == 1 })
	want(t, "the cluster ID", *c.metadata(12).ClusterID, clusterID)
	want(t, "a write on the leader alone", c.produce(1, "a", data), outcome{0, 2})
	beyond := fetched(c.do(fetchRequest(12, "a", 3)))
	want(t, "code, high watermark and bytes past the high watermark",
		[]int{int(beyond.ErrorCode), int(beyond.HighWatermark), len(beyond.RecordBatches)}, []int{0, 2, 0})

	cluster.StopNode(1)
	cluster.StartNode(1)
	c = dial(t, c.address)
	eventually(t, "broker 1 leads", func() bool { return c.listOffset(7, "a", -2).ErrorCode == 0 })
	want(t, "the latest offset", c.listOffset(5, "a", -1).ErrorCode, kerr.OffsetNotAvailable.Code)
	want(t, "the same for an old client", c.listOffset(4, "a", -1).ErrorCode, kerr.LeaderNotAvailable.Code)
	cluster.StartNode(2)
	eventually(t, "the latest offset is 4", func() bool { return c.listOffset(5, "a", -1).Offset == 4 })
}
