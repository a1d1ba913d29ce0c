//go:build interop

package differential

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/batch"
)

func fetchPartition(partition int32, offset int64) kmsg.FetchRequestTopicPartition {
	p := kmsg.NewFetchRequestTopicPartition()
	p.Partition, p.FetchOffset, p.PartitionMaxBytes = partition, offset, 1<<20
	return p
}

func fetchTopic(t topic, partitions ...kmsg.FetchRequestTopicPartition) kmsg.FetchRequestTopic {
	return kmsg.FetchRequestTopic{Topic: t.name, TopicID: t.id, Partitions: partitions}
}

// fetchRequest is a consumer's, without a session or a wait.
func fetchRequest(version int16, topics ...kmsg.FetchRequestTopic) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.ReplicaID, req.SessionEpoch, req.Topics = version, -1, -1, topics
	return req
}

// filledTopic has, as broker 1 sees it: 0 and 1 led and 2 followed, each with offsets
// 0 to 8; and 3 led and empty.
func filledTopic(s session, base string) topic {
	replicas := [][]int32{{1, 2}, {1, 2}, {2, 1}, {1, 2}}
	t := s.createTopic(base, replicas)
	for partition := range int32(3) {
		for i, timestamps := range [][]int64{{20, 40, 60}, {90, 70, 90}, {50, 80, 30}} {
			data := records(batch.BuildOptions{Codec: []batch.Codec{batch.None, batch.Gzip, batch.Zstd}[i]}, timestamps...)
			ask(s.on(replicas[partition][0]), produceRequest(12, produceTopic(t, partition, data)))
		}
	}
	s.awaitHighWatermark(t, 2, 9)
	return t
}

func init() {
	scenario("Fetch", func(s session) {
		a, elsewhere := filledTopic(s, "a"), s.createTopic("elsewhere", [][]int32{{2}})
		for _, version := range s.versions(kmsg.Fetch) {
			ask(s.about("no topics"), fetchRequest(version))
			ask(s.about("absent"), fetchRequest(version, fetchTopic(topic{s.name("absent"), absentID}, fetchPartition(0, 0))))
			ask(s.about("elsewhere"), fetchRequest(version, fetchTopic(elsewhere, fetchPartition(0, 0))))
			ahead := fetchPartition(2, 0)
			ahead.LastFetchedEpoch = 1
			ask(s.about("later epoch on a follower"), fetchRequest(version, fetchTopic(a, ahead)))
			for _, offset := range []int64{-1, 10} {
				ask(s.about("follower out of range"), fetchRequest(version, fetchTopic(a, fetchPartition(2, offset))))
			}
			for range 60 {
				asked := fetchTopic(a)
				for _, index := range s.rand.Perm(5)[:pick(s, 1, 1, 2, 4)] {
					p := fetchPartition(int32(index), pick[int64](s, 0, 0, 1, 3, 7, 9))
					if index != 2 {
						p.FetchOffset = pick(s, p.FetchOffset, p.FetchOffset, p.FetchOffset, 10, -1)
					}
					p.PartitionMaxBytes = pick[int32](s, 1<<20, 1<<20, 1<<20, 0, 1, 70, 150)
					p.CurrentLeaderEpoch, p.LastFetchedEpoch = pick[int32](s, -1, -1, 0, 0, 0, 1), pick[int32](s, -1, -1, -1, -1, 0, 1)
					if index == 2 {
						p.LastFetchedEpoch = -1
					}
					asked.Partitions = append(asked.Partitions, p)
				}
				req := fetchRequest(version, asked)
				req.MaxBytes, req.IsolationLevel = pick[int32](s, 1<<20, 1<<20, 0, 1, 200, 400), pick[int8](s, 0, 1)
				req.MinBytes, req.MaxWaitMillis = pick[int32](s, 0, 1, 1<<20), pick[int32](s, 0, 0, -1, 2)
				ask(s, req)
			}
		}
	})

	scenario("FetchSessions", func(s session) {
		a := filledTopic(s, "a")
		for _, version := range s.versions(kmsg.Fetch) {
			if version >= 7 {
				playFetchSession(s, a, version)
			}
		}
	})

	scenario("ListOffsets", func(s session) {
		a, elsewhere := filledTopic(s, "a"), s.createTopic("elsewhere", [][]int32{{2}})
		for _, version := range s.versions(kmsg.ListOffsets) {
			for range 60 {
				req := &kmsg.ListOffsetsRequest{
					Version: version, ReplicaID: pick[int32](s, -1, -1, -1, -2, 2), IsolationLevel: pick[int8](s, 0, 1), TimeoutMillis: timeoutMillis,
				}
				req.Topics = []kmsg.ListOffsetsRequestTopic{{
					Topic: pick(s, a.name, a.name, a.name, a.name, elsewhere.name, s.name("absent")),
					Partitions: some(s, 1, 3, func() kmsg.ListOffsetsRequestTopicPartition {
						return kmsg.ListOffsetsRequestTopicPartition{
							Partition: pick[int32](s, 0, 0, 1, 1, 2, 3, 3, 4, -1), CurrentLeaderEpoch: pick[int32](s, -1, -1, 0, 0, 1),
							Timestamp: pick[int64](s, -7, -6, -5, -4, -3, -3, -2, -2, -1, -1, 0, 30, 60, 65, 90, 91),
						}
					}),
				}}
				ask(s, req)
			}
		}
	})

	scenario("OffsetForLeaderEpoch", func(s session) {
		a, elsewhere := filledTopic(s, "a"), s.createTopic("elsewhere", [][]int32{{2}})
		for _, version := range s.versions(kmsg.OffsetForLeaderEpoch) {
			for range 50 {
				ask(s, &kmsg.OffsetForLeaderEpochRequest{Version: version, ReplicaID: pick[int32](s, -1, -2, 2), Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
					Topic: pick(s, a.name, a.name, a.name, elsewhere.name, s.name("absent")),
					Partitions: some(s, 0, 3, func() kmsg.OffsetForLeaderEpochRequestTopicPartition {
						return kmsg.OffsetForLeaderEpochRequestTopicPartition{
							Partition: pick[int32](s, 0, 1, 2, 3, 4), CurrentLeaderEpoch: pick[int32](s, -1, 0, 1), LeaderEpoch: pick[int32](s, -1, 0, 0, 1),
						}
					}),
				}}})
			}
		}
	})
}

func playFetchSession(s session, t topic, version int16) {
	var id, epoch int32
	for range 30 {
		req := fetchRequest(version)
		req.SessionID, req.SessionEpoch = id, pick(s, epoch, epoch, epoch, epoch, epoch, epoch, epoch, epoch+1, 0, -1)
		for _, index := range s.rand.Perm(2)[:pick(s, 0, 1, 1, 2)] {
			req.Topics = append(req.Topics, fetchTopic(t, fetchPartition(int32(index), pick[int64](s, 6, 9, 9, 9, 99))))
		}
		if req.SessionEpoch > 0 && len(req.Topics) == 0 && s.rand.IntN(3) > 0 {
			req.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{Topic: t.name, TopicID: t.id, Partitions: []int32{pick[int32](s, 0, 1, 5)}}}
		}
		resp := ask(s, req).(*kmsg.FetchResponse)
		switch {
		case resp.ErrorCode != 0:
		case resp.SessionID == 0:
			epoch = 0
		default:
			id, epoch = resp.SessionID, req.SessionEpoch+1
		}
	}
}
