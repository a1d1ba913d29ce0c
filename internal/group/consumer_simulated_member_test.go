package group

import (
	"fmt"
	"slices"
	"strings"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A simulatedMember behaves as a correct client does. It takes partitions at once, but is slow to give them up.
type simulatedMember struct {
	sim            *simulation
	name, id       string
	instance       *string
	classic, eager bool
	topics         []string
	regex          string

	epoch           int32
	owned, assigned []string
	replies         chan kmsg.Response
	waiting         bool

	// Of the consumer protocol.
	mustSayAll, mustSayOwned bool
	// Of the classic protocol.
	mustJoin, sawNewTopics bool
	joined                 *kmsg.JoinGroupResponse // until it has synced
}

func (s *simulation) startMember(seat int) *simulatedMember {
	s.started++
	m := &simulatedMember{
		sim: s, name: fmt.Sprint("m", s.started), classic: s.chance(55), eager: s.chance(30),
		replies: make(chan kmsg.Response, 2), mustSayAll: true, mustJoin: true,
	}
	if seat%2 == 1 {
		m.instance = new(fmt.Sprint("seat", seat))
	}
	if !m.classic {
		m.id = m.name
	}
	s.note("%s starts in seat %d: classic %v, eager %v", m.name, seat, m.classic, m.eager)
	m.subscribe()
	return m
}

func (m *simulatedMember) subscribe() {
	m.topics, m.regex = slices.DeleteFunc(append([]string{}, m.sim.live...), func(string) bool { return m.sim.chance(25) }), ""
	if !m.classic && m.sim.chance(30) {
		m.regex = "t.*"
	}
	m.mustSayAll, m.mustJoin = true, true
	m.sim.note("%s subscribes to %v %s", m.name, m.topics, m.regex)
}

func (m *simulatedMember) reads(topic string) bool {
	return slices.Contains(m.topics, topic) || m.regex != "" && strings.HasPrefix(topic, "t")
}

func (m *simulatedMember) Reply(resp kmsg.Response) { m.replies <- resp }

func (m *simulatedMember) client() Client { return Client{ID: m.name, Host: "/h"} }

func (m *simulatedMember) stop(crash bool) {
	m.sim.note("%s stops: crash %v", m.name, crash)
	switch {
	case crash:
	case m.classic:
		m.sim.Leave(m, &kmsg.LeaveGroupRequest{Version: 5, Group: "g", Members: []kmsg.LeaveGroupRequestMember{{MemberID: m.id, InstanceID: m.instance}}})
	default:
		req := &kmsg.ConsumerGroupHeartbeatRequest{Version: 1, Group: "g", MemberID: m.id, MemberEpoch: -1, InstanceID: m.instance}
		if m.instance != nil && m.sim.chance(70) {
			req.MemberEpoch = -2
		}
		m.sim.ConsumerHeartbeat(m, m.client(), req)
	}
}

func (m *simulatedMember) isRevoking() bool { return len(m.owned) > len(m.assigned) }

func (m *simulatedMember) take(assigned []string) {
	m.assigned, m.owned = assigned, slices.Compact(slices.Sorted(slices.Values(slices.Concat(m.owned, assigned))))
}

func (m *simulatedMember) turn() {
	if m.isRevoking() && !m.sim.chance(70) {
		m.owned, m.mustSayOwned, m.mustJoin = m.assigned, true, true
		m.sim.note("%s is down to %v", m.name, m.owned)
	}
	if !m.waiting {
		if m.waiting = true; m.classic {
			m.sendClassic()
		} else {
			m.sendHeartbeat()
		}
	}
	if synctest.Wait(); len(m.replies) == 0 || m.classic && m.sim.chance(30) {
		return
	}
	resp := <-m.replies
	if m.waiting = false; m.sim.chance(10) {
		m.sim.note("%s loses a %T", m.name, resp)
		_, wasHeartbeat := resp.(*kmsg.HeartbeatResponse)
		m.mustSayAll, m.mustJoin, m.joined = true, m.mustJoin || !wasHeartbeat, nil
		return
	}
	m.receive(resp)
}

func (m *simulatedMember) sendHeartbeat() {
	req := &kmsg.ConsumerGroupHeartbeatRequest{Version: 1, Group: "g", MemberID: m.id, MemberEpoch: m.epoch, InstanceID: m.instance, RebalanceTimeoutMillis: -1}
	if m.mustSayAll {
		req.RebalanceTimeoutMillis, req.SubscribedTopicNames, req.SubscribedTopicRegex = 60_000, m.topics, &m.regex
	}
	if m.mustSayAll || m.mustSayOwned {
		req.Topics = claimOf(m.sim.img, m.owned)
	}
	m.mustSayAll, m.mustSayOwned = false, false
	m.sim.ConsumerHeartbeat(m, m.client(), req)
}

func (m *simulatedMember) sendClassic() {
	switch {
	case m.joined != nil:
		m.sim.Sync(m, &kmsg.SyncGroupRequest{Version: 4, Group: "g", MemberID: m.id, InstanceID: m.instance, Generation: m.epoch, GroupAssignment: m.assign()})
		m.joined = nil
	case (m.mustJoin || m.sawNewTopics) && !m.isRevoking():
		if m.mustJoin, m.sawNewTopics = false, false; m.eager {
			m.owned, m.assigned = nil, nil
		}
		m.sim.note("%s joins with %v", m.name, m.owned)
		m.sim.Join(m, m.client(), &kmsg.JoinGroupRequest{
			Version: 9, Group: "g", MemberID: m.id, InstanceID: m.instance, SessionTimeoutMillis: 20_000, RebalanceTimeoutMillis: 30_000,
			ProtocolType: "consumer", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "deal", Metadata: embedSubscription(m.topics, m.owned)}},
		})
	default:
		m.sim.Heartbeat(m, &kmsg.HeartbeatRequest{Version: 4, Group: "g", MemberID: m.id, InstanceID: m.instance, Generation: m.epoch})
	}
}

// assign deals the partitions out if the member leads, and withholds those that another still owns.
func (m *simulatedMember) assign() (shares []kmsg.SyncGroupRequestGroupAssignment) {
	members := m.joined.Members
	owners, given := map[string]int{}, make([][]string, len(members))
	subscriptions := make([]kmsg.ConsumerMemberMetadata, len(members))
	for i, member := range members {
		subscriptions[i] = readSubscription(m.sim.t, member.ProtocolMetadata)
		for _, t := range subscriptions[i].OwnedPartitions {
			for _, partition := range partitionNames(t.Topic, t.Partitions) {
				owners[partition] = i
			}
		}
	}
	for n, partition := range m.sim.partitionsOf(func(string) bool { return true }) {
		for step := range members {
			if i := (n + step) % len(members); slices.Contains(subscriptions[i].Topics, topicOf(partition)) {
				if owner, owned := owners[partition]; !owned || owner == i {
					given[i] = append(given[i], partition)
				}
				break
			}
		}
	}
	for i, member := range members {
		shares = append(shares, kmsg.SyncGroupRequestGroupAssignment{MemberID: member.MemberID, MemberAssignment: embedAssignment(given[i], nil)})
	}
	return shares
}

func (m *simulatedMember) receive(resp kmsg.Response) {
	switch resp := resp.(type) {
	case *kmsg.ConsumerGroupHeartbeatResponse:
		if !m.failed(resp.ErrorCode) {
			if m.epoch = resp.MemberEpoch; resp.Assignment != nil {
				m.take(assignedBy(m.sim.img, resp.Assignment))
				m.sim.note("%s is given %v at epoch %d", m.name, m.assigned, m.epoch)
			}
		}
	case *kmsg.JoinGroupResponse:
		if resp.ErrorCode == kerr.MemberIDRequired.Code {
			m.id, m.mustJoin = resp.MemberID, true
		} else if !m.failed(resp.ErrorCode) {
			m.id, m.epoch, m.joined = resp.MemberID, resp.Generation, resp
			// A static leader that is told not to assign must ask for a rebalance, as it knows nothing of the last.
			m.mustJoin = m.mustJoin || resp.SkipAssignment
		}
	case *kmsg.SyncGroupResponse:
		if !m.failed(resp.ErrorCode) {
			m.take(readAssignment(m.sim.t, resp.MemberAssignment))
			m.sim.note("%s syncs %v at generation %d", m.name, m.assigned, m.epoch)
		}
	case *kmsg.HeartbeatResponse:
		m.failed(resp.ErrorCode)
	}
}

func (m *simulatedMember) failed(code int16) bool {
	if code == 0 {
		return false
	}
	m.sim.note("%s gets %s", m.name, codeName(code))
	m.mustSayAll, m.mustJoin = true, true
	switch kerr.TypedErrorForCode(code) {
	case kerr.UnknownMemberID, kerr.FencedInstanceID:
		if m.classic {
			m.id = ""
		}
		fallthrough
	case kerr.FencedMemberEpoch, kerr.IllegalGeneration:
		m.epoch, m.owned, m.assigned = 0, nil, nil
	case kerr.RebalanceInProgress, kerr.NotCoordinator, kerr.UnreleasedInstanceID:
	default:
		m.sim.t.Fatalf("%s got %s", m.name, codeName(code))
	}
	return true
}
