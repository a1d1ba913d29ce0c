package consumer

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kontiki-log/kontiki/internal/config"
	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/internal/wire"
	"github.com/kontiki-log/kontiki/metadata"
)

// Type is the name of this kind of group, and of the protocol that its classic members embed.
const Type = "consumer"

// The states of a group.
const (
	stateEmpty       = "Empty"
	stateAssigning   = "Assigning"
	stateReconciling = "Reconciling"
	stateStable      = "Stable"
)

// firstEpoch is that of a group which nobody has joined yet.
const firstEpoch = 1

// Group is the members of one group and their partitions.
type Group struct {
	id string

	epoch, assignmentEpoch int32
	assignedAt             time.Time
	// epochHash is what topicsHash was when the epoch began.
	epochHash int64
	members   map[string]*participant
	// replayedKeys says which of the group's own keys were live in the log.
	replayedKeys [assignmentEpochKey + 1]bool

	// The rest follows from the members and the image.
	interests
	static  map[string]*participant
	holders map[metadata.PartitionID]int32 // above 1 only if a classic assignor made it so
	votes   map[string]int                 // by assignor
	classic int                            // members that speak the classic protocol
	bytes   int                            // the sum of the members' sizes
	settled int                            // members that have all of their target, and no more

	// stale says that this step has changed what the assignment depends on.
	stale     bool
	changedAt time.Time
	// due is no later than any member's deadline.
	due time.Time
	// departed is the member that this step has removed, if any.
	departed *participant
	// prepared is the matching that was done for this step, if any.
	prepared *Matches
	// viewer is who sent this step's heartbeat, if topics may be hidden from it.
	viewer Viewer
}

// New returns a group without members, of which nothing is stored.
func New(id string) *Group {
	return &Group{
		id: id, epoch: firstEpoch, assignmentEpoch: firstEpoch, interests: newInterests(),
		members: map[string]*participant{}, static: map[string]*participant{},
		holders: map[metadata.PartitionID]int32{}, votes: map[string]int{},
	}
}

// Type is "consumer".
func (g *Group) Type() string { return Type }

// ProtocolType is "consumer".
func (g *Group) ProtocolType() string { return Type }

// IsEmpty reports whether the group has no members.
func (g *Group) IsEmpty() bool { return len(g.members) == 0 }

// Subscribes reports whether a member reads a topic, by name or by regular expression.
func (g *Group) Subscribes(topic string) bool { return g.topics[topic] != nil }

// State is Empty, Assigning, Reconciling or Stable.
func (g *Group) State() string {
	switch {
	case g.IsEmpty():
		return stateEmpty
	case g.epoch > g.assignmentEpoch:
		return stateAssigning
	case g.settled < len(g.members):
		return stateReconciling
	}
	return stateStable
}

// Abandon does nothing, as no request is ever parked.
func (g *Group) Abandon(error) {}

func (g *Group) settings(step *coordinator.Step) config.Group {
	return step.Config.Group(step.Image.GroupConfig(g.id))
}

func (g *Group) sortedMembers() []*participant {
	members := make([]*participant, 0, len(g.members))
	for _, id := range slices.Sorted(maps.Keys(g.members)) {
		members = append(members, g.members[id])
	}
	return members
}

// find looks a member up by its instance ID if the request has one, and otherwise by its own.
// Its errors cut stored names short, as one LeaveGroup can ask for a million members.
func (g *Group) find(memberID string, instanceID *string) (*participant, error) {
	if instanceID == nil {
		if m := g.members[memberID]; m != nil {
			return m, nil
		}
		return nil, wire.Errorf(kerr.UnknownMemberID, "Member %s is not a member of group %.255s.", memberID, g.id)
	}
	m := g.static[*instanceID]
	if m == nil {
		return nil, wire.Errorf(kerr.UnknownMemberID, "Instance id %s is unknown.", *instanceID)
	}
	if m.id != memberID {
		return nil, wire.Errorf(kerr.FencedInstanceID, "Static member %s with instance id %s was fenced by member %.255s.", memberID, *instanceID, m.id)
	}
	return m, nil
}

// staticMember is nil if instanceID is nil or unknown.
func (g *Group) staticMember(instanceID *string) *participant {
	if instanceID == nil {
		return nil
	}
	return g.static[*instanceID]
}

func (g *Group) checkRoom(step *coordinator.Step, memberID string, instanceID *string) error {
	limit := config.GroupConsumerMaxSize.Get(step.Config)
	if len(g.members) < limit || g.members[memberID] != nil || g.staticMember(instanceID) != nil {
		return nil
	}
	return wire.Errorf(kerr.GroupMaxSizeReached, "The consumer group has reached its maximum capacity of %d members (group.consumer.max.size).", limit)
}

// predecessor is the member whose place a joining one takes, which may be itself. It is nil for a newcomer.
func (g *Group) predecessor(memberID string, instanceID *string) *participant {
	return cmp.Or(g.staticMember(instanceID), g.members[memberID])
}

// admit returns the member that a joining one becomes: itself if it is known, else the
// successor of the one with its instance ID, else a new one.
func (g *Group) admit(step *coordinator.Step, memberID string, instanceID *string) (m *participant, isNew bool) {
	m, predecessor := g.members[memberID], g.staticMember(instanceID)
	if m != nil && (predecessor == nil || predecessor == m) {
		return m, false
	}
	if m != nil {
		g.remove(step, m)
	}
	m = newParticipant(memberID)
	if predecessor == nil {
		m.subscription = g.subscribe(step, interest{}, nil)
	} else {
		m.profile, m.progress, m.target = predecessor.profile, predecessor.progress, predecessor.target
		m.epoch, m.previousEpoch = 0, 0
		g.erase(step, predecessor)
		g.writeTarget(step, m)
	}
	g.members[memberID] = m
	g.index(m)
	g.writeProgress(step, m)
	return m, true
}

// remove frees a member's partitions. The step must go on to call advance.
func (g *Group) remove(step *coordinator.Step, m *participant) {
	g.erase(step, m)
	g.unsubscribe(step, m.subscription)
	g.stale = true
}

func (g *Group) erase(step *coordinator.Step, m *participant) {
	m.withdrawSight()
	g.unindex(m)
	delete(g.members, m.id)
	g.deleteMemberRecords(step, m)
	g.departed = m
}

func (g *Group) index(m *participant) {
	g.countProfile(m, 1)
	g.countProgress(m, 1)
}

func (g *Group) unindex(m *participant) {
	g.countProfile(m, -1)
	g.countProgress(m, -1)
}

func (g *Group) countProfile(m *participant, sign int) {
	switch {
	case !m.isStatic:
	case sign > 0:
		g.static[m.instance] = m
	default:
		delete(g.static, m.instance)
	}
	if m.assignor != "" {
		count(g.votes, m.assignor, sign)
	}
	if m.classic != nil {
		g.classic += sign
	}
	g.bytes += sign * g.size(m.id, &m.profile, m.subscription.regex)
}

func (g *Group) countProgress(m *participant, sign int) {
	if g.isSettled(m) {
		g.settled += sign
	}
	for _, h := range slices.Concat(m.assigned, m.revoking) {
		count(g.holders, h.PartitionID, int32(sign))
	}
}

func count[K comparable, N int | int32](counts map[K]N, key K, change N) {
	if counts[key] += change; counts[key] == 0 {
		delete(counts, key)
	}
}

func (g *Group) isSettled(m *participant) bool {
	return m.state == stable && m.epoch == g.assignmentEpoch
}

// update gives a member the profile and the interest that it asked for, and starts
// a new epoch if they call for one. It reports whether the interest changed.
func (g *Group) update(step *coordinator.Step, m *participant, isNew bool, c change) (resubscribed bool) {
	old := m.profile
	if resubscribed = !c.interest.equal(old.subscription.interest); resubscribed {
		m.withdrawSight()
		c.subscription = g.subscribe(step, c.interest, c.compiled)
		g.unsubscribe(step, old.subscription)
	} else {
		c.subscription = old.subscription
	}
	if isNew || !c.equal(old) {
		assignor := g.assignor(step)
		g.countProfile(m, -1)
		m.profile = c.profile
		g.countProfile(m, 1)
		g.writeProfile(step, m)
		g.stale = g.stale || resubscribed || g.assignor(step) != assignor
	}
	g.review(step, m, isNew || resubscribed)
	g.advance(step)
	return resubscribed
}

// advance starts a new epoch if the assignment is out of date.
func (g *Group) advance(step *coordinator.Step) {
	if !g.stale && g.epochHash == g.topicsHash {
		return
	}
	g.epoch++
	g.stale, g.epochHash, g.changedAt = false, g.topicsHash, step.Now
	g.writeEpoch(step)
	if g.IsEmpty() {
		g.assignmentEpoch, g.assignedAt = g.epoch, time.Time{}
		g.writeAssignmentEpoch(step)
	}
}
