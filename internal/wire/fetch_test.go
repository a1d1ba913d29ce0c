package wire

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"
)

func drawPartition(t *rapid.T) kmsg.FetchResponseTopicPartition {
	// -1 is the default of every tagged field, and decides whether it is written.
	int32s, int64s := rapid.OneOf(rapid.Just[int32](-1), rapid.Int32()), rapid.OneOf(rapid.Just[int64](-1), rapid.Int64())
	p := kmsg.NewFetchResponseTopicPartition()
	p.ErrorCode = rapid.Int16().Draw(t, "code")
	for _, field := range []*int32{&p.Partition, &p.PreferredReadReplica, &p.DivergingEpoch.Epoch, &p.CurrentLeader.LeaderID, &p.CurrentLeader.LeaderEpoch, &p.SnapshotID.Epoch} {
		*field = int32s.Draw(t, "int32")
	}
	for _, field := range []*int64{&p.HighWatermark, &p.LastStableOffset, &p.LogStartOffset, &p.DivergingEpoch.EndOffset, &p.SnapshotID.EndOffset} {
		*field = int64s.Draw(t, "int64")
	}
	if n := rapid.IntRange(-1, 2).Draw(t, "aborted"); n >= 0 {
		p.AbortedTransactions = make([]kmsg.FetchResponseTopicPartitionAbortedTransaction, n)
		for i := range n {
			p.AbortedTransactions[i].ProducerID, p.AbortedTransactions[i].FirstOffset = int64s.Draw(t, "id"), int64s.Draw(t, "first")
		}
	}
	size := rapid.SampledFrom([]int{0, 1, 126, 127, 16382, 16383}).Draw(t, "records")
	p.RecordBatches = bytes.Repeat([]byte{rapid.Byte().Draw(t, "fill")}, size)
	return p
}

func drawFetchResponse(t *rapid.T, version int16) *kmsg.FetchResponse {
	names := rapid.StringN(0, 200, -1)
	resp := &kmsg.FetchResponse{
		Version: version, ThrottleMillis: rapid.Int32().Draw(t, "throttle"),
		ErrorCode: rapid.Int16().Draw(t, "code"), SessionID: rapid.Int32().Draw(t, "session"),
	}
	for range rapid.IntRange(0, 3).Draw(t, "topics") {
		resp.Topics = append(resp.Topics, kmsg.FetchResponseTopic{
			Topic: names.Draw(t, "topic"), TopicID: rapid.Make[[16]byte]().Draw(t, "id"),
			Partitions: rapid.SliceOfN(rapid.Custom(drawPartition), 0, 3).Draw(t, "partitions"),
		})
	}
	for range rapid.IntRange(0, 6).Draw(t, "brokers") {
		resp.Brokers = append(resp.Brokers, kmsg.FetchResponseBroker{
			NodeID: rapid.Int32().Draw(t, "node"), Host: names.Draw(t, "host"),
			Port: rapid.Int32().Draw(t, "port"), Rack: rapid.Ptr(names, true).Draw(t, "rack"),
		})
	}
	return resp
}

// checkAgainstKmsg puts the records back at the cuts, which must give kmsg's bytes.
func checkAgainstKmsg(t *rapid.T, resp *kmsg.FetchResponse) {
	var records [][]byte
	out, cuts := AppendFetchResponse([]byte("head"), resp, func(topic, partition int) int {
		batches := resp.Topics[topic].Partitions[partition].RecordBatches
		if len(batches) > 0 {
			records = append(records, batches)
		}
		return len(batches)
	}, nil)
	if len(cuts) != len(records) {
		t.Fatalf("%d cuts for %d partitions with records", len(cuts), len(records))
	}
	var got []byte
	from := 0
	for i, cut := range cuts {
		got, from = append(append(got, out[from:cut]...), records[i]...), cut
	}
	if want := resp.AppendTo([]byte("head")); !bytes.Equal(append(got, out[from:]...), want) {
		t.Fatalf("v%d differs from kmsg's encoding", resp.Version)
	}
}

func TestFetchResponseMatchesKmsg(t *testing.T) {
	for version := int16(4); version <= new(kmsg.FetchResponse).MaxVersion(); version++ {
		t.Run(fmt.Sprint("v", version), rapid.MakeCheck(func(t *rapid.T) { checkAgainstKmsg(t, drawFetchResponse(t, version)) }))
	}
}

func FuzzFetchResponse(f *testing.F) {
	f.Fuzz(rapid.MakeFuzz(func(t *rapid.T) {
		checkAgainstKmsg(t, drawFetchResponse(t, rapid.Int16Range(4, 18).Draw(t, "version")))
	}))
}

func onePartition(version int16) *kmsg.FetchResponse {
	partitions := []kmsg.FetchResponseTopicPartition{kmsg.NewFetchResponseTopicPartition()}
	return &kmsg.FetchResponse{Version: version, Topics: []kmsg.FetchResponseTopic{{Topic: "t", Partitions: partitions}}}
}

func TestFetchRecordsAreNeverNull(t *testing.T) {
	for _, version := range []int16{4, 11, 12, 13, 18} {
		out, _ := AppendFetchResponse(nil, onePartition(version), func(int, int) int { return 0 }, nil)
		got := kmsg.FetchResponse{Version: version}
		if err := got.ReadFrom(out); err != nil || got.Topics[0].Partitions[0].RecordBatches == nil {
			t.Errorf("v%d: null records, or error %v", version, err)
		}
	}
}

func TestFetchResponseDoesNotAllocate(t *testing.T) {
	resp, dst, cuts := onePartition(18), make([]byte, 0, 256), make([]int, 0, 1)
	resp.Topics[0].Partitions[0].DivergingEpoch.Epoch = 3
	if n := testing.AllocsPerRun(10, func() { AppendFetchResponse(dst, resp, func(int, int) int { return 99 }, cuts) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
