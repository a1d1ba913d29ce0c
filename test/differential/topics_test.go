//go:build interop

package differential

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func drawReplicas(s session) []int32 {
	return pick(s, []int32{1}, []int32{2}, []int32{1}, []int32{1, 2}, []int32{2, 1}, []int32{1, 1}, []int32{}, []int32{absentBroker}, []int32{-1})
}

func drawNewTopic(s session, name string) kmsg.CreateTopicsRequestTopic {
	t := kmsg.CreateTopicsRequestTopic{
		Topic: name, NumPartitions: pick[int32](s, -1, -1, -1, 1, 1, 3, 0, -2), ReplicationFactor: pick[int16](s, -1, -1, -1, 1, 1, 2, 3, 0, -2),
	}
	if s.rand.IntN(3) == 0 {
		t.NumPartitions, t.ReplicationFactor = pick[int32](s, -1, -1, -1, -1, 1), pick[int16](s, -1, -1, -1, -1, 1)
		for i := range pick[int32](s, 1, 2) {
			t.ReplicaAssignment = append(t.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{
				Partition: pick(s, i, i, i, i, 0, 2, -1), Replicas: drawReplicas(s),
			})
		}
	}
	if s.rand.IntN(3) == 0 {
		t.Configs = some(s, 1, 2, func() kmsg.CreateTopicsRequestTopicConfig {
			return kmsg.CreateTopicsRequestTopicConfig{
				Name: pick(s, "retention.ms", "segment.bytes", "no.such.setting"), Value: pick(s, new("2000000"), new("2000000"), new("x"), nil),
			}
		})
	}
	return t
}

func init() {
	scenario("CreateTopics", func(s session) {
		taken := s.createTopic("a.b", [][]int32{{1}})
		odd := append([]string{taken.name, s.name("a_b"), "__cluster_metadata"}, invalidNames...)
		for _, version := range s.versions(kmsg.CreateTopics) {
			for i := range 60 {
				req := &kmsg.CreateTopicsRequest{Version: version, TimeoutMillis: timeoutMillis, ValidateOnly: s.rand.IntN(6) > 0}
				req.Topics = some(s, 0, 3, func() kmsg.CreateTopicsRequestTopic {
					fresh := s.name(fmt.Sprintf("t%d-%d-%d", version, i, s.rand.IntN(4)))
					return drawNewTopic(s, pick(s, fresh, fresh, fresh, pick(s, odd...)))
				})
				ask(s, req)
			}
			ask(s.about("too many"), &kmsg.CreateTopicsRequest{Version: version, TimeoutMillis: timeoutMillis, Topics: []kmsg.CreateTopicsRequestTopic{
				{Topic: s.name("huge"), NumPartitions: 10_001, ReplicationFactor: 1}, {Topic: s.name("tiny"), NumPartitions: 1, ReplicationFactor: 1},
			}})
		}
	})

	scenario("CreatePartitions", func(s session) {
		for _, version := range s.versions(kmsg.CreatePartitions) {
			a, b := s.createTopic(fmt.Sprint("a", version), [][]int32{{1}, {2}}), s.createTopic(fmt.Sprint("b", version), [][]int32{{1, 2}})
			for range 60 {
				req := &kmsg.CreatePartitionsRequest{Version: version, TimeoutMillis: timeoutMillis, ValidateOnly: s.rand.IntN(10) > 0}
				req.Topics = some(s, 0, 2, func() kmsg.CreatePartitionsRequestTopic {
					t := kmsg.CreatePartitionsRequestTopic{Topic: pick(s, a.name, a.name, b.name, b.name, s.name("absent"), "a b"), Count: pick[int32](s, -1, 0, 2, 3, 3, 4)}
					if pick(s, true, false) {
						t.Assignment = some(s, 0, 2, func() kmsg.CreatePartitionsRequestTopicAssignment {
							return kmsg.CreatePartitionsRequestTopicAssignment{Replicas: drawReplicas(s)}
						})
					}
					return t
				})
				ask(s, req)
			}
		}
	})

	scenario("DeleteTopics", func(s session) {
		for _, version := range s.versions(kmsg.DeleteTopics) {
			for round := range 1 + 5*int(version/6) {
				a, b := s.createTopic(fmt.Sprint("a", version, "-", round), [][]int32{{1}}), s.createTopic(fmt.Sprint("b", version, "-", round), [][]int32{{2}})
				for range 6 {
					req := &kmsg.DeleteTopicsRequest{Version: version, TimeoutMillis: timeoutMillis}
					req.TopicNames = some(s, 0, 3, func() string { return pick(s, a.name, b.name, s.name("absent"), "a b") })
					req.Topics = some(s, 0, 3, func() kmsg.DeleteTopicsRequestTopic {
						return pick(s, []kmsg.DeleteTopicsRequestTopic{
							{Topic: &a.name}, {TopicID: a.id}, {TopicID: b.id}, {TopicID: absentID}, {Topic: new("absent")}, {Topic: new("both"), TopicID: b.id}, {},
						}...)
					})
					ask(s, req)
				}
			}
		}
	})

	scenario("ElectLeaders", func(s session) {
		a := s.createTopic("a", [][]int32{{1, 2}, {2, 1}})
		for _, version := range s.versions(kmsg.ElectLeaders) {
			for range 30 {
				req := &kmsg.ElectLeadersRequest{Version: version, ElectionType: pick[int8](s, 0, 0, 1, 1, 2), TimeoutMillis: timeoutMillis}
				if s.rand.IntN(4) > 0 {
					req.Topics = some(s, 0, 2, func() kmsg.ElectLeadersRequestTopic {
						return kmsg.ElectLeadersRequestTopic{
							Topic: pick(s, a.name, a.name, s.name("absent")), Partitions: some(s, 0, 3, func() int32 { return pick[int32](s, 0, 1, 2, -1) }),
						}
					})
				}
				ask(s, req)
			}
		}
	})
}
