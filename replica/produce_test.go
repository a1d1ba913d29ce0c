package replica

import (
	"slices"
	"testing"
	"time"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/reactor"
	"github.com/kontiki-log/kontiki/internal/wire"
)

func TestOneRequestCannotExpandWithoutBound(t *testing.T) {
	inSoloWorld(t, func(t *testing.T, _ *world, b *testBroker) {
		b.maxExpandedBytes = 1 << 20
		var writes []Write
		for range 4 {
			zeros := batch.Record{Timestamp: time.Now().UnixMilli(), Value: make([]byte, 900<<10)}
			writes = append(writes, Write{TopicPartition: orders0, Records: batch.Build(batch.BuildOptions{Codec: batch.Gzip}, zeros)})
		}
		b.Produce(writes, ProduceOptions{Appended: func() {}, Done: func() {}})
		for i, want := range []string{"NONE", "NONE", "MESSAGE_TOO_LARGE", "MESSAGE_TOO_LARGE"} {
			expect(t, "batch", codeName(wire.Code(writes[i].Err)), want)
		}
	})
}

func TestWritesOfOneRoundShareAFetchsReply(t *testing.T) {
	inSoloWorld(t, func(t *testing.T, w *world, b *testBroker) {
		replies := b.poll(waiting(w.consumerFetch(0)))
		var sequels []reactor.Sequel
		for _, value := range []string{"a", "b"} {
			answered := false
			records := batch.Build(batch.BuildOptions{}, batch.Record{Timestamp: time.Now().UnixMilli(), Value: []byte(value)})
			b.Produce([]Write{{TopicPartition: orders0, Records: records}}, ProduceOptions{
				Appended: func() {}, Done: func() { answered = true }, Then: func(s reactor.Sequel) { sequels = append(sequels, s) },
			})
			expect(t, "the producer has its answer", answered, true)
		}
		expect(t, "during the round", summary(t, replies), "waiting")
		expect(t, "sequels", len(sequels), 1)
		sequels[0].Run()
		expect(t, "after it", summary(t, replies), "0:ab")
	})
}

func TestWritingCopyingAndReadingAllocateNothingPerRecord(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		leader := w.brokers[1]
		allocations := func(count int) float64 {
			records := batch.Build(batch.BuildOptions{}, slices.Repeat([]batch.Record{{Timestamp: time.Now().UnixMilli(), Value: []byte("v")}}, count)...)
			return testing.AllocsPerRun(50, func() {
				writes := []Write{{TopicPartition: orders0, Records: slices.Clone(records)}}
				leader.Produce(writes, ProduceOptions{Replicated: true, Timeout: time.Hour, Appended: func() {}, Done: func() {}})
				for range 2 {
					w.deliver(w.ask(2, 1))
					w.deliver(w.ask(3, 1))
				}
				read := only(<-leader.poll(w.consumerFetch(int64(writes[0].Offset))))
				expect(t, "bytes read", len(read.RecordBatches), len(records))
			})
		}
		// The race detector has pools drop things at random, so the two are not quite equal.
		if one, many := allocations(1), allocations(5000); many > one+25 {
			t.Errorf("a batch of one record takes %v allocations, and one of 5,000 takes %v", one, many)
		}
	})
}
