package api

import (
	"reflect"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/wire"
)

// refusals gives, for each API, how many error codes answer its fullRequest at
// the oldest version and at the newest.
var refusals = map[kmsg.Key][2]int{
	kmsg.Produce: {4, 4}, kmsg.Fetch: {4, 1}, kmsg.ListOffsets: {4, 4}, kmsg.OffsetForLeaderEpoch: {4, 4}, kmsg.DeleteRecords: {4, 4},
	kmsg.Metadata: {2, 3}, kmsg.InitProducerID: {1, 1}, kmsg.DescribeCluster: {1, 1}, kmsg.DescribeQuorum: {1, 1},
	kmsg.CreateTopics: {2, 2}, kmsg.DeleteTopics: {2, 2}, kmsg.CreatePartitions: {2, 2}, kmsg.ElectLeaders: {4, 5},
	kmsg.DescribeTopicPartitions: {2, 2}, kmsg.DescribeConfigs: {2, 2},
	kmsg.BrokerRegistration: {1, 1}, kmsg.BrokerHeartbeat: {1, 1}, kmsg.AlterPartition: {1, 1}, kmsg.AllocateProducerIDs: {1, 1},
	kmsg.Envelope:     {1, 1},
	kmsg.AlterConfigs: {2, 2}, kmsg.IncrementalAlterConfigs: {2, 2}, kmsg.ListConfigResources: {1, 1},

	kmsg.FindCoordinator: {1, 2}, kmsg.OffsetCommit: {4, 4}, kmsg.TxnOffsetCommit: {4, 4}, kmsg.OffsetFetch: {4, 2}, kmsg.OffsetDelete: {1, 1},
	kmsg.DescribeGroups: {2, 2}, kmsg.DeleteGroups: {2, 2},
	kmsg.AddPartitionsToTxn: {4, 1}, kmsg.WriteTxnMarkers: {8, 8}, kmsg.DescribeProducers: {4, 4}, kmsg.DescribeTransactions: {2, 2},
	kmsg.DescribeACLs: {1, 1}, kmsg.CreateACLs: {2, 2}, kmsg.DeleteACLs: {2, 2}, kmsg.DescribeClientQuotas: {1, 1}, kmsg.AlterClientQuotas: {2, 2},
	kmsg.DescribeUserSCRAMCredentials: {3, 3}, kmsg.AlterUserSCRAMCredentials: {1, 1},
}

// count returns how many fields in v have this name and value.
func count(v reflect.Value, name string, value int64) (n int) {
	switch v.Kind() {
	case reflect.Struct:
		for field, v := range v.Fields() {
			if field.Name == name && v.CanInt() && v.Int() == value {
				n++
			}
			n += count(v, name, value)
		}
	case reflect.Slice:
		for i := range v.Len() {
			n += count(v.Index(i), name, value)
		}
	default:
	}
	return n
}

// refused is what a client decodes from the refusal of a fullRequest.
func refused(t *testing.T, key kmsg.Key, version int16) kmsg.Response {
	req := at(version, key.Request())
	resp := req.ResponseKind()
	if err := req.ReadFrom(fullRequest(key, version).AppendTo(nil)); err != nil {
		t.Fatal(err)
	}
	if err := resp.ReadFrom(ErrorReply(req, wire.Errorf(kerr.RequestTimedOut, "late")).AppendTo(nil)); err != nil {
		t.Fatal(err)
	}
	return resp
}

func TestErrorReplyPutsTheCodeWhereClientsLook(t *testing.T) {
	for key, want := range refusals {
		for i, version := range []int16{0, key.Request().MaxVersion()} {
			resp := refused(t, key, version)
			if got := count(reflect.ValueOf(resp).Elem(), "ErrorCode", int64(kerr.RequestTimedOut.Code)); got != want[i] {
				t.Errorf("%s v%d: %d codes, want %d: %+v", key.Name(), version, got, want[i], resp)
			}
		}
	}
	if got := refused(t, kmsg.DescribeQuorum, 2).(*kmsg.DescribeQuorumResponse).ErrorMessage; *got != "late" {
		t.Errorf("got the message %q", *got)
	}
	if got := ErrorReply(kmsg.NewPtrShareGroupDescribeRequest(), kerr.RequestTimedOut); got != nil {
		t.Errorf("got %+v, which reads as success", got)
	}
}

func TestR49RefusalsCarryNoOffset(t *testing.T) {
	produce := refused(t, kmsg.Produce, 12).(*kmsg.ProduceResponse).Topics[1]
	if p := produce.Partitions[1]; produce.Topic != "ttttt" || p.Partition != 100 || p.BaseOffset != -1 || p.LogStartOffset != -1 || p.CurrentLeader.LeaderID != -1 {
		t.Errorf("got %+v", produce)
	}
	if p := refused(t, kmsg.Fetch, 12).(*kmsg.FetchResponse).Topics[1].Partitions[1]; p.HighWatermark != -1 || p.DivergingEpoch.Epoch != -1 || p.RecordBatches == nil {
		t.Errorf("got %+v", p)
	}
	if p := refused(t, kmsg.ListOffsets, 11).(*kmsg.ListOffsetsResponse).Topics[1].Partitions[1]; p.Offset != -1 || p.Timestamp != -1 {
		t.Errorf("got %+v", p)
	}
	if p := refused(t, kmsg.OffsetForLeaderEpoch, 4).(*kmsg.OffsetForLeaderEpochResponse).Topics[1].Partitions[1]; p.EndOffset != -1 || p.LeaderEpoch != -1 {
		t.Errorf("got %+v", p)
	}
}

func TestErrorReplyDoesNotRepeatItsMessageWithoutBound(t *testing.T) {
	req := &kmsg.ElectLeadersRequest{Version: 2, Topics: []kmsg.ElectLeadersRequestTopic{{Topic: "t", Partitions: make([]int32, 200_000)}}}
	resp := ErrorReply(req, wire.Errorf(kerr.RequestTimedOut, "%s", strings.Repeat("x", 300))).(*kmsg.ElectLeadersResponse)
	results := resp.Topics[0].Partitions
	if results[0].ErrorMessage == nil || results[len(results)-1].ErrorCode != kerr.RequestTimedOut.Code {
		t.Errorf("the first result is %+v and the last %+v", results[0], results[len(results)-1])
	}
	if asked, answered := len(req.AppendTo(nil)), len(resp.AppendTo(nil)); answered > 10*asked {
		t.Errorf("a request of %d bytes got a refusal of %d", asked, answered)
	}
}
