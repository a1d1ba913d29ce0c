//go:build interop

package differential

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/batch"
)

func init() {
	// Its name puts it last, since it moves the leaders of internal topics.
	scenario("WithABrokerDown", func(s session) {
		t := s.createTopic("t", [][]int32{{1, 2}, {2, 1}}, "min.insync.replicas", "2")
		alone := s.createTopic("alone", [][]int32{{2}})
		write := produceRequest(12, produceTopic(t, 0, records(batch.BuildOptions{}, 10)))
		ask(s, write)
		describe := &kmsg.DescribeTopicPartitionsRequest{
			Topics: []kmsg.DescribeTopicPartitionsRequestTopic{{Topic: t.name}, {Topic: alone.name}}, ResponsePartitionLimit: 10,
		}

		stalled := s.openForOutage()

		thaw := s.freeze(2)
		await(s, metadataRequest(12, t.name, alone.name), func(r *kmsg.MetadataResponse) bool { return len(r.Brokers) == 1 })
		for _, version := range s.versions(kmsg.Metadata) {
			ask(s, metadataRequest(version, t.name, alone.name))
		}
		ask(s, describe)
		ask(s, &kmsg.DescribeClusterRequest{Version: 2, EndpointType: 1, IncludeFencedBrokers: true})
		ask(s.about("below the minimum").ignoring("LogStartOffset"), write)
		write.Acks = 1
		ask(s, write)
		s.awaitHighWatermark(t, 0, 1)
		stalled.decide(s.about("transactions"))

		thaw()
		s.awaitHighWatermark(t, 0, 2)
		await(s, metadataRequest(12, t.name), func(r *kmsg.MetadataResponse) bool {
			return len(r.Topics[0].Partitions[0].ISR)+len(r.Topics[0].Partitions[1].ISR) == 4
		})
		ask(s, describe)
		stalled.complete(s.about("transactions"))
	})
}
