package group

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/metadata"
)

// These translate partitions with names such as t0 to and from the forms of both protocols.

func partitionNames(topic string, indexes []int32) []string {
	return each(indexes, func(index int32) string { return fmt.Sprint(topic, index) })
}

func topicOf(partition string) string { return strings.TrimRight(partition, "0123456789") }

func byTopic(partitions []string) (topics []kmsg.ConsumerMemberAssignmentTopic) {
	indexes := map[string][]int32{}
	for _, name := range partitions {
		if index, err := strconv.Atoi(name[len(topicOf(name)):]); err == nil {
			indexes[topicOf(name)] = append(indexes[topicOf(name)], int32(index))
		}
	}
	for _, topic := range slices.Sorted(maps.Keys(indexes)) {
		topics = append(topics, kmsg.ConsumerMemberAssignmentTopic{Topic: topic, Partitions: indexes[topic]})
	}
	return topics
}

func claimOf(img *metadata.Image, partitions []string) []kmsg.ConsumerGroupHeartbeatRequestTopic {
	claim := []kmsg.ConsumerGroupHeartbeatRequestTopic{}
	for _, t := range byTopic(partitions) {
		if topic := img.Topic(t.Topic); topic != nil {
			claim = append(claim, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: topic.ID, Partitions: t.Partitions})
		}
	}
	return claim
}

func assignedBy(img *metadata.Image, a *kmsg.ConsumerGroupHeartbeatResponseAssignment) (partitions []string) {
	for _, t := range a.Topics {
		if topic := img.TopicByID(t.TopicID); topic != nil {
			partitions = append(partitions, partitionNames(topic.Name, t.Partitions)...)
		}
	}
	return partitions
}

func embedSubscription(topics, owned []string) []byte {
	s := kmsg.ConsumerMemberMetadata{Version: 1, Topics: topics}
	for _, t := range byTopic(owned) {
		s.OwnedPartitions = append(s.OwnedPartitions, kmsg.ConsumerMemberMetadataOwnedPartition(t))
	}
	return s.AppendTo(nil)
}

func embedAssignment(partitions []string, userData []byte) []byte {
	return (&kmsg.ConsumerMemberAssignment{Topics: byTopic(partitions), UserData: userData}).AppendTo(nil)
}

func readSubscription(t tester, raw []byte) (s kmsg.ConsumerMemberMetadata) {
	if err := s.ReadFrom(raw); err != nil && len(raw) > 0 {
		t.Fatalf("subscription %x: %v", raw, err)
	}
	return s
}

func readAssignment(t tester, raw []byte) (partitions []string) {
	var a kmsg.ConsumerMemberAssignment
	if err := a.ReadFrom(raw); err != nil && len(raw) > 0 {
		t.Fatalf("assignment %x: %v", raw, err)
	}
	for _, topic := range a.Topics {
		partitions = append(partitions, partitionNames(topic.Topic, topic.Partitions)...)
	}
	return partitions
}
