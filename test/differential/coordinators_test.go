//go:build interop

package differential

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/internal/wire/wiretest"
)

// createInternalTopics gives each partition 0 to broker 1 and each partition 1 to broker 2. Left to
// themselves, the two clusters would choose their coordinators at random.
func (s session) createInternalTopics() {
	create := &kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: timeoutMillis}
	for _, name := range []string{offsetsTopic, transactionsTopic} {
		create.Topics = append(create.Topics, kmsg.CreateTopicsRequestTopic{
			Topic: name, NumPartitions: -1, ReplicationFactor: -1,
			ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Partition: 0, Replicas: []int32{1}}, {Partition: 1, Replicas: []int32{2}}},
			Configs:           []kmsg.CreateTopicsRequestTopicConfig{{Name: "cleanup.policy", Value: new("compact")}},
		})
	}
	for _, c := range []client{s.kafka, s.kontiki} {
		_, err := c.exchange(1, create) // A Kafka that is reused has them already.
		must(s.t, err)
		for node := int32(1); node <= brokerCount; node++ {
			s := s.on(node)
			poll(s, c, &kmsg.OffsetFetchRequest{Version: 7, Group: s.group("any")}, func(r *kmsg.OffsetFetchResponse) bool { return r.ErrorCode == 0 })
			poll(s, c, &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{s.group("any")}}, func(r *kmsg.DescribeTransactionsResponse) bool {
				return r.TransactionStates[0].ErrorCode == kerr.TransactionalIDNotFound.Code
			})
		}
	}
}

// group makes the name of a group, or a transactional ID, that the session's broker coordinates.
func (s session) group(base string) string {
	for i := 0; ; i++ {
		if name := s.name(fmt.Sprint(base, ".", i)); coordinator.PartitionFor(name, brokerCount) == s.node-1 {
			return name
		}
	}
}

// begin sends a request that will wait, on connections of its own. finish compares the replies and returns Kafka's.
func begin[R kmsg.Response](s session, req kmsg.Request) (finish func() R) {
	send := func(c *cluster, req kmsg.Request) func() R {
		conn, err := wiretest.Dial(c.Addresses[s.node])
		must(s.t, err)
		must(s.t, conn.Send(req))
		return func() R {
			defer conn.Close()
			resp, err := conn.Receive()
			must(s.t, err)
			return resp.(R)
		}
	}
	fromKafka, fromKontiki := send(s.kafka.cluster, req), send(s.kontiki.cluster, s.run.aliases.translate(req))
	return func() R {
		kafka := fromKafka()
		s.compare(req, kafka, fromKontiki())
		return kafka
	}
}

func init() {
	scenario("FindCoordinator", func(s session) {
		key := func() string { return pick(s, "", "é😀", "polygenelubricants", fmt.Sprint("g", s.rand.IntN(1000))) }
		for _, version := range s.versions(kmsg.FindCoordinator) {
			for i := range 30 {
				keys := some(s, 0, 4, func() string { return fmt.Sprint(key(), s.rand.Int()) })
				ask(s.on(pick[int32](s, 1, 2)), &kmsg.FindCoordinatorRequest{Version: version, CoordinatorType: int8(i % 2), CoordinatorKey: key(), CoordinatorKeys: append(keys, key())})
			}
			ask(s, &kmsg.FindCoordinatorRequest{Version: version})
			ask(s.about("repeated"), &kmsg.FindCoordinatorRequest{Version: version, CoordinatorKeys: []string{"g", "g"}})
			for _, keyType := range []int8{2, 3, -1} {
				ask(s.about("odd type"), &kmsg.FindCoordinatorRequest{Version: version, CoordinatorType: keyType, CoordinatorKey: "k", CoordinatorKeys: []string{"k"}})
			}
		}
	})
}
