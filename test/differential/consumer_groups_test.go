//go:build interop

package differential

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

type ownedTopics = []kmsg.ConsumerGroupHeartbeatRequestTopic

// A consumerMember builds its requests from what Kafka last told it. It asks for the range
// assignor, since the uniform one has a free choice of who gets what.
type consumerMember struct {
	group, id     string
	instance      *string
	topics        []string
	epoch, before int32
	given, older  ownedTopics
}

func (m *consumerMember) request(version int16, epoch int32) *kmsg.ConsumerGroupHeartbeatRequest {
	return &kmsg.ConsumerGroupHeartbeatRequest{Version: version, Group: m.group, MemberID: m.id, InstanceID: m.instance, MemberEpoch: epoch, RebalanceTimeoutMillis: -1}
}

func (m *consumerMember) fullRequest(version int16, epoch int32, owned ownedTopics) *kmsg.ConsumerGroupHeartbeatRequest {
	req := m.request(version, epoch)
	req.RebalanceTimeoutMillis, req.ServerAssignor = 120_000, new("range")
	req.SubscribedTopicNames, req.Topics = append([]string{}, m.topics...), append(ownedTopics{}, owned...)
	return req
}

func (m *consumerMember) send(s session, req *kmsg.ConsumerGroupHeartbeatRequest) {
	resp := ask(s, req).(*kmsg.ConsumerGroupHeartbeatResponse)
	if resp.ErrorCode != 0 {
		return
	}
	if m.id = *resp.MemberID; resp.MemberEpoch != m.epoch {
		m.epoch, m.before = resp.MemberEpoch, m.epoch
	}
	if resp.Assignment != nil {
		m.given, m.older = ownedTopics{}, m.given
		for _, t := range resp.Assignment.Topics {
			m.given = append(m.given, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: t.TopicID, Partitions: t.Partitions})
		}
	}
}

func (m *consumerMember) join(s session) {
	m.send(s, m.fullRequest(s.anyVersion(kmsg.ConsumerGroupHeartbeat), 0, nil))
}
func (m *consumerMember) beat(s session) { m.send(s, m.fullRequest(1, m.epoch, m.given)) }

// promptGroup names a group whose every epoch gets a target at once, so that timing decides nothing.
func (s session) promptGroup(base string) string {
	const setting = "consumer.assignment.interval.ms"
	group := s.group(base)
	alter := func(op kmsg.IncrementalAlterConfigOp, value *string) {
		ask(s, &kmsg.IncrementalAlterConfigsRequest{Version: 1, Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: group,
			Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: setting, Op: op, Value: value}},
		}}})
	}
	alter(kmsg.IncrementalAlterConfigOpSet, new("0"))
	await(s.ignoring("Configs"), &kmsg.DescribeConfigsRequest{Version: 4, Resources: []kmsg.DescribeConfigsRequestResource{
		{ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: group, ConfigNames: []string{setting}},
	}}, func(r *kmsg.DescribeConfigsResponse) bool { return *r.Resources[0].Configs[0].Value == "0" })
	s.t.Cleanup(func() { alter(kmsg.IncrementalAlterConfigOpDelete, nil) })
	return group
}

func (s session) describeConsumers(groups ...string) kmsg.ConsumerGroupDescribeResponseGroup {
	req := &kmsg.ConsumerGroupDescribeRequest{Version: s.anyVersion(kmsg.ConsumerGroupDescribe), Groups: groups, IncludeAuthorizedOperations: pick(s, true, false)}
	return ask(s, req).(*kmsg.ConsumerGroupDescribeResponse).Groups[0]
}

func (s session) disband(group string) {
	leave := &kmsg.LeaveGroupRequest{Version: 5, Group: group, Members: []kmsg.LeaveGroupRequestMember{{MemberID: "nobody"}}}
	for _, m := range s.describeConsumers(group).Members {
		leave.Members = append(leave.Members, kmsg.LeaveGroupRequestMember{MemberID: m.MemberID})
	}
	ask(s, leave)
	s.describeConsumers(group)
	ask(s, &kmsg.DeleteGroupsRequest{Version: 2, Groups: []string{group}})
}

func spread(partitions int) [][]int32 { return slices.Repeat([][]int32{{1}}, partitions) }

// wander has a member do one thing, which is most often the right one.
func (m *consumerMember) wander(s session, topics []topic, names []string) {
	version, epoch := s.anyVersion(kmsg.ConsumerGroupHeartbeat), pick(s, m.epoch, m.epoch, m.epoch, m.epoch, m.before, m.epoch+1)
	epoch = max(epoch, 1)
	switch action := s.rand.IntN(20); {
	case action < 2 || m.epoch <= 0 && action < 12:
		joiner := *m
		if m.instance != nil || pick(s, false, false, m.epoch <= 0) {
			joiner.id = fmt.Sprint(m.id[:1], s.rand.Int())
		}
		if joiner.join(s); joiner.epoch > 0 && s.isMember(&joiner) {
			*m = joiner
		}
	case action < 6:
		m.send(s, m.request(version, epoch))
	case action < 10:
		req := m.request(version, epoch)
		req.Topics, req.RackID = pick(s, m.given, m.given, m.older), pick(s, nil, new("r1"), new("r2"))
		m.send(s, req)
	case action < 12:
		m.send(s, m.fullRequest(version, epoch, pick(s, m.given, m.older)))
	case action < 14:
		req := m.request(version, epoch)
		m.topics = some(s, 0, 3, func() string { return pick(s, names...) })
		req.SubscribedTopicNames = m.topics
		m.send(s, req)
	case action < 15:
		m.send(s, m.request(version, pick[int32](s, -1, -2)))
	case action < 19:
		commit := (&classicMember{group: m.group, id: m.id, generation: pick(s, epoch, m.epoch-1, -1)}).commitRequest(pick[int16](s, 8, 9, 10, 10), pick(s, topics...))
		commit.Topics[0].Partitions[0].Partition = s.rand.Int32N(3)
		ask(s, commit)
	default:
		ask(s, &kmsg.OffsetFetchRequest{Version: 9, Groups: []kmsg.OffsetFetchRequestGroup{{Group: m.group, MemberID: pick(s, &m.id, &m.id, nil), MemberEpoch: pick(s, epoch, -1)}}})
	}
}

func (s session) isMember(m *consumerMember) bool {
	return slices.ContainsFunc(s.describeConsumers(m.group).Members, func(d kmsg.ConsumerGroupDescribeResponseGroupMember) bool { return d.MemberID == m.id })
}

func playRandomConsumers(s session) {
	topics := []topic{s.createTopic("t", spread(5)), s.createTopic("u", spread(3))}
	names := []string{topics[0].name, topics[1].name, s.name("absent")}
	group := s.promptGroup("random")
	for round := range 3 {
		s := s.about(fmt.Sprint("round ", round))
		members := []*consumerMember{{id: "a"}, {id: "b"}, {id: "c", instance: new("i")}, {id: "d", instance: new("j")}}
		for _, m := range members {
			m.group, m.topics = group, names[:2]
		}
		members[0].join(s)
		for range 200 {
			pick(s, members...).wander(s, topics, names)
			s.describeConsumers(group)
		}
		s.disband(group)
	}
}

func playOddHeartbeats(s session) {
	t := s.createTopic("t", spread(1))
	absent, classic := s.group("absent"), s.newGroup("plain", t).group
	for range 300 {
		req := &kmsg.ConsumerGroupHeartbeatRequest{
			Version: s.anyVersion(kmsg.ConsumerGroupHeartbeat), Group: pick(s, absent, absent, absent, classic, classic, " "),
			MemberID: pick(s, "m", "m", "m", "", " "), MemberEpoch: pick[int32](s, 0, 0, 0, 1, -1, -2, -3),
			InstanceID: pick(s, nil, nil, new("i"), new("i"), new("")), RackID: pick(s, nil, nil, nil, new("r"), new(" ")),
			RebalanceTimeoutMillis: pick[int32](s, 1000, 1000, -1), SubscribedTopicNames: pick(s, nil, []string{}, []string{t.name}),
			Topics: pick(s, ownedTopics{}, ownedTopics{}, nil, ownedTopics{{TopicID: t.id}}), ServerAssignor: pick(s, nil, new("range"), new("sticky")),
			SubscribedTopicRegex: pick(s, new("("), new("a{2,1}"), new(`(?=a)`), new(`\1`), new("[z-a]"), new("a{1001}")),
		}
		if req.MemberEpoch == 0 && req.Version == 0 {
			req.ServerAssignor = new("") // Without an expression to refuse, it might join.
		}
		ask(s, req)
	}
	elsewhere := s.on(2).group("elsewhere")
	ask(s, (&consumerMember{group: elsewhere, id: "m"}).fullRequest(1, 0, nil))
	for range 4 {
		s.describeConsumers(absent, classic, "", elsewhere)
	}
	s.about("repeated").describeConsumers(absent, absent)
	ask(s, &kmsg.ConsumerGroupDescribeRequest{})
}

func playTopicChanges(s session) {
	t := s.createTopic("t", spread(2))
	m := consumerMember{group: s.promptGroup("topics"), topics: []string{t.name, s.name("later")}}
	m.send(s, m.fullRequest(0, 0, nil))
	for _, change := range []func(){
		func() { s.createTopic("later", spread(2)) },
		func() {
			ask(s, &kmsg.CreatePartitionsRequest{Version: 3, TimeoutMillis: timeoutMillis, Topics: []kmsg.CreatePartitionsRequestTopic{
				{Topic: t.name, Count: 3, Assignment: []kmsg.CreatePartitionsRequestTopicAssignment{{Replicas: []int32{1}}}},
			}})
		},
		func() {
			ask(s, &kmsg.DeleteTopicsRequest{Version: 5, TimeoutMillis: timeoutMillis, TopicNames: []string{t.name}})
		},
	} {
		change()
		before := m.epoch
		await(s, m.fullRequest(1, 0, nil), func(r *kmsg.ConsumerGroupHeartbeatResponse) bool { return r.MemberEpoch > before })
		m.join(s)
		s.describeConsumers(m.group)
	}
	ask(s.about("as classic"), &kmsg.DescribeGroupsRequest{Version: 6, Groups: []string{m.group}})
	s.listGroups(&kmsg.ListGroupsRequest{Version: 5, TypesFilter: []string{"Consumer"}})
	s.disband(m.group)

	s.createTopic("later-on", spread(1))
	byRegex := m.fullRequest(1, 0, nil)
	byRegex.SubscribedTopicNames, byRegex.SubscribedTopicRegex, byRegex.ServerAssignor = nil, new(`(?i)LATER-\w+|later-on`), nil
	ask(s.about("first by expression"), byRegex)
	await(s, byRegex, func(r *kmsg.ConsumerGroupHeartbeatResponse) bool { return len(r.Assignment.Topics) > 0 })
	s.describeConsumers(m.group)
	s.disband(m.group)

	m.instance = new("i")
	m.join(s)
	ask(s.about("static again"), m.fullRequest(1, 0, nil))
	m.instance = nil
	ask(s.about("static again"), m.request(1, -2))
	m.instance = new("i")
	m.send(s, m.request(1, -2))
	s.disband(m.group)
}

func playMigration(s session) {
	t := s.createTopic("t", spread(4))
	group := s.promptGroup("migration")
	for _, version := range s.versions(kmsg.JoinGroup) {
		old := classicMember{group: group, generation: -1, topics: []string{t.name}}
		ask(s, old.commitRequest(9, t))
		old.join(s, version)
		sync := old.syncRequest(min(version, 5))
		sync.GroupAssignment = []kmsg.SyncGroupRequestGroupAssignment{{MemberID: old.id, MemberAssignment: (&kmsg.ConsumerMemberAssignment{
			Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: t.name, Partitions: []int32{0, 1, 2, 3}}},
		}).AppendTo(nil)}}
		ask(s, sync)
		probe := func() {
			ask(s, old.heartbeatRequest(s.anyVersion(kmsg.Heartbeat)))
			ask(s, old.commitRequest(s.anyVersion(kmsg.OffsetCommit), t))
			s.describeConsumers(group)
		}
		rejoin := func(owned ...int32) {
			req := old.joinRequest(version)
			req.Protocols[0].Metadata = (&kmsg.ConsumerMemberMetadata{
				Version: 1 + version%4, Topics: old.topics, OwnedPartitions: []kmsg.ConsumerMemberMetadataOwnedPartition{{Topic: t.name, Partitions: owned}},
			}).AppendTo(nil)
			old.joined(ask(s, req))
			ask(s, old.syncRequest(min(version, 5)))
			probe()
		}

		m := consumerMember{group: group, id: "~new", topics: old.topics}
		m.join(s)
		probe()
		ask(s, old.syncRequest(min(version, 5)))
		rejoin(0, 1, 2, 3)
		m.beat(s)
		rejoin(0, 1)
		m.beat(s)

		stranger := classicMember{group: group, id: m.id, generation: m.epoch, topics: old.topics}
		ask(s, stranger.heartbeatRequest(4))
		ask(s, stranger.syncRequest(5))
		stranger.id = ""
		ask(s, stranger.joinRequest(9))
		odd := stranger.joinRequest(version)
		odd.Protocols[0].Name = "other"
		ask(s, odd)

		m.send(s, m.request(1, -1))
		probe()
		old.join(s, version)
		ask(s, old.leaveRequest(5))
		m.join(s)
		m.send(s, m.request(1, -1))
		ask(s, old.joinRequest(version))
		old.id = ""
		old.join(s, version)
		ask(s, old.leaveRequest(5))
		ask(s, &kmsg.OffsetFetchRequest{Version: 7, Group: group})
		ask(s, &kmsg.DeleteGroupsRequest{Version: 2, Groups: []string{group}})
	}
}

func sameItems[T int32 | string](kafka, kontiki any) bool {
	return slices.Equal(slices.Sorted(slices.Values(kafka.([]T))), slices.Sorted(slices.Values(kontiki.([]T))))
}

func init() {
	equivalent["ConsumerGroupHeartbeat.Assignment.Topics.Partitions"] = sameItems[int32]
	equivalent["ConsumerGroupDescribe.Groups.Members.Assignment.TopicPartitions.Partitions"] = sameItems[int32]
	equivalent["ConsumerGroupDescribe.Groups.Members.TargetAssignment.TopicPartitions.Partitions"] = sameItems[int32]
	equivalent["ConsumerGroupDescribe.Groups.Members.SubscribedTopics"] = sameItems[string]

	scenario("ConsumerGroupRandom", playRandomConsumers)
	scenario("ConsumerGroupOdd", playOddHeartbeats)
	scenario("ConsumerGroupTopics", playTopicChanges)
	scenario("ConsumerGroupMigration", playMigration)
}
