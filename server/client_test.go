package server_test

import (
	"reflect"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/wire/wiretest"
	"github.com/kontiki-log/kontiki/kontikitest"
)

// A client sends raw requests to one broker.
type client struct {
	*wiretest.Conn
	t       *testing.T
	address string
}

func dial(t *testing.T, address string) client {
	t.Helper()
	conn, err := wiretest.Dial(address)
	want(t, "dialling", err, nil)
	t.Cleanup(func() { conn.Close() })
	return client{conn, t, address}
}

// oneBroker starts a cluster of its own, which costs less than a second.
func oneBroker(t *testing.T) client {
	t.Parallel()
	return dial(t, kontikitest.Start(t, kontikitest.Options{Brokers: 1}).BootstrapServers()[0])
}

func want[T any](t *testing.T, what string, got, wanted T) {
	t.Helper()
	if !reflect.DeepEqual(got, wanted) {
		t.Fatalf("%s: got %+v, want %+v", what, got, wanted)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (c client) do(req kmsg.Request) kmsg.Response {
	c.t.Helper()
	resp, err := c.Do(req)
	want(c.t, kmsg.NameForKey(req.Key()), err, nil)
	return resp
}

func (c client) send(requests ...kmsg.Request) {
	c.t.Helper()
	for _, req := range requests {
		want(c.t, "sending", c.Send(req), nil)
	}
}

// receive fails unless the reply is that to the oldest unanswered request.
func (c client) receive() kmsg.Response {
	c.t.Helper()
	resp, err := c.Receive()
	want(c.t, "receiving", err, nil)
	return resp
}

// tryCreate takes one list of replicas for each partition, or none for the defaults.
func (c client) tryCreate(name string, replicas ...[]int32) int16 {
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: -1, ReplicationFactor: -1}
	for i, ids := range replicas {
		topic.ReplicaAssignment = append(topic.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(i), Replicas: ids})
	}
	req := &kmsg.CreateTopicsRequest{Version: 4, TimeoutMillis: 60_000, Topics: []kmsg.CreateTopicsRequestTopic{topic}}
	return c.do(req).(*kmsg.CreateTopicsResponse).Topics[0].ErrorCode
}

func (c client) create(name string, replicas ...[]int32) {
	c.t.Helper()
	want(c.t, "creating "+name, c.tryCreate(name, replicas...), 0)
	eventually(c.t, name+" is served", func() bool {
		return c.listOffset(7, name, -1).ErrorCode == 0 && c.metadata(12, name).Topics[0].ErrorCode == 0
	})
}

func (c client) metadata(version int16, names ...string) *kmsg.MetadataResponse {
	req := &kmsg.MetadataRequest{Version: version}
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return c.do(req).(*kmsg.MetadataResponse)
}

func records(o batch.BuildOptions, timestamps ...int64) []byte {
	var all []batch.Record
	for _, timestamp := range timestamps {
		all = append(all, batch.Record{Timestamp: timestamp, Value: []byte("value")})
	}
	return batch.Build(o, all...)
}

func produceRequest(acks int16, topic string, data []byte) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Version: 12, Acks: acks, TimeoutMillis: 60_000, Topics: []kmsg.ProduceRequestTopic{
		{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: data}}},
	}}
}

type outcome struct {
	code   int16
	offset int64
}

func (c client) produce(acks int16, topic string, data []byte) outcome {
	p := c.do(produceRequest(acks, topic, data)).(*kmsg.ProduceResponse).Topics[0].Partitions[0]
	return outcome{p.ErrorCode, p.BaseOffset}
}

func fetchRequest(version int16, topic string, offset int64) *kmsg.FetchRequest {
	p := kmsg.NewFetchRequestTopicPartition()
	p.FetchOffset, p.PartitionMaxBytes = offset, 1<<20
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.ReplicaID, req.SessionEpoch = version, -1, -1
	req.Topics = []kmsg.FetchRequestTopic{{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{p}}}
	return req
}

func fetched(resp kmsg.Response) kmsg.FetchResponseTopicPartition {
	return resp.(*kmsg.FetchResponse).Topics[0].Partitions[0]
}

func (c client) listOffset(version int16, topic string, timestamp int64) kmsg.ListOffsetsResponseTopicPartition {
	req := &kmsg.ListOffsetsRequest{Version: version, ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{
		{Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{CurrentLeaderEpoch: -1, Timestamp: timestamp}}},
	}}
	return c.do(req).(*kmsg.ListOffsetsResponse).Topics[0].Partitions[0]
}
