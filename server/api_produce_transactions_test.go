package server_test

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/wire"
)

// A txnWriter is a transactional producer that speaks one version of Produce, to partition 0 of a topic named as it is.
type txnWriter struct {
	client
	name    string
	version int16
	id      int64
	epoch   int16
}

func (c client) newTxnWriter(name string, version int16) *txnWriter {
	c.t.Helper()
	c.create(name)
	w := &txnWriter{client: c, name: name, version: version}
	eventually(c.t, name+" has a producer ID", func() bool {
		c.do(&kmsg.FindCoordinatorRequest{Version: 3, CoordinatorKey: name, CoordinatorType: 1})
		req := &kmsg.InitProducerIDRequest{Version: 5, TransactionalID: &name, TransactionTimeoutMillis: 900_000, ProducerID: -1, ProducerEpoch: -1}
		resp := c.do(req).(*kmsg.InitProducerIDResponse)
		w.id, w.epoch = resp.ProducerID, resp.ProducerEpoch
		return resp.ErrorCode == 0
	})
	return w
}

func (w txnWriter) request(sequence int32) *kmsg.ProduceRequest {
	options := batch.BuildOptions{Transactional: true, ProducerID: w.id, ProducerEpoch: w.epoch, BaseSequence: sequence}
	req := produceRequest(-1, w.name, records(options, 1000))
	req.Version, req.TransactionID = w.version, &w.name
	return req
}

func outcomeOfWrite(resp kmsg.Response) outcome {
	p := resp.(*kmsg.ProduceResponse).Topics[0].Partitions[0]
	return outcome{p.ErrorCode, p.BaseOffset}
}

func (w txnWriter) write(sequence int32) outcome { return outcomeOfWrite(w.do(w.request(sequence))) }

func (w txnWriter) endRequest(commit bool) *kmsg.EndTxnRequest {
	req := &kmsg.EndTxnRequest{Version: 4, TransactionalID: w.name, ProducerID: w.id, ProducerEpoch: w.epoch, Commit: commit}
	if w.version >= 12 {
		req.Version = 5
	}
	return req
}

func (w *txnWriter) end(commit bool) {
	w.t.Helper()
	resp := w.do(w.endRequest(commit)).(*kmsg.EndTxnResponse)
	want(w.t, "EndTxn", resp.ErrorCode, 0)
	if w.version >= 12 {
		w.epoch = resp.ProducerEpoch
	}
	// Until then a write may be told to try again.
	eventually(w.t, "the coordinator has finished", func() bool {
		described := w.do(&kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{w.name}}).(*kmsg.DescribeTransactionsResponse)
		return strings.HasPrefix(described.TransactionStates[0].State, "Complete")
	})
}

func (w txnWriter) awaitStable(from, offset int64) (found kmsg.FetchResponseTopicPartition) {
	w.t.Helper()
	req := fetchRequest(12, w.name, from)
	req.IsolationLevel, req.MaxBytes = 1, 1<<20
	eventually(w.t, "the transaction has ended", func() bool {
		found = fetched(w.do(req))
		return found.LastStableOffset == offset
	})
	return found
}

func TestTransactionalWrites(t *testing.T) {
	c := oneBroker(t)
	t.Run("R33 a write outside its transaction", func(t *testing.T) { verifyOlderWrites(t, dial(t, c.address)) })
	t.Run("R31 requests keep their order while the coordinator is asked", func(t *testing.T) { pipelineTransactions(t, dial(t, c.address)) })
	t.Run("R34 R50 requests that outlive their transaction", func(t *testing.T) { delayRequests(t, dial(t, c.address)) })
	t.Run("an operator's abort", func(t *testing.T) { abortByHand(t, dial(t, c.address)) })
}

func verifyOlderWrites(t *testing.T, c client) {
	w := c.newTxnWriter("older", 11)
	older, fenced, stranger := *w, *w, *w
	older.version = 10
	fenced.epoch++
	stranger.id += 1000
	want(t, "version 11", w.write(0), outcome{kerr.TransactionAbortable.Code, -1})
	want(t, "version 10", older.write(0), outcome{kerr.InvalidTxnState.Code, -1})
	want(t, "another epoch", fenced.write(0), outcome{kerr.InvalidProducerEpoch.Code, -1})
	want(t, "another producer", stranger.write(0), outcome{kerr.InvalidProducerIDMapping.Code, -1})
	c.do(&kmsg.AddPartitionsToTxnRequest{Version: 3, TransactionalID: w.name, ProducerID: w.id, ProducerEpoch: w.epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: w.name, Partitions: []int32{0}}}})
	want(t, "once added", w.write(0), outcome{0, 0})
	w.end(false)
	w.awaitStable(0, 2)
	want(t, "a late write", w.write(1), outcome{kerr.TransactionAbortable.Code, -1})
	want(t, "the log's end", c.listOffset(7, w.name, -1).Offset, 2)
}

func pipelineTransactions(t *testing.T, c client) {
	w := c.newTxnWriter("pipelined", 12)
	for round := range int64(3) {
		c.send(w.request(0), w.request(1), w.request(0), w.request(2))
		for _, offset := range []int64{0, 1, 0, 2} {
			want(t, "a write", outcomeOfWrite(c.receive()), outcome{0, 4*round + offset})
		}
		w.end(round != 1)
	}
	want(t, "aborted", w.awaitStable(4, 12).AbortedTransactions, []kmsg.FetchResponseTopicPartitionAbortedTransaction{{ProducerID: w.id, FirstOffset: 4}})
}

func delayRequests(t *testing.T, c client) {
	w := c.newTxnWriter("delayed", 12)
	want(t, "a write", w.write(0), outcome{0, 0})
	past := *w
	w.end(true)
	want(t, "the next transaction", w.write(0), outcome{0, 2})
	want(t, "a delayed write", past.write(1), outcome{kerr.InvalidProducerEpoch.Code, -1})
	want(t, "a delayed EndTxn", c.do(past.endRequest(true)).(*kmsg.EndTxnResponse).ErrorCode, kerr.ProducerFenced.Code)
	want(t, "a delayed marker", w.mark(2, true, 100, w.name), kerr.InvalidProducerEpoch.Code)
	latest := &kmsg.ListOffsetsRequest{Version: 7, ReplicaID: -1, IsolationLevel: 1, Topics: []kmsg.ListOffsetsRequestTopic{
		{Topic: w.name, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{CurrentLeaderEpoch: -1, Timestamp: -1}}},
	}}
	want(t, "the last stable offset", c.do(latest).(*kmsg.ListOffsetsResponse).Topics[0].Partitions[0].Offset, 2)
}

func (w txnWriter) mark(version int8, commit bool, coordinatorEpoch int32, topic string) int16 {
	return w.do(&kmsg.WriteTxnMarkersRequest{Version: 2, Markers: []kmsg.WriteTxnMarkersRequestMarker{{
		ProducerID: w.id, ProducerEpoch: w.epoch, Committed: commit, CoordinatorEpoch: coordinatorEpoch, TransactionVersion: version,
		Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: topic, Partitions: []int32{0}}},
	}}}).(*kmsg.WriteTxnMarkersResponse).Markers[0].Topics[0].Partitions[0].ErrorCode
}

func abortByHand(t *testing.T, c client) {
	w := c.newTxnWriter("stuck", 12)
	describe := func(topic string, partitions ...int32) []kmsg.DescribeProducersResponseTopicPartition {
		req := &kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: topic, Partitions: partitions}}}
		return c.do(req).(*kmsg.DescribeProducersResponse).Topics[0].Partitions
	}
	w.write(0)
	w.write(1)
	want(t, "producers", describe(w.name, 0, 0, 1), []kmsg.DescribeProducersResponseTopicPartition{
		{ActiveProducers: []kmsg.DescribeProducersResponseTopicPartitionActiveProducer{
			{ProducerID: w.id, ProducerEpoch: int32(w.epoch), LastSequence: 1, LastTimestamp: 1000, CoordinatorEpoch: -1},
		}},
		{Partition: 1, ErrorCode: kerr.UnknownTopicOrPartition.Code, ErrorMessage: wire.Message(kerr.UnknownTopicOrPartition)},
	})
	want(t, "a bad name", describe("a b", 0)[0].ErrorCode, kerr.InvalidTopicException.Code)

	want(t, "the abort", w.mark(0, false, 5, w.name), 0)
	ended := describe(w.name, 0)[0].ActiveProducers[0]
	want(t, "start and coordinator epoch", []int64{ended.CurrentTxnStartOffset, int64(ended.CoordinatorEpoch)}, []int64{-1, 5})
	want(t, "an older coordinator", w.mark(0, true, 4, w.name), kerr.TransactionCoordinatorFenced.Code)
	want(t, "an offsets topic that does not exist", w.mark(0, false, 5, "__consumer_offsets"), kerr.UnknownTopicOrPartition.Code)
}
