package classic

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kontiki-log/kontiki/internal/coordinator"
	"github.com/kontiki-log/kontiki/internal/group/internal/member"
)

type state string

const (
	empty      state = "Empty"
	preparing  state = "PreparingRebalance"
	completing state = "CompletingRebalance"
	stable     state = "Stable"
)

// Group is the members of one group.
type Group struct {
	id     string
	stored bool

	state        state
	since        time.Time // when the state began; zero if unknown
	generation   int32
	protocolType string // empty until there has been a member
	protocol     string
	leader       *participant // nil only without members

	members    []*participant // oldest first
	byID       map[string]*participant
	byInstance map[string]*participant
	supporters map[string]int       // how many members offer each protocol
	pending    map[string]time.Time // IDs given out and not yet used, with their expiry
	joined     int                  // members with a parked JoinGroup
	bytes      int                  // the sum of the members' sizes
	topics     *subscriptions       // nil until asked for

	// interrupted says that a generation has ended unassigned, so the assignments are out of date.
	interrupted bool
	// phaseEnd limits the wait for joins, or after them for syncs.
	phaseEnd time.Time
	// gatherUntil is set in the first rebalance of an empty group, which waits for
	// further members as long as they keep coming, but no longer than this.
	gatherUntil time.Time
	grew        bool
	// due is no later than any timer. Heartbeats leave it alone, and Tick corrects it.
	due time.Time
}

type participant struct {
	id                               string
	instanceID                       *string
	client                           member.Client
	sessionTimeout, rebalanceTimeout time.Duration
	protocols                        []kmsg.JoinGroupRequestProtocol // by preference, without repeats
	assignment                       []byte
	size                             int

	expires  time.Time
	isNew    bool // it has yet to be in a generation
	owesSync bool
	join     func(*kmsg.JoinGroupResponse, error)
	sync     func(*kmsg.SyncGroupResponse, error)
}

// New returns a group that has never had a member.
func New(id string) *Group { return &Group{id: id, state: empty} }

// State is Kafka's name for the group's state.
func (g *Group) State() string { return string(g.state) }

// Type is Kafka's name for this protocol.
func (g *Group) Type() string { return "classic" }

// ProtocolType is what the members, or the last ones, said that they are.
func (g *Group) ProtocolType() string { return g.protocolType }

// IsEmpty reports whether the group has no members and expects none back.
func (g *Group) IsEmpty() bool { return g.state == empty }

// Describe shows the protocol and its metadata only while they are settled.
func (g *Group) Describe(*coordinator.Step) kmsg.DescribeGroupsResponseGroup {
	out := kmsg.NewDescribeGroupsResponseGroup()
	out.Group, out.State, out.ProtocolType = g.id, g.State(), g.protocolType
	for _, p := range g.members {
		shown := kmsg.DescribeGroupsResponseGroupMember{MemberID: p.id, InstanceID: p.instanceID, ClientID: p.client.ID, ClientHost: p.client.Host}
		if g.state == stable {
			out.Protocol = g.protocol
			shown.ProtocolMetadata, _ = p.metadata(g.protocol)
		}
		if !g.interrupted {
			shown.MemberAssignment = p.assignment
		}
		out.Members = append(out.Members, shown)
	}
	return out
}

// Abandon fails the parked requests.
func (g *Group) Abandon(err error) {
	for _, p := range g.members {
		if p.join != nil {
			p.join(nil, err)
		}
		if p.sync != nil {
			p.sync(nil, err)
		}
		p.join, p.sync = nil, nil
	}
	g.joined = 0
}

func (g *Group) enter(step *coordinator.Step, s state) { g.state, g.since = s, step.Now }

// find fences a static member whose instance has since joined again (KIP-345).
func (g *Group) find(memberID string, instanceID *string) (*participant, error) {
	p := g.byID[memberID]
	if instanceID != nil {
		holder := g.byInstance[*instanceID]
		if holder == nil {
			return nil, kerr.UnknownMemberID
		}
		if holder != p {
			return nil, kerr.FencedInstanceID
		}
	}
	if p == nil {
		return nil, kerr.UnknownMemberID
	}
	return p, nil
}

func (g *Group) findCurrent(memberID string, instanceID *string, generation int32) (*participant, error) {
	p, err := g.find(memberID, instanceID)
	if err == nil && generation != g.generation {
		return nil, kerr.IllegalGeneration
	}
	return p, err
}

func (g *Group) add(p *participant) {
	if g.byID == nil {
		g.byID, g.byInstance, g.supporters = map[string]*participant{}, map[string]*participant{}, map[string]int{}
	}
	g.members, g.byID[p.id] = append(g.members, p), p
	if p.instanceID != nil {
		g.byInstance[*p.instanceID] = p
	}
	if g.leader == nil {
		g.leader = p
	}
	g.count(p, 1)
}

func (g *Group) remove(step *coordinator.Step, p *participant) {
	g.answerJoin(step, p, &kmsg.JoinGroupResponse{ErrorCode: kerr.UnknownMemberID.Code, Generation: -1}, nil)
	g.answerSync(step, p, kerr.UnknownMemberID)
	g.count(p, -1)
	delete(g.byID, p.id)
	if p.instanceID != nil {
		delete(g.byInstance, *p.instanceID)
	}
	i := slices.Index(g.members, p)
	g.members = slices.Delete(g.members, i, i+1)
	switch {
	case len(g.members) == 0:
		g.leader, g.members, g.byID, g.byInstance, g.supporters = nil, nil, nil, nil, nil
	case g.leader == p:
		g.leader = g.members[0]
	}
}

// removeAll reports whether any member matched.
func (g *Group) removeAll(step *coordinator.Step, match func(*participant) bool) bool {
	before := len(g.members)
	for _, p := range slices.Clone(g.members) {
		if match(p) {
			g.remove(step, p)
		}
	}
	return len(g.members) < before
}

// count adds a member to the group's sums, or with sign -1 takes it out.
func (g *Group) count(p *participant, sign int) {
	g.bytes += sign * p.size
	g.topics = nil
	for _, offered := range p.protocols {
		if g.supporters[offered.Name] += sign; g.supporters[offered.Name] == 0 {
			delete(g.supporters, offered.Name)
		}
	}
}

func (g *Group) allSupport(protocol string) bool { return g.supporters[protocol] == len(g.members) }

func (p *participant) metadata(protocol string) ([]byte, bool) {
	for _, offered := range p.protocols {
		if offered.Name == protocol {
			return offered.Metadata, true
		}
	}
	return nil, false
}
