package server_test

import (
	"math"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/wire/wiretest"
)

func TestAcksZeroIsSilentOrCloses(t *testing.T) {
	c := oneBroker(t)
	c.create("a")
	data := records(batch.BuildOptions{}, 1)
	c.send(produceRequest(0, "a", data))
	want(t, "the next write", c.produce(-1, "a", data), outcome{0, 1})
	c.send(produceRequest(0, "missing", data))
	_, err := c.Receive()
	want(t, "after a failed write", err, wiretest.ErrClosed)
}

func TestTimesAreComputedAndFound(t *testing.T) {
	c := oneBroker(t)
	for _, codec := range []batch.Codec{batch.None, batch.Gzip} {
		topic := codec.String()
		c.create(topic)
		unset := wiretest.EditBatch(records(batch.BuildOptions{Codec: codec}, 10, 20, 15), func(b *kmsg.RecordBatch) { b.MaxTimestamp = -1 })
		want(t, "the write", c.produce(-1, topic, unset), outcome{0, 0})
		stored := batch.Batch(fetched(c.do(fetchRequest(12, topic, 0))).RecordBatches)
		want(t, "codec, largest time and checksum", []any{stored.Codec(), stored.MaxTimestamp(), stored.CheckCRC()}, []any{codec, int64(20), nil})
		for asked, wanted := range map[int64][]int64{10: {0, 0, 10}, 11: {0, 1, 20}, 21: {0, -1, -1}} {
			found := c.listOffset(7, topic, asked)
			want(t, "code, offset and time", []int64{int64(found.ErrorCode), found.Offset, found.Timestamp}, wanted)
		}
	}
}

func sequenced(producer int64, epoch int16, sequence int32, count int) []byte {
	times := make([]int64, count)
	for i := range times {
		times[i] = batch.NoTimestamp
	}
	return records(batch.BuildOptions{ProducerID: producer, ProducerEpoch: epoch, BaseSequence: sequence}, times...)
}

func TestSequencesAndEpochs(t *testing.T) {
	c := oneBroker(t)
	c.create("a")
	outOfOrder := outcome{kerr.OutOfOrderSequenceNumber.Code, -1}
	for _, step := range []struct {
		what   string
		data   []byte
		wanted outcome
	}{
		{"an unknown producer starts anywhere", sequenced(1, 0, 7, 1), outcome{0, 0}},
		{"a gap", sequenced(1, 0, 9, 1), outOfOrder},
		{"a new epoch not from 0", sequenced(1, 1, 8, 1), outOfOrder},
		{"a new epoch from 0", sequenced(1, 1, 0, 1), outcome{0, 1}},
		{"the old epoch", sequenced(1, 0, 8, 1), outcome{kerr.InvalidProducerEpoch.Code, -1}},
		{"the last sequence", sequenced(2, 0, math.MaxInt32, 1), outcome{0, 2}},
		{"a wrap between batches", sequenced(2, 0, 0, 1), outcome{0, 3}},
		{"a wrap within a batch", sequenced(3, 0, math.MaxInt32, 2), outcome{0, 4}},
		{"the batch after it", sequenced(3, 0, 1, 1), outcome{0, 6}},
	} {
		want(t, step.what, c.produce(-1, "a", step.data), step.wanted)
	}
}

func TestR46RetriesGetTheirOldOffsets(t *testing.T) {
	c := oneBroker(t)
	c.create("a")
	for _, round := range []string{"a write", "a retry"} {
		for sequence := range int32(5) {
			want(t, round, c.produce(-1, "a", sequenced(1, 0, sequence, 1)), outcome{0, int64(sequence)})
		}
	}
	want(t, "the log's end", c.listOffset(7, "a", -1).Offset, 5)
}

func TestR49FailedWritesCarryNoOffset(t *testing.T) {
	c := oneBroker(t)
	c.create("a")
	data := records(batch.BuildOptions{}, 1)
	want(t, "unknown topic", c.produce(-1, "b", data), outcome{kerr.UnknownTopicOrPartition.Code, -1})
	want(t, "bad acks", c.produce(2, "a", data), outcome{kerr.InvalidRequiredAcks.Code, -1})
	data[len(data)-1] ^= 1
	want(t, "bad checksum", c.produce(-1, "a", data), outcome{kerr.CorruptMessage.Code, -1})
}
