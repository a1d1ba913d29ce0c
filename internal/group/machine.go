package group

import (
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/internal/group/internal/classic"
	"github.com/kontiki-log/kontiki/internal/group/internal/member"
	"github.com/kontiki-log/kontiki/metadata"
)

// membership is a group's members under one protocol.
type membership interface {
	Start(*coordinator.Step)
	// Deadline is asked after every change. Tick must move it past the step's time.
	Deadline() time.Time
	Tick(*coordinator.Step)
	Abandon(error)

	// Join and Sync call reply once, with a response or else an error. They may keep the request's bytes.
	Join(step *coordinator.Step, client member.Client, req *kmsg.JoinGroupRequest, reply func(*kmsg.JoinGroupResponse, error))
	Sync(step *coordinator.Step, req *kmsg.SyncGroupRequest, reply func(*kmsg.SyncGroupResponse, error))
	Heartbeat(*coordinator.Step, *kmsg.HeartbeatRequest) error
	// Leave is given req.Members at every version.
	Leave(step *coordinator.Step, req *kmsg.LeaveGroupRequest) (*kmsg.LeaveGroupResponse, error)

	CheckCommit(*coordinator.Step, member.Committer) (perPartition func(topic metadata.UUID, partition int32) error, err error)
	CheckFetch(memberID *string, epoch int32) error
	Subscribes(topic string) bool

	Describe(*coordinator.Step) kmsg.DescribeGroupsResponseGroup
	State() string
	Type() string
	ProtocolType() string
	IsEmpty() bool
	// Delete writes the tombstones of the membership's own records.
	Delete(*coordinator.Step)
}

type group struct {
	id      string
	members membership
	offsets offsets
	pending pending
	// The log's offsets after the last record that changed each of those.
	membersEnd, offsetsEnd, pendingEnd int64

	timer coordinator.Timer[*group]
}

// A machine is the groups of one partition.
type machine struct {
	groups map[string]*group
	timers coordinator.Timers[*group]
	// transactions has where each producer's open transaction has written, by producer ID.
	transactions map[int64][]pendingPlace
	// The log's offsets after the last removal of a group, and after the last change to
	// the list of groups or to any members.
	removalsEnd, membersEnd int64
	// cleanAt is when offsets and groups are next checked for expiry.
	cleanAt time.Time
	// image is the last that the groups were told of.
	image *metadata.Image
}

func newMachine() *machine {
	return &machine{groups: map[string]*group{}, transactions: map[int64][]pendingPlace{}}
}

// inOrder returns the groups that match, by ID, so that the same events write the same log.
func (m *machine) inOrder(match func(*group) bool) (groups []*group) {
	for _, g := range m.groups {
		if match(g) {
			groups = append(groups, g)
		}
	}
	slices.SortFunc(groups, func(a, b *group) int { return strings.Compare(a.id, b.id) })
	return groups
}

func everyGroup(*group) bool { return true }

// open returns the group with that ID. If there is none it returns an empty one, which
// the machine holds only once it has members, offsets or a record.
func (m *machine) open(id string) *group {
	if g := m.groups[id]; g != nil {
		return g
	}
	return &group{id: id, members: classic.New(id), membersEnd: m.removalsEnd, offsetsEnd: m.removalsEnd}
}

func (m *machine) holds(g *group) bool { return m.groups[g.id] == g }

// change runs f, which may alter or replace g.members, and write their records. The
// replies that f queues wait for the records of those members alone.
func (m *machine) change(step *coordinator.Step, g *group, f func()) {
	end, replies := step.End, len(step.Replies)
	f()
	g.downgradeIfDue(step)
	if step.End > end {
		g.membersEnd, m.membersEnd = step.End, step.End
	}
	for i := replies; i < len(step.Replies); i++ {
		if reply := &step.Replies[i]; reply.After == coordinator.AfterStep {
			reply.After = g.membersEnd
		}
	}
	m.settle(step, g, step.End > end)
}

// changeOffsets runs f, which may alter g.offsets and write their records.
func (m *machine) changeOffsets(step *coordinator.Step, g *group, f func()) {
	end := step.End
	if f(); step.End > end {
		m.noteOffsets(step, g, &g.offsetsEnd)
	} else {
		m.settle(step, g, false)
	}
}

// noteOffsets follows records of offsets, which may be a group's first. end is g.offsetsEnd or g.pendingEnd.
func (m *machine) noteOffsets(step *coordinator.Step, g *group, end *int64) {
	if *end = step.End; !m.holds(g) {
		g.membersEnd, m.membersEnd = step.End, step.End
	}
	m.settle(step, g, true)
}

// settle takes in a new group that has come to something, and sets the group's timer.
func (m *machine) settle(step *coordinator.Step, g *group, wrote bool) {
	due := g.members.Deadline()
	if !m.holds(g) && (wrote || !due.IsZero()) {
		m.groups[g.id] = g
		m.planCleaning(step)
	}
	g.timer.Owner = g
	m.timers.Set(&g.timer, due)
}

// remove deletes a group that has no members and no offsets.
func (m *machine) remove(step *coordinator.Step, g *group) {
	g.members.Delete(step)
	m.removalsEnd, m.membersEnd = step.End, step.End
	m.timers.Set(&g.timer, time.Time{})
	delete(m.groups, g.id)
}

func (m *machine) Start(step *coordinator.Step) {
	m.image = step.Image
	room := budget{step: step}
	for _, g := range m.inOrder(everyGroup) {
		g.offsets.adoptTopicIDs(step.Image)
		m.change(step, g, func() { g.members.Start(step) })
		room.renew()
	}
	m.planCleaning(step)
	m.dropDeletedTopics(step, metadata.Delta{Reset: true})
}

func (m *machine) Publish(step *coordinator.Step, d metadata.Delta) {
	m.followTopics(step, d)
	m.dropDeletedTopics(step, d)
	if d.Reset || d.NodeConfigs {
		m.planCleaning(step)
	}
}

func (m *machine) Deadline() time.Time {
	if next := m.timers.Next(); !next.IsZero() && (m.cleanAt.IsZero() || next.Before(m.cleanAt)) {
		return next
	}
	return m.cleanAt
}

func (m *machine) Tick(step *coordinator.Step) {
	room := budget{step: step}
	for !room.spent() {
		g, due := m.timers.Due(step.Now)
		if !due {
			break
		}
		m.change(step, g, func() { g.members.Tick(step) })
	}
	if !m.cleanAt.IsZero() && !m.cleanAt.After(step.Now) {
		m.clean(&room)
	}
}

func (m *machine) Abandon(err error) {
	for _, g := range m.inOrder(everyGroup) {
		g.members.Abandon(err)
	}
}
