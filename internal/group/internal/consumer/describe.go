package consumer

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/metadata"
)

// The values of a described member's type (KIP-1099).
const (
	classicMemberType  = 0
	consumerMemberType = 1
)

// classicStates has the nearest state that a reader of DescribeGroups knows.
var classicStates = map[string]string{
	stateEmpty: "Empty", stateAssigning: "PreparingRebalance", stateReconciling: "CompletingRebalance", stateStable: "Stable",
}

// DescribeConsumer is the group's part of a ConsumerGroupDescribe reply.
func (g *Group) DescribeConsumer(step *coordinator.Step) kmsg.ConsumerGroupDescribeResponseGroup {
	d := kmsg.NewConsumerGroupDescribeResponseGroup()
	d.Group, d.State, d.Epoch, d.AssignmentEpoch, d.AssignorName = g.id, g.State(), g.epoch, g.assignmentEpoch, g.assignor(step)
	for _, m := range g.sortedMembers() {
		described := kmsg.ConsumerGroupDescribeResponseGroupMember{
			MemberID: m.id, InstanceID: m.instanceID(), RackID: nullIfEmpty(m.rack), MemberEpoch: m.epoch,
			ClientID: m.client.ID, ClientHost: m.client.Host,
			SubscribedTopics: m.subscription.names, SubscribedTopicRegex: new(m.subscription.regex),
			Assignment:       kmsg.Assignment{TopicPartitions: named(step.Image, m.held())},
			TargetAssignment: kmsg.Assignment{TopicPartitions: named(step.Image, m.target)},
			MemberType:       consumerMemberType,
		}
		if m.classic != nil {
			described.MemberType = classicMemberType
		}
		d.Members = append(d.Members, described)
	}
	return d
}

// Describe shows the group as a classic one, to tools that know only DescribeGroups.
// The members' bytes are in the oldest version of the embedded protocol, which all of them read.
func (g *Group) Describe(step *coordinator.Step) kmsg.DescribeGroupsResponseGroup {
	d := kmsg.NewDescribeGroupsResponseGroup()
	d.Group, d.State, d.ProtocolType = g.id, classicStates[g.State()], Type
	if !g.IsEmpty() {
		d.Protocol = g.assignor(step)
	}
	subscriptions := map[*subscription][]byte{}
	for _, m := range g.sortedMembers() {
		if subscriptions[m.subscription] == nil {
			subscriptions[m.subscription] = m.subscription.embedded()
		}
		d.Members = append(d.Members, kmsg.DescribeGroupsResponseGroupMember{
			MemberID: m.id, InstanceID: m.instanceID(), ClientID: m.client.ID, ClientHost: m.client.Host,
			ProtocolMetadata: subscriptions[m.subscription], MemberAssignment: embeddedAssignment(step.Image, m.held(), 0),
		})
	}
	return d
}

// held is all that a member may be reading.
func (m *participant) held() []metadata.PartitionID { return m.assigned.with(m.revoking).partitions() }

// named leaves out topics that have been deleted.
func named(img *metadata.Image, sorted []metadata.PartitionID) []kmsg.AssignmentTopicPartition {
	var topics []kmsg.AssignmentTopicPartition
	for _, t := range byTopic(sorted) {
		if topic := img.TopicByID(t.id); topic != nil {
			topics = append(topics, kmsg.AssignmentTopicPartition{TopicID: t.id, Topic: topic.Name, Partitions: t.indexes})
		}
	}
	return topics
}

func nullIfEmpty(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}
