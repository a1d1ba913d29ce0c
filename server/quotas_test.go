package server_test

import (
	"errors"
	"fmt"
	"net"
	"os"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/quota"
	"github.com/kontiki-log/kontiki/kontikitest"
)

// The quotas here are so low that any request overdraws them for longer than a test lasts.
var longestThrottle = int32(quota.LongestWait.Milliseconds())

// setQuota returns once the broker has it. A nil name is the default, and a rate of 0 removes the quota.
func (c client) setQuota(entityType string, name *string, key string, rate float64) {
	c.t.Helper()
	altered := c.do(&kmsg.AlterClientQuotasRequest{Version: 1, Entries: []kmsg.AlterClientQuotasRequestEntry{{
		Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: entityType, Name: name}},
		Ops:    []kmsg.AlterClientQuotasRequestEntryOp{{Key: key, Value: rate, Remove: rate == 0}},
	}}})
	want(c.t, "setting "+key, altered.(*kmsg.AlterClientQuotasResponse).Entries[0].ErrorCode, 0)
	eventually(c.t, "the broker has "+key, func() bool {
		var has float64
		for _, entry := range c.do(&kmsg.DescribeClientQuotasRequest{Version: 1}).(*kmsg.DescribeClientQuotasResponse).Entries {
			for _, value := range entry.Values {
				if value.Key == key {
					has = value.Value
				}
			}
		}
		return has == rate
	})
}

func (c client) another() client { return dial(c.t, c.address) }

func throttleOf(resp kmsg.Response) int32 {
	millis, _ := resp.(kmsg.ThrottleResponse).Throttle()
	return millis
}

func kilobyte() []byte {
	return batch.Build(batch.BuildOptions{}, batch.Record{Value: make([]byte, 1000)})
}

// wantEndStays gives the broker many turns in which to append what it must not.
func (c client) wantEndStays(topic string, end int64) {
	c.t.Helper()
	eventually(c.t, fmt.Sprint("the log ends at ", end), func() bool { return c.listOffset(7, topic, -1).Offset >= end })
	for range 50 {
		want(c.t, "the log's end", c.listOffset(7, topic, -1).Offset, end)
	}
}

func TestProducerQuotaHoldsOpenAndNewConnections(t *testing.T) {
	admin := oneBroker(t)
	admin.create("t")
	open, late, reader := admin.another(), admin.another(), admin.another()
	want(t, "throttle without a quota", throttleOf(open.do(produceRequest(1, "t", kilobyte()))), 0)

	admin.setQuota("user", new("ANONYMOUS"), "producer_byte_rate", 1)
	open.send(produceRequest(-1, "t", kilobyte()), produceRequest(-1, "t", kilobyte()))
	want(t, "throttle", throttleOf(open.receive()), longestThrottle)
	late.send(produceRequest(1, "t", kilobyte()))
	admin.wantEndStays("t", 2)

	poll := fetchRequest(12, "t", 2)
	poll.MinBytes, poll.MaxWaitMillis = 1, 600_000
	reader.send(poll)
	admin.setQuota("user", new("ANONYMOUS"), "producer_byte_rate", 0)
	want(t, "throttle of the held request", throttleOf(late.receive()), 0)
	want(t, "it ends a long poll", len(fetched(reader.receive()).RecordBatches), len(kilobyte()))
}

func TestAHeldWriteWithoutAcksOutlivesItsConnection(t *testing.T) {
	admin := oneBroker(t)
	admin.create("t")
	admin.setQuota("user", nil, "producer_byte_rate", 1)
	want(t, "the write that overdraws", admin.another().produce(1, "t", kilobyte()), outcome{0, 0})
	retrying, forgetful := admin.another(), admin.another()
	retrying.send(produceRequest(1, "t", kilobyte()))
	forgetful.send(produceRequest(0, "t", kilobyte()))
	admin.wantEndStays("t", 1)
	retrying.Close()
	admin.wantEndStays("t", 1)
	forgetful.Close()
	admin.wantEndStays("t", 2)
}

func TestProducerQuotaMutesWithoutReplies(t *testing.T) {
	t.Parallel()
	// With so long a burst nothing is held back, so only muting can stop the producer.
	cluster := kontikitest.Start(t, kontikitest.Options{Brokers: 1, Properties: map[string]string{"quota.window.num": "100000"}})
	admin := dial(t, cluster.BootstrapServers()[0])
	admin.create("t")
	admin.setQuota("client-id", nil, "producer_byte_rate", 1)
	admin.another().send(produceRequest(0, "t", kilobyte()), produceRequest(0, "t", kilobyte()), produceRequest(0, "t", kilobyte()))
	admin.wantEndStays("t", 1)
}

func TestConsumerQuotaBoundsAFetchAndSparesFollowers(t *testing.T) {
	t.Parallel()
	admin := dial(t, kontikitest.Start(t, kontikitest.Options{Brokers: 2}).BootstrapServers()[0])
	admin.create("t", []int32{1, 2})
	admin.setQuota("user", nil, "consumer_byte_rate", 1)
	for i := range int64(5) {
		want(t, "a replicated write", admin.produce(-1, "t", kilobyte()), outcome{0, i})
	}
	want(t, "the ISR", len(admin.metadata(12, "t").Topics[0].Partitions[0].ISR), 2)
	resp := admin.another().do(fetchRequest(12, "t", 0))
	want(t, "bytes fetched", len(fetched(resp).RecordBatches), len(kilobyte()))
	want(t, "throttle", throttleOf(resp), longestThrottle)
}

func TestRequestQuotaSparesHandshakes(t *testing.T) {
	t.Parallel()
	// A microsecond of work costs a second, and the burst is long enough that nothing is held back.
	cluster := kontikitest.Start(t, kontikitest.Options{Brokers: 1, Properties: map[string]string{"quota.window.num": "30000000"}})
	c := dial(t, cluster.BootstrapServers()[0])
	c.setQuota("user", nil, "request_percentage", 1e-4)
	eventually(t, "a request is throttled", func() bool { return c.another().metadata(12).ThrottleMillis == 1000 })
	fresh, hello := c.another(), &kmsg.ApiVersionsRequest{Version: 2, NodeID: -1}
	want(t, "throttle of a handshake", throttleOf(fresh.do(hello)), 0)
	want(t, "throttle of its repetition", throttleOf(fresh.do(hello)), 1000)
	forwarded := &kmsg.ListPartitionReassignmentsRequest{TimeoutMillis: 60_000}
	want(t, "throttle of a forwarded request", throttleOf(c.another().do(forwarded)), 1000)
}

func TestMutationQuota(t *testing.T) {
	admin := oneBroker(t)
	admin.create("old")
	admin.setQuota("user", nil, "controller_mutation_rate", 0.001)
	type result struct {
		codes    []int16
		throttle int32
	}
	create := func(version int16, validateOnly bool, names ...string) (r result) {
		req := &kmsg.CreateTopicsRequest{Version: version, ValidateOnly: validateOnly, TimeoutMillis: 60_000}
		for _, name := range names {
			req.Topics = append(req.Topics, kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: 2, ReplicationFactor: 1})
		}
		resp := admin.another().do(req).(*kmsg.CreateTopicsResponse)
		for _, topic := range resp.Topics {
			r.codes = append(r.codes, topic.ErrorCode)
		}
		return result{r.codes, resp.ThrottleMillis}
	}
	grow := func(version int16, validateOnly bool) result {
		resp := admin.another().do(&kmsg.CreatePartitionsRequest{
			Version: version, ValidateOnly: validateOnly, TimeoutMillis: 60_000, Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: "old", Count: 2}},
		}).(*kmsg.CreatePartitionsResponse)
		return result{[]int16{resp.Topics[0].ErrorCode}, resp.ThrottleMillis}
	}
	remove := func(version int16) result {
		resp := admin.another().do(&kmsg.DeleteTopicsRequest{Version: version, TimeoutMillis: 60_000, TopicNames: []string{"old"}}).(*kmsg.DeleteTopicsResponse)
		return result{[]int16{resp.Topics[0].ErrorCode}, resp.ThrottleMillis}
	}
	exceeded := kerr.ThrottlingQuotaExceeded.Code
	refused, slowed := result{[]int16{exceeded}, longestThrottle}, result{[]int16{0}, longestThrottle}

	want(t, "validating", create(6, true, "a", "b"), result{[]int16{0, exceeded}, longestThrottle})
	admin.setQuota("user", nil, "controller_mutation_rate", 0.002) // A changed quota starts afresh.
	want(t, "creating", create(6, false, "old", "a", "b"), result{[]int16{kerr.TopicAlreadyExists.Code, 0, exceeded}, longestThrottle})
	want(t, "creating an internal topic", create(6, false, "__consumer_offsets"), result{[]int16{0}, 0})
	want(t, "creating by an old version", create(5, false, "b"), slowed)
	want(t, "growing", grow(3, false), refused)
	want(t, "validating growth", grow(3, true), refused)
	want(t, "growing by an old version", grow(2, false), slowed)
	want(t, "deleting", remove(5), refused)
	want(t, "deleting by an old version", remove(4), slowed)
}

func TestConnectionQuota(t *testing.T) {
	admin := oneBroker(t)
	served := func() bool {
		c := admin.another()
		defer c.Close()
		_, err := c.Do(&kmsg.ApiVersionsRequest{Version: 2, NodeID: -1})
		want(t, "timed out", errors.Is(err, os.ErrDeadlineExceeded), false)
		return err == nil
	}
	probe, err := net.Dial("tcp", admin.address)
	want(t, "dialling", err, nil)
	want(t, "closing", probe.Close(), nil)
	for _, name := range []*string{nil, new(probe.LocalAddr().(*net.TCPAddr).IP.String())} {
		admin.setQuota("ip", name, "connection_creation_rate", 1)
		// Connections come together, as one at a time each would only be delayed.
		eventually(t, "a connection is refused", func() bool {
			for range 20 {
				admin.another()
			}
			return !served()
		})
		admin.setQuota("ip", name, "connection_creation_rate", 0)
		want(t, "served without the quota", served(), true)
	}
}
