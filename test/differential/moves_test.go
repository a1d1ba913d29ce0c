//go:build interop

package differential

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/batch"
)

func moveRequest(version int16, topic string, partition int32, replicas []int32) *kmsg.AlterPartitionAssignmentsRequest {
	return &kmsg.AlterPartitionAssignmentsRequest{
		Version: version, TimeoutMillis: timeoutMillis, AllowReplicationFactorChange: true,
		Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{
			{Topic: topic, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Partition: partition, Replicas: replicas}}},
		},
	}
}

func init() {
	scenario("DescribeLogDirs", func(s session) {
		t := s.createTopic("t", [][]int32{{1}, {2}})
		ask(s, produceRequest(12, produceTopic(t, 0, records(batch.BuildOptions{}, 10))))
		for _, version := range s.versions(kmsg.DescribeLogDirs) {
			for _, topics := range [][]kmsg.DescribeLogDirsRequestTopic{
				{}, {{Topic: t.name, Partitions: []int32{0, 1, 7}}, {Topic: s.name("absent"), Partitions: []int32{0}}},
			} {
				ask(s.ignoring("UsableBytes"), &kmsg.DescribeLogDirsRequest{Version: version, Topics: topics})
			}
		}
	})

	scenario("UnregisterBroker", func(s session) { ask(s, &kmsg.UnregisterBrokerRequest{BrokerID: absentBroker}) })

	// Its name puts it last, since the frozen broker may lose its leaders.
	scenario("WithMoves", func(s session) {
		t := s.createTopic("t", [][]int32{{1}, {1}})
		for _, version := range s.versions(kmsg.AlterPartitionAssignments) {
			for _, replicas := range [][]int32{nil, {}, {1, 1}, {absentBroker}, {1}} {
				ask(s, moveRequest(version, t.name, 0, replicas))
			}
			ask(s, moveRequest(version, t.name, 2, []int32{1}))
			ask(s, moveRequest(version, s.name("absent"), 0, []int32{1}))
		}
		grow := moveRequest(1, t.name, 0, []int32{1, 2})
		grow.AllowReplicationFactorChange = false
		ask(s, grow)

		all := &kmsg.ListPartitionReassignmentsRequest{TimeoutMillis: timeoutMillis}
		thaw := s.freeze(2)
		ask(s, moveRequest(1, t.name, 0, []int32{2}))
		ask(s, moveRequest(0, t.name, 1, []int32{2, 1}))
		ask(s, all)
		ask(s, &kmsg.ListPartitionReassignmentsRequest{TimeoutMillis: timeoutMillis, Topics: []kmsg.ListPartitionReassignmentsRequestTopic{
			{Topic: t.name, Partitions: []int32{1, 2}}, {Topic: s.name("absent"), Partitions: []int32{0}},
		}})
		ask(s, moveRequest(1, t.name, 1, nil))
		ask(s, all)
		thaw()
		await(s, all, func(r *kmsg.ListPartitionReassignmentsResponse) bool { return len(r.Topics) == 0 })
		await(s, metadataRequest(12, t.name), func(r *kmsg.MetadataResponse) bool {
			partitions := r.Topics[0].Partitions
			return len(r.Brokers) == brokerCount && len(partitions[0].Replicas)+len(partitions[1].Replicas) == 2
		})
	})
}
