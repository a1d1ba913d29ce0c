//go:build interop

package differential

import (
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A classicMember builds its requests from what Kafka last told it.
type classicMember struct {
	group, id  string
	instance   *string
	generation int32
	topics     []string
}

func (m *classicMember) joinRequest(version int16) *kmsg.JoinGroupRequest {
	return &kmsg.JoinGroupRequest{
		Version: version, Group: m.group, MemberID: m.id, InstanceID: m.instance, SessionTimeoutMillis: 120_000, RebalanceTimeoutMillis: 120_000,
		ProtocolType: "consumer", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: (&kmsg.ConsumerMemberMetadata{Topics: m.topics}).AppendTo(nil)}},
	}
}

func (m *classicMember) joined(resp kmsg.Response) {
	joined := resp.(*kmsg.JoinGroupResponse)
	m.id, m.generation = joined.MemberID, joined.Generation
}

// getID comes before the first join of a member that needs one.
func (m *classicMember) getID(s session, version int16) {
	if m.id == "" && m.instance == nil && version >= 4 {
		m.joined(ask(s, m.joinRequest(version)))
	}
}

// join is for a member that will not have to wait.
func (m *classicMember) join(s session, version int16) {
	m.getID(s, version)
	m.joined(ask(s, m.joinRequest(version)))
}

func (m *classicMember) syncRequest(version int16) *kmsg.SyncGroupRequest {
	return &kmsg.SyncGroupRequest{
		Version: version, Group: m.group, MemberID: m.id, InstanceID: m.instance, Generation: m.generation, ProtocolType: new("consumer"), Protocol: new("range"),
		GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{{MemberID: m.id, MemberAssignment: []byte("mine")}, {MemberID: "nobody", MemberAssignment: []byte("lost")}},
	}
}

func (m *classicMember) heartbeatRequest(version int16) *kmsg.HeartbeatRequest {
	return &kmsg.HeartbeatRequest{Version: version, Group: m.group, MemberID: m.id, InstanceID: m.instance, Generation: m.generation}
}

func (m *classicMember) leaveRequest(version int16) *kmsg.LeaveGroupRequest {
	return &kmsg.LeaveGroupRequest{Version: version, Group: m.group, MemberID: m.id, Members: []kmsg.LeaveGroupRequestMember{{MemberID: m.id, InstanceID: m.instance}}}
}

func (m *classicMember) commitRequest(version int16, t topic) *kmsg.OffsetCommitRequest {
	return &kmsg.OffsetCommitRequest{
		Version: version, Group: m.group, MemberID: m.id, InstanceID: m.instance, Generation: m.generation, RetentionTimeMillis: -1,
		Topics: []kmsg.OffsetCommitRequestTopic{{Topic: t.name, TopicID: t.id, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: 1, LeaderEpoch: -1}}}},
	}
}

// newGroup commits to a group first, as Kafka's reads can miss one that has no record.
func (s session) newGroup(base string, t topic) classicMember {
	m := classicMember{group: s.group(base), generation: -1, topics: []string{t.name}}
	ask(s, m.commitRequest(9, t))
	return m
}

func (s session) anyVersion(key kmsg.Key) int16 { return pick(s, s.versions(key)...) }

// probe sends all that reads a group, or that its state decides.
func (m *classicMember) probe(s session, t topic) {
	ask(s, m.heartbeatRequest(s.anyVersion(kmsg.Heartbeat)))
	ask(s, m.commitRequest(s.anyVersion(kmsg.OffsetCommit), t))
	ask(s, &kmsg.DescribeGroupsRequest{Version: s.anyVersion(kmsg.DescribeGroups), Groups: []string{m.group}})
}

// listGroups compares only the groups of this scenario.
func (s session) listGroups(req *kmsg.ListGroupsRequest) {
	own := func(c client) *kmsg.ListGroupsResponse {
		resp := poll(s, c, req, func(*kmsg.ListGroupsResponse) bool { return true })
		resp.Groups = slices.DeleteFunc(resp.Groups, func(g kmsg.ListGroupsResponseGroup) bool { return !strings.HasSuffix(g.Group, s.suffix) })
		if len(resp.Groups) == 0 {
			resp.Groups = nil
		}
		return resp
	}
	s.compare(req, own(s.kafka), own(s.kontiki))
}

// playRebalance takes two members through every state, and if they are static restarts both.
func playRebalance(s session, t topic, version int16, static bool) {
	a := s.newGroup(fmt.Sprint("r", version, static), t)
	b := a
	if static {
		a.instance, b.instance = new("a"), new("b")
	}
	a.join(s, version)
	a.probe(s.about("completing"), t)
	ask(s, a.syncRequest(min(version, 5)))
	a.probe(s.about("stable"), t)

	b.getID(s, version)
	bJoined := begin[*kmsg.JoinGroupResponse](s, b.joinRequest(version))
	await(s, a.heartbeatRequest(min(version, 4)), func(r *kmsg.HeartbeatResponse) bool { return r.ErrorCode == kerr.RebalanceInProgress.Code })
	ask(s.about("preparing"), a.commitRequest(s.anyVersion(kmsg.OffsetCommit), t))
	ask(s.about("preparing"), a.syncRequest(min(version, 5)))
	aJoined := begin[*kmsg.JoinGroupResponse](s, a.joinRequest(version))
	b.joined(bJoined())
	a.joined(aJoined())
	ask(s.about("again"), a.joinRequest(version))
	bSynced := begin[*kmsg.SyncGroupResponse](s, b.syncRequest(min(version, 5)))
	ask(s, a.syncRequest(min(version, 5)))
	bSynced()
	ask(s.about("again"), b.joinRequest(version))
	b.probe(s.about("stable"), t)

	for _, m := range []*classicMember{&b, &a} {
		if old := *m; static {
			m.id = ""
			m.join(s.about("restart"), version)
			ask(s.about("restart"), m.syncRequest(5))
			old.probe(s.about("fenced"), t)
			ask(s.about("fenced"), old.joinRequest(version))
			ask(s.about("fenced"), old.leaveRequest(5))
		}
	}
	ask(s, a.leaveRequest(min(version, 5)))
	b.probe(s.about("preparing"), t)
	ask(s, b.leaveRequest(min(version, 5)))
	b.probe(s.about("empty"), t)
}

// garble returns m with up to one of its claims wrong.
func (m classicMember) garble(s session) *classicMember {
	switch s.rand.IntN(12) {
	case 0:
		m.group = pick(s, "", s.group("absent"), s.on(2).group("elsewhere"))
	case 1:
		m.id = pick(s, "nobody", "")
	case 2:
		m.generation = pick(s, -1, 0, m.generation+1)
	case 3:
		m.instance = pick(s, nil, new("other"))
	}
	return &m
}

func drawRefusedJoin(s session, m classicMember) *kmsg.JoinGroupRequest {
	req := m.joinRequest(s.anyVersion(kmsg.JoinGroup))
	switch s.rand.IntN(6) {
	case 0:
		req.Group = pick(s, "", s.on(2).group("elsewhere"))
	case 1:
		req.Group, req.MemberID = pick(s, m.group, s.group("absent")), "nobody"
	case 2:
		req.SessionTimeoutMillis = pick[int32](s, -1, 0, 5999, 1_800_001)
	case 3:
		req.ProtocolType = ""
	case 4:
		req.Protocols = nil
	case 5:
		if req.MemberID = "nobody"; m.id != "" {
			req.MemberID, req.Protocols[0].Name = pick(s, m.id, ""), "other"
		}
	}
	return req
}

// playAlone sends a random request about a group of at most one member, so that none waits.
func (m *classicMember) playAlone(s session, t, other topic) {
	switch s.rand.IntN(11) {
	case 0, 1:
		version := s.anyVersion(kmsg.JoinGroup)
		if m.id == "" {
			m.instance = pick(s, nil, new("i"))
		}
		if m.instance != nil {
			m.id, version = pick(s, m.id, ""), max(version, 5)
		}
		// Until the next rebalance, Kafka goes by the topics that a static member had before its restart.
		if m.id != "" || m.instance == nil {
			m.topics = pick(s, m.topics, []string{t.name}, []string{t.name, other.name}, nil)
		}
		m.join(s, version)
	case 2:
		ask(s, drawRefusedJoin(s, *m))
	case 3, 4:
		req := m.garble(s).syncRequest(s.anyVersion(kmsg.SyncGroup))
		req.Protocol, req.ProtocolType = pick(s, req.Protocol, req.Protocol, req.Protocol, nil, new("other")), pick(s, req.ProtocolType, req.ProtocolType, req.ProtocolType, new("other"))
		ask(s, req)
	case 5:
		ask(s, m.garble(s).heartbeatRequest(s.anyVersion(kmsg.Heartbeat)))
	case 6:
		resp := ask(s, m.garble(s).leaveRequest(s.anyVersion(kmsg.LeaveGroup))).(*kmsg.LeaveGroupResponse)
		if resp.ErrorCode == 0 && (len(resp.Members) == 0 || resp.Members[0].ErrorCode == 0) {
			m.id, m.instance, m.generation = "", nil, -1
		}
	case 7:
		if who := m.garble(s); who.generation >= 0 || who.group == m.group {
			ask(s, who.commitRequest(s.anyVersion(kmsg.OffsetCommit), pick(s, t, other)))
		}
	case 8:
		ask(s, &kmsg.OffsetDeleteRequest{Group: m.group, Topics: []kmsg.OffsetDeleteRequestTopic{
			{Topic: pick(s, t, other).name, Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{}}},
		}})
	case 9:
		ask(s, &kmsg.DescribeGroupsRequest{
			Version: s.anyVersion(kmsg.DescribeGroups), IncludeAuthorizedOperations: pick(s, true, false),
			Groups: []string{m.group, pick(s, s.group("absent"), s.on(2).group("elsewhere"))},
		})
	case 10:
		s.listGroups(&kmsg.ListGroupsRequest{
			Version:      s.anyVersion(kmsg.ListGroups),
			StatesFilter: some(s, 0, 2, func() string { return pick(s, "Stable", "EMPTY", " completingrebalance ", "odd") }),
			TypesFilter:  some(s, 0, 1, func() string { return pick(s, "classic", "Classic", "consumer", "odd") }),
		})
	}
}

func init() {
	scenario("ClassicGroups", func(s session) {
		t := s.createTopic("t", [][]int32{{1}})
		for _, version := range s.versions(kmsg.JoinGroup) {
			playRebalance(s, t, version, false)
			if version >= 5 {
				playRebalance(s.about("static"), t, version, true)
			}
		}
		for _, version := range s.versions(kmsg.ListGroups) {
			s.listGroups(&kmsg.ListGroupsRequest{Version: version})
		}
	})

	scenario("ClassicGroupsAtRandom", func(s session) {
		t, other := s.createTopic("t", [][]int32{{1}}), s.createTopic("u", [][]int32{{2}})
		m := s.newGroup("g", t)
		for range 800 {
			m.playAlone(s, t, other)
		}
	})

	scenario("DeleteGroups", func(s session) {
		t := s.createTopic("t", [][]int32{{1}})
		for _, version := range s.versions(kmsg.DeleteGroups) {
			idle, busy := s.newGroup(fmt.Sprint("idle", version), t), s.newGroup(fmt.Sprint("busy", version), t)
			busy.join(s, 9)
			for range 2 {
				ask(s, &kmsg.DeleteGroupsRequest{Version: version, Groups: []string{idle.group, busy.group, idle.group, s.on(2).group("elsewhere")}})
				ask(s, &kmsg.OffsetFetchRequest{Version: 7, Group: idle.group})
				ask(s, busy.leaveRequest(5))
			}
			ask(s, &kmsg.DeleteGroupsRequest{Version: version})
		}
		absent := s.group("absent")
		for _, version := range s.versions(kmsg.DescribeGroups) {
			ask(s.about("repeated"), &kmsg.DescribeGroupsRequest{Version: version, Groups: []string{absent, absent}})
		}
	})
}
