//go:build interop

package differential

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/batch"
	"github.com/kontiki-log/kontiki/internal/wire/wiretest"
)

// ownProducer is far from the IDs that either cluster hands out. Brokers take any ID.
const ownProducer = 1 << 40

// records builds a batch with one record for each timestamp.
func records(o batch.BuildOptions, timestamps ...int64) []byte {
	var all []batch.Record
	for i, timestamp := range timestamps {
		all = append(all, batch.Record{Timestamp: timestamp, Key: []byte("k"), Value: fmt.Append(nil, "value ", i)})
	}
	return batch.Build(o, all...)
}

func produceTopic(t topic, partition int32, records []byte) kmsg.ProduceRequestTopic {
	return kmsg.ProduceRequestTopic{Topic: t.name, TopicID: t.id, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: records}}}
}

func produceRequest(version int16, topics ...kmsg.ProduceRequestTopic) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Version: version, Acks: -1, TimeoutMillis: timeoutMillis, Topics: topics}
}

// oddBatches are what a careless or broken producer might send.
func oddBatches(codec batch.Codec) map[string][]byte {
	good := records(batch.BuildOptions{Codec: codec}, 10, 20, 15)
	edit := func(change func(*kmsg.RecordBatch)) []byte { return wiretest.EditBatch(good, change) }
	flipped := slices.Clone(good)
	flipped[len(flipped)-1] ^= 1
	return map[string][]byte{
		"empty":                 {},
		"ten bytes":             good[:10],
		"half a header":         good[:30],
		"cut short":             good[:len(good)-1],
		"trailing bytes":        slices.Concat(good, []byte{1, 2, 3}),
		"two batches":           slices.Concat(good, good),
		"wrong checksum":        flipped,
		"magic 1":               edit(func(b *kmsg.RecordBatch) { b.Magic = 1 }),
		"magic 3":               edit(func(b *kmsg.RecordBatch) { b.Magic = 3 }),
		"base offset":           edit(func(b *kmsg.RecordBatch) { b.FirstOffset = 5 }),
		"leader epoch":          edit(func(b *kmsg.RecordBatch) { b.PartitionLeaderEpoch = 5 }),
		"no max timestamp":      edit(func(b *kmsg.RecordBatch) { b.MaxTimestamp = -1 }),
		"high max timestamp":    edit(func(b *kmsg.RecordBatch) { b.MaxTimestamp = 99 }),
		"claims append time":    edit(func(b *kmsg.RecordBatch) { b.Attributes |= 8 }),
		"unknown codec":         edit(func(b *kmsg.RecordBatch) { b.Attributes |= 7 }),
		"control":               edit(func(b *kmsg.RecordBatch) { b.Attributes |= 32 }),
		"no records":            edit(func(b *kmsg.RecordBatch) { b.NumRecords, b.LastOffsetDelta, b.Records = 0, -1, nil }),
		"negative count":        edit(func(b *kmsg.RecordBatch) { b.NumRecords = -1 }),
		"wrong last offset":     edit(func(b *kmsg.RecordBatch) { b.LastOffsetDelta = 7 }),
		"count too low":         edit(func(b *kmsg.RecordBatch) { b.NumRecords, b.LastOffsetDelta = 2, 1 }),
		"count too high":        edit(func(b *kmsg.RecordBatch) { b.NumRecords, b.LastOffsetDelta = 4, 3 }),
		"garbage records":       edit(func(b *kmsg.RecordBatch) { b.Records = []byte("these are not records") }),
		"records cut short":     edit(func(b *kmsg.RecordBatch) { b.Records = b.Records[:len(b.Records)/2] }),
		"negative sequence":     edit(func(b *kmsg.RecordBatch) { b.ProducerID, b.ProducerEpoch, b.FirstSequence = ownProducer, 0, -1 }),
		"no timestamp":          records(batch.BuildOptions{Codec: codec}, -1),
		"timestamp in future":   records(batch.BuildOptions{Codec: codec}, 10, time.Now().Add(48*time.Hour).UnixMilli()),
		"null and empty fields": batch.Build(batch.BuildOptions{Codec: codec}, batch.Record{Key: []byte{}, Headers: []batch.Header{{Key: []byte("h")}}}),
	}
}

func init() {
	scenario("Produce", func(s session) {
		a := s.createTopic("a", [][]int32{{1, 2}, {2, 1}})
		elsewhere := s.createTopic("elsewhere", [][]int32{{2}})
		stamped := s.createTopic("stamped", [][]int32{{1}}, "message.timestamp.type", "LogAppendTime")
		small := s.createTopic("small", [][]int32{{1}}, "max.message.bytes", "70")
		strict := s.createTopic("strict", [][]int32{{1}}, "min.insync.replicas", "2", "message.timestamp.before.max.ms", "1000")
		lonely := s.createTopic("lonely", [][]int32{{1}}, "min.insync.replicas", "2")
		topics := []topic{a, a, a, stamped, small, strict, lonely, elsewhere, {s.name("absent"), absentID}, {"a b", [16]byte{1}}}
		for _, version := range s.versions(kmsg.Produce) {
			ask(s.about("no topics"), produceRequest(version))
			for range 40 {
				t, codec := pick(s, topics...), pick(s, batch.None, batch.Gzip, batch.Snappy, batch.LZ4, batch.Zstd)
				req := produceRequest(version, produceTopic(t, pick[int32](s, 0, 0, 0, 0, 0, 0, 1, 2, -1), records(batch.BuildOptions{Codec: codec}, 10, 20)))
				if other := pick(s, topics...); other != t {
					req.Topics = append(req.Topics, produceTopic(other, 0, records(batch.BuildOptions{}, 30)))
				}
				req.Acks = pick[int16](s, -1, -1, -1, 1, 1, 0, 2)
				if req.Acks == 2 || codec == batch.Zstd && version < 7 {
					ask(s.about("two faults"), req)
				} else {
					ask(s, req)
				}
			}
		}
		ask(s, produceRequest(12, produceTopic(a, 0, records(batch.BuildOptions{}, 40)))) // Commits all before it.
		for _, t := range topics[2:7] {
			ask(s.about("read back"), fetchRequest(12, fetchTopic(t, fetchPartition(0, 0))))
		}
	})

	scenario("ProduceOddBatches", func(s session) {
		for _, codec := range []batch.Codec{batch.None, batch.Gzip, batch.Snappy, batch.LZ4, batch.Zstd} {
			// A partition each, so that a batch which only one side takes shifts no other's offset.
			odd := oddBatches(codec)
			t := s.createTopic(codec.String(), slices.Repeat([][]int32{{1}}, len(odd)))
			var partition int32
			for what, data := range odd {
				s := s.about(what).about(codec.String())
				ask(s, produceRequest(12, produceTopic(t, partition, data)))
				ask(s, fetchRequest(12, fetchTopic(t, fetchPartition(partition, 0))))
				partition++
			}
		}
	})

	scenario("ProduceIdempotent", func(s session) {
		t := s.createTopic("a", [][]int32{{1, 2}})
		for producer := range int64(30) {
			var sent [][]byte
			epoch, next := pick[int16](s, 0, 0, 3), pick[int32](s, 0, 0, 0, 7, math.MaxInt32-3)
			for range 15 {
				o := batch.BuildOptions{
					ProducerID: ownProducer + producer, ProducerEpoch: max(0, epoch+pick[int16](s, 0, 0, 0, 0, 0, 0, 1, -1)),
					BaseSequence: pick(s, next, next, next, next, next+1, next-1, 0) & math.MaxInt32,
				}
				count := pick(s, 1, 2, 3)
				data := records(o, make([]int64, count)...)
				if len(sent) > 0 && s.rand.IntN(4) == 0 {
					ask(s.about("retry"), produceRequest(12, produceTopic(t, 0, pick(s, sent...))))
				} else if ask(s, produceRequest(12, produceTopic(t, 0, data))).(*kmsg.ProduceResponse).Topics[0].Partitions[0].ErrorCode == 0 {
					sent, epoch, next = append(sent, data), o.ProducerEpoch, o.BaseSequence+int32(count)
				}
			}
		}
		ask(s.about("read back"), fetchRequest(12, fetchTopic(t, fetchPartition(0, 0))))
	})

	scenario("InitProducerID", func(s session) {
		// Kafka asks the controller for IDs only when the first is wanted.
		first := await(s, kmsg.NewPtrInitProducerIDRequest(), func(r *kmsg.InitProducerIDResponse) bool { return r.ErrorCode == 0 })
		for _, version := range s.versions(kmsg.InitProducerID) {
			for _, id := range []int64{-1, first.ProducerID} {
				for _, epoch := range []int16{-1, 0, math.MaxInt16} {
					for _, transaction := range []*string{nil, new("")} {
						ask(s, &kmsg.InitProducerIDRequest{Version: version, TransactionalID: transaction, ProducerID: id, ProducerEpoch: epoch})
					}
				}
			}
		}
	})
}
