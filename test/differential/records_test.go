//go:build interop

package differential

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/batch"
)

var allCodecs = []batch.Codec{batch.None, batch.Gzip, batch.Snappy, batch.LZ4, batch.Zstd}

func deletionTopic(t topic, partition int32, offset int64) kmsg.DeleteRecordsRequestTopic {
	return kmsg.DeleteRecordsRequestTopic{Topic: t.name, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: partition, Offset: offset}}}
}

func deletionRequest(version int16, topics ...kmsg.DeleteRecordsRequestTopic) *kmsg.DeleteRecordsRequest {
	return &kmsg.DeleteRecordsRequest{Version: version, TimeoutMillis: timeoutMillis, Topics: topics}
}

func offsetRequest(t topic, partition int32, timestamp int64) *kmsg.ListOffsetsRequest {
	return &kmsg.ListOffsetsRequest{Version: 9, ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{{
		Topic: t.name, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Partition: partition, CurrentLeaderEpoch: -1, Timestamp: timestamp}},
	}}}
}

func init() {
	scenario("DeleteRecords", playDeleteRecords)
	scenario("Recompression", playRecompression)
	scenario("RecordRules", playRecordRules)
	scenario("NearestReplica", playNearestReplica)
}

func playDeleteRecords(s session) {
	others := []topic{s.createTopic("elsewhere", [][]int32{{2}}), {name: s.name("absent")}, {name: "a b"}}
	for _, policy := range []string{"compact", "compact,delete", ""} {
		others = append(others, s.createTopic("policy"+string(rune('a'+len(policy))), [][]int32{{1}}, "cleanup.policy", policy))
	}
	a := filledTopic(s, "a")
	for i, version := range s.versions(kmsg.DeleteRecords) {
		ask(s.about("no topics"), deletionRequest(version))
		ask(s.about("no partitions"), deletionRequest(version, kmsg.DeleteRecordsRequestTopic{Topic: a.name}))
		for _, t := range others {
			for _, offset := range []int64{-2, -1, 0, 1} {
				ask(s, deletionRequest(version, deletionTopic(t, 0, offset), deletionTopic(t, 1, offset)))
			}
		}
		// Partition 0 is cut within each of its batches in turn.
		ask(s, deletionRequest(version, deletionTopic(a, 0, int64(3*i+1))))
		ask(s.about("largest timestamp"), offsetRequest(a, 0, -3))
		for _, timestamp := range []int64{-4, -2, -1, 0, 40, 80, 90} {
			ask(s.about("lookup"), offsetRequest(a, 0, timestamp))
		}
		for offset := range int64(10) {
			ask(s.about("read back"), fetchRequest(12, fetchTopic(a, fetchPartition(0, offset))))
		}
		for range 20 {
			ask(s, deletionRequest(version, some(s, 1, 3, func() kmsg.DeleteRecordsRequestTopic {
				return deletionTopic(a, pick[int32](s, 1, 1, 1, 2, 3, 4, -1), pick(s, 0, 1, int64(3*i), int64(3*i+2), 10, -2))
			})...))
		}
	}
	ask(s.about("all"), deletionRequest(2, deletionTopic(a, 1, -1)))
	ask(s.about("all"), offsetRequest(a, 1, -2))
	ask(s.about("on the follower").on(2), fetchRequest(12, fetchTopic(a, fetchPartition(0, 7), fetchPartition(1, 9))))

	thaw := s.freeze(2)
	impatient := deletionRequest(2, deletionTopic(a, 0, 8), deletionTopic(a, 1, 9))
	impatient.TimeoutMillis = 100
	ask(s.about("silent follower"), impatient)
	thaw()
	ask(s.about("woken follower"), deletionRequest(2, deletionTopic(a, 0, 8)))
}

func playRecompression(s session) {
	s = s.ignoring("Records", "Length") // Each encoder has its own output; Expanded is compared.
	for _, name := range []string{"producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"} {
		s := s.about(name)
		t := s.createTopic(name, [][]int32{{1}}, "compression.type", name, "max.message.bytes", "2000",
			"compression.gzip.level", "1", "compression.lz4.level", "17", "compression.zstd.level", "-5")
		for i, codec := range allCodecs {
			o := batch.BuildOptions{Codec: codec, ProducerID: ownProducer, BaseSequence: int32(3 * i)}
			ask(s, produceRequest(12, produceTopic(t, 0, records(o, 20, 10, 30))))
			o = batch.BuildOptions{Codec: codec}
			// Before version 7 a producer may not send zstd, but the topic may store it.
			ask(s, produceRequest(pick[int16](s, 3, 6, 7, 12), produceTopic(t, 0, batch.Build(o, batch.Record{Headers: []batch.Header{{Key: []byte("h")}}}))))
			ask(s.about("grows"), produceRequest(12, produceTopic(t, 0, batch.Build(o, batch.Record{Value: make([]byte, 3000)}))))
			if name != "producer" && name != codec.String() && (name != "uncompressed" || codec != batch.None) {
				o.KeepOffsets = true
				ask(s.about("misnumbered"), produceRequest(12, produceTopic(t, 0, batch.Build(o, batch.Record{}, batch.Record{Offset: 7}, batch.Record{Offset: 2}))))
			}
		}
		for _, version := range []int16{4, 9, 10, 18} {
			ask(s.about("read back"), fetchRequest(version, fetchTopic(t, fetchPartition(0, 0))))
		}
	}
	stamped := s.createTopic("stamped", [][]int32{{1}}, "compression.type", "lz4", "message.timestamp.type", "LogAppendTime")
	for _, codec := range allCodecs {
		ask(s.about("append time"), produceRequest(12, produceTopic(stamped, 0, records(batch.BuildOptions{Codec: codec}, 20, 10))))
	}
	ask(s.about("append time"), fetchRequest(12, fetchTopic(stamped, fetchPartition(0, 0))))
	ask(s.about("append time"), offsetRequest(stamped, 0, 15))
}

func playRecordRules(s session) {
	compacted := s.createTopic("compacted", [][]int32{{1}}, "cleanup.policy", "compact")
	limited := s.createTopic("limited", [][]int32{{1}}, "max.decompressed.message.bytes", "107")
	future := time.Now().Add(48 * time.Hour).UnixMilli()
	for range 200 {
		data := batch.Build(batch.BuildOptions{Codec: pick(s, allCodecs...)}, some(s, 1, 4, func() batch.Record {
			return batch.Record{
				Timestamp: pick(s, 10, 10, 10, 10, 10, future), Key: pick(s, nil, []byte{}, []byte{}, []byte("k")), Value: make([]byte, pick(s, 0, 99, 100)),
			}
		})...)
		ask(s, produceRequest(pick[int16](s, 7, 8, 12), produceTopic(pick(s, compacted, limited), 0, data)))
	}

	// The broker's own compression may store a record that is past the limit.
	lowered := s.createTopic("lowered", [][]int32{{1}}, "max.decompressed.message.bytes", "8", "compression.type", "gzip")
	ask(s, produceRequest(12, produceTopic(lowered, 0, records(batch.BuildOptions{}, 10))))
	ask(s.about("stored record past the limit"), offsetRequest(lowered, 0, 10))
}

func playNearestReplica(s session) {
	a, alone := filledTopic(s, "a"), s.createTopic("alone", [][]int32{{1}})
	fromRack := func(rack string, req *kmsg.FetchRequest) *kmsg.FetchRequest {
		req.Rack = rack
		return req
	}
	for _, partition := range []int32{0, 1, 3} {
		await(s, fromRack(racks[1], fetchRequest(12, fetchTopic(a, fetchPartition(partition, 0)))), func(r *kmsg.FetchResponse) bool {
			return r.Topics[0].Partitions[0].PreferredReadReplica == 2
		})
	}
	for _, version := range slices.DeleteFunc(slices.Clone(s.versions(kmsg.Fetch)), func(v int16) bool { return v < 10 }) {
		ask(s.about("no follower"), fromRack(racks[1], fetchRequest(version, fetchTopic(alone, fetchPartition(0, 0)))))
		for range 20 {
			p := fetchPartition(pick[int32](s, 0, 0, 1, 2, 3), pick[int64](s, 0, 0, 4, 9))
			if p.Partition != 2 {
				p.FetchOffset = pick(s, p.FetchOffset, p.FetchOffset, p.FetchOffset, 10, -1)
			}
			p.CurrentLeaderEpoch = pick[int32](s, -1, 0, 0, 1)
			req := fetchRequest(version, fetchTopic(a, p))
			req.IsolationLevel = pick[int8](s, 0, 1)
			ask(s, fromRack(pick(s, racks[0], racks[1], racks[1], "nowhere", ""), req))
		}
	}
	// A redirection does not wait, and is repeated to a session that ignores it.
	req := fromRack(racks[1], fetchRequest(12, fetchTopic(a, fetchPartition(0, 9))))
	req.SessionEpoch, req.MinBytes, req.MaxWaitMillis = 0, 1, timeoutMillis
	req.SessionID, req.SessionEpoch, req.Topics = ask(s.about("session"), req).(*kmsg.FetchResponse).SessionID, 1, nil
	ask(s.about("session"), req)
}
