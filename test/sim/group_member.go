//go:build sim

package sim

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/group"
)

const (
	memberSession   = 2 * time.Second
	memberRebalance = 1200 * time.Millisecond
)

// evictions are the refusals of a member that is no longer what it thinks.
var evictions = []*kerr.Error{
	kerr.UnknownMemberID, kerr.FencedInstanceID, kerr.IllegalGeneration, kerr.RebalanceInProgress,
	kerr.FencedMemberEpoch, kerr.StaleMemberEpoch, kerr.UnreleasedInstanceID, kerr.GroupIDNotFound,
}

type consumerGroup struct {
	name string
	// transactional members commit their offsets with what they write.
	transactional bool
	// classicPercent is the share of processes that speak the classic protocol.
	classicPercent int
	members        []*member
	// commits has each partition's offsets, in the order in which they took effect.
	commits [txnPartitions][]*entry
	// acknowledged has the last that a member was told is stored.
	acknowledged [txnPartitions]*entry
	// calmCommits says which partitions have had one acknowledged since faults stopped.
	calmCommits [txnPartitions]bool
	settled     bool
}

// A member is one process in a group. Its offsets count the steps of work on each partition.
type member struct {
	*coordinated
	c        *client
	process  string
	instance *string
	classic  bool
	producer *txnProducer

	id    string
	epoch int32
	// steady says that the last heartbeat succeeded.
	steady bool
	// owned has a nil tenure until the offset has been fetched.
	owned map[int32]*tenure
}

func (x *coordinated) runMember(s *seat, c *client, process string) {
	g := x.group
	m := &member{coordinated: x, c: c, process: process, classic: x.w.chance(g.classicPercent), owned: map[int32]*tenure{}}
	if s.static {
		m.instance = &s.name
	}
	if !m.classic {
		m.id = process
	}
	if g.transactional {
		m.producer = x.newProducer(c, s.name, process, dialect(x.w.rand.IntN(2)))
	}
	g.members = append(g.members, m)
	defer func() { g.members = slices.DeleteFunc(g.members, func(other *member) bool { return other == m }) }()
	for !g.settled && c.sleep(x.w.upTo(x.pace)) {
		if m.classic {
			m.keepUpClassic()
		} else {
			m.keepUp()
		}
		if s.process != process && (!m.steady || x.w.calm) {
			return
		}
		if x.rarely(3) {
			x.w.count("member left to time out")
			c.sleep(memberRebalance + x.w.upTo(memberSession))
		}
		m.work()
		if s.process == process && x.rarely(5) && x.replace(s) {
			m.leave()
			return
		}
		g.settled = g.settled || x.w.calm && g.isSettled()
	}
}

// isSettled reports whether each partition has one owner, and has moved on.
func (g *consumerGroup) isSettled() bool {
	var owners [txnPartitions]int
	for _, m := range g.members {
		if !m.steady {
			return false
		}
		for index := range m.owned {
			owners[index]++
		}
	}
	return slices.Min(owners[:]) == 1 && slices.Max(owners[:]) == 1 && !slices.Contains(g.calmCommits[:], false)
}

func (m *member) coordinator() place { return m.home(group.Topic, m.group.name) }

func (m *member) own(partitions []int32) {
	m.w.note("%s owns %v in epoch %d", m.process, partitions, m.epoch)
	before := m.owned
	m.owned = map[int32]*tenure{}
	for _, index := range partitions {
		m.owned[index] = before[index]
	}
}

// work moves one partition on by one offset.
func (m *member) work() {
	if len(m.owned) == 0 {
		return
	}
	if p := m.producer; p != nil && p.producerEpoch == noProducer && !p.initialize() {
		return
	}
	index := slices.Sorted(maps.Keys(m.owned))[m.w.rand.IntN(len(m.owned))]
	if m.owned[index] == nil {
		if m.owned[index] = m.fetchOffset(m.c, index, true); m.owned[index] == nil {
			return
		}
		t := m.owned[index]
		t.process, t.static, t.returns = m.process, m.instance != nil, m.book.returns.count[m.process]
	}
	commit, calm := m.commit, m.w.calm
	if m.producer != nil {
		commit = m.transact
	}
	if t := m.owned[index]; commit(t) {
		t.position++
		m.group.calmCommits[index] = m.group.calmCommits[index] || calm
	}
}

func (m *member) nextOffset(t *tenure, in *transaction) *entry {
	e := m.book.newEntry(in, m.coordinator())
	e.tenure, e.position = t, t.position+1
	m.w.note("%s commits offset %d of partition %d as entry %d, in epoch %d", m.process, e.position, t.index, e.number, m.epoch)
	return e
}

func (m *member) commit(t *tenure) bool {
	e := m.nextOffset(t, nil)
	req := &kmsg.OffsetCommitRequest{
		Version: 9, Group: m.group.name, MemberID: m.id, InstanceID: m.instance, Generation: m.epoch,
		Topics: []kmsg.OffsetCommitRequestTopic{{Topic: txnTopic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{
			{Partition: t.index, Offset: e.position, LeaderEpoch: -1, Metadata: new(e.label())},
		}}},
	}
	_, err := try(m.c, e.place, req, func(r *kmsg.OffsetCommitResponse) int16 { return r.Topics[0].Partitions[0].ErrorCode })
	if !m.expect(req, err, evictions...) {
		m.noteRefusal(err)
		return false
	}
	m.book.acknowledged(e, -1)
	return true
}

func (m *member) noteRefusal(err error) {
	if isAmong(err, evictions) {
		m.w.count("member's commit fenced")
	}
}

func (m *member) transact(t *tenure) bool {
	p := m.producer
	in := p.begin()
	whole := p.write(in, m.anyPlace()) && p.sendOffset(m, m.nextOffset(t, in))
	p.dawdle()
	commit := whole && !m.rarely(15)
	if !p.end(in, commit, whole) {
		m.owned[t.index] = nil // It may have committed.
		return false
	}
	if commit {
		m.w.count("offset committed in a transaction")
	}
	return commit
}

func (m *member) heartbeat() *kmsg.ConsumerGroupHeartbeatRequest {
	return &kmsg.ConsumerGroupHeartbeatRequest{Version: 1, Group: m.group.name, MemberID: m.id, MemberEpoch: m.epoch, InstanceID: m.instance, RebalanceTimeoutMillis: -1}
}

// keepUp is a turn of the consumer protocol. After any failure the member says everything again.
func (m *member) keepUp() {
	req := m.heartbeat()
	req.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{}
	if len(m.owned) > 0 {
		req.Topics = append(req.Topics, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: m.w.image.Topic(txnTopic).ID, Partitions: slices.Sorted(maps.Keys(m.owned))})
	}
	if !m.steady {
		req.RebalanceTimeoutMillis, req.SubscribedTopicNames = int32(memberRebalance.Milliseconds()), []string{txnTopic}
	}
	resp, err := once(m.c, m.coordinator(), req, func(r *kmsg.ConsumerGroupHeartbeatResponse) int16 { return r.ErrorCode })
	if m.steady = m.expect(req, err, evictions...); isAmong(err, evictions) {
		m.epoch = 0
		for _, t := range m.owned {
			if t != nil {
				t.evicted = true
			}
		}
		m.own(nil)
	}
	if !m.steady {
		return
	}
	m.w.count("consumer member heard")
	if m.epoch = resp.MemberEpoch; resp.Assignment != nil {
		if m.rarely(30) {
			m.work() // What is revoked is committed first.
		}
		var partitions []int32
		for _, topic := range resp.Assignment.Topics {
			partitions = topic.Partitions
		}
		m.own(partitions)
	}
}

// keepUpClassic is a turn of the classic protocol, with eager rebalances.
func (m *member) keepUpClassic() {
	var err error
	if m.epoch > 0 {
		req := &kmsg.HeartbeatRequest{Version: 4, Group: m.group.name, MemberID: m.id, InstanceID: m.instance, Generation: m.epoch}
		_, err = once(m.c, m.coordinator(), req, func(r *kmsg.HeartbeatResponse) int16 { return r.ErrorCode })
		if m.steady = m.expect(req, err, evictions...); !isAmong(err, evictions) {
			return
		}
		if m.rarely(50) {
			m.work() // What is revoked is committed first.
		}
		m.own(nil)
	}
	if err = m.join(); err != nil {
		m.epoch = 0
	}
	if m.steady = err == nil; errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.FencedInstanceID) {
		m.id = ""
	}
}

func (m *member) join() error {
	req := &kmsg.JoinGroupRequest{
		Version: 9, Group: m.group.name, MemberID: m.id, InstanceID: m.instance, ProtocolType: "consumer",
		SessionTimeoutMillis: int32(memberSession.Milliseconds()), RebalanceTimeoutMillis: int32(memberRebalance.Milliseconds()),
		Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "deal", Metadata: (&kmsg.ConsumerMemberMetadata{Version: 1, Topics: []string{txnTopic}}).AppendTo(nil)}},
	}
	joined, err := once(m.c, m.coordinator(), req, func(r *kmsg.JoinGroupResponse) int16 { return r.ErrorCode })
	if errors.Is(err, kerr.MemberIDRequired) {
		m.id = joined.MemberID
		return m.join()
	}
	if !m.expect(req, err, evictions...) {
		return err
	}
	m.id, m.epoch = joined.MemberID, joined.Generation
	sync := &kmsg.SyncGroupRequest{Version: 4, Group: m.group.name, MemberID: m.id, InstanceID: m.instance, Generation: m.epoch}
	if !joined.SkipAssignment {
		sync.GroupAssignment = deal(joined.Members, m.w.rand.IntN(txnPartitions))
	}
	synced, err := once(m.c, m.coordinator(), sync, func(r *kmsg.SyncGroupResponse) int16 { return r.ErrorCode })
	if !m.expect(sync, err, evictions...) {
		return err
	}
	m.w.count("classic member assigned")
	var share kmsg.ConsumerMemberAssignment
	if err := share.ReadFrom(synced.MemberAssignment); err != nil {
		m.w.fail("%s was assigned %x: %v", m.process, synced.MemberAssignment, err)
	}
	for _, topic := range share.Topics {
		m.own(topic.Partitions)
	}
	return nil
}

func deal(members []kmsg.JoinGroupResponseMember, first int) (shares []kmsg.SyncGroupRequestGroupAssignment) {
	for i, m := range members {
		topic := kmsg.ConsumerMemberAssignmentTopic{Topic: txnTopic}
		for index := range txnPartitions {
			if (first+index)%len(members) == i {
				topic.Partitions = append(topic.Partitions, int32(index))
			}
		}
		share := kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{topic}}
		shares = append(shares, kmsg.SyncGroupRequestGroupAssignment{MemberID: m.MemberID, MemberAssignment: share.AppendTo(nil)})
	}
	return shares
}

// leave says goodbye, unless the process crashes.
func (m *member) leave() {
	m.own(nil)
	to := m.c.leaderOf(group.Topic, m.coordinator().index)
	switch req := m.heartbeat(); {
	case m.w.chance(30):
	case m.classic:
		m.c.ask(to, &kmsg.LeaveGroupRequest{Version: 5, Group: m.group.name, Members: []kmsg.LeaveGroupRequestMember{{MemberID: m.id, InstanceID: m.instance}}})
	default:
		if req.MemberEpoch = -1; m.instance != nil && m.w.chance(70) {
			req.MemberEpoch = -2
		}
		m.c.ask(to, req)
	}
}
